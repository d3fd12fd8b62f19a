"""Figures from other people's work. They are shown beside ours, and feed no result.

`published/README.md` credits each file.
"""

from functools import cache
from pathlib import Path

import pandas as pd

_FOLDER = Path(__file__).parents[1] / "published"


@cache
def published(name: str) -> pd.DataFrame:
    return pd.read_csv(_FOLDER / f"{name}.csv", dtype={"table": str})
