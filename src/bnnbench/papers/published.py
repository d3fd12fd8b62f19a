"""The published figures, which are shown beside ours and feed no result."""

from functools import cache
from pathlib import Path

import pandas as pd

from bnnbench.core.specs import UciDataset
from bnnbench.planning.study import StudyModel


@cache
def published(name: str) -> pd.DataFrame:
    """Read one of the CSV files that README.md credits, such as `pearce2020/uci`."""
    return pd.read_csv(Path(__file__).parent / f"{name}.csv", dtype={"table": str})


def standard_set(model: StudyModel) -> str | None:
    """Return the UCI set that a model is on, if its splits are those of the literature."""
    name = getattr(model.spec.dataset, "name", "")
    return name if model.spec.dataset == UciDataset(name) else None
