"""The `dataset` rule."""

import json
from pathlib import Path

from bnnbench.config.specs import dataset_from_dict
from bnnbench.data.sources import build


def main(spec: str, data: Path, output: Path) -> None:
    build(dataset_from_dict(json.loads(spec)), data, output)
