"""The `dataset` rule."""

import json
from pathlib import Path

from bnnbench.config.specs import SyntheticDataset
from bnnbench.data.synthetic import generate
from bnnbench.store.datasets import write_dataset


def main(spec: str, output: Path) -> None:
    dataset = SyntheticDataset(**json.loads(spec))
    write_dataset(output, dataset, generate(dataset))
