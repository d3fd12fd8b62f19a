"""The `dataset` rule."""

import json
from pathlib import Path

from bnnbench.core.specs import dataset_from_dict
from bnnbench.datasets.sources import build


def main(spec: str, data: Path, output: Path) -> None:
    build(dataset_from_dict(json.loads(spec)), data, output)
