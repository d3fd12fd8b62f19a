"""Dataset files: one group for each split."""

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bnnbench.core.specs import Dataset
from bnnbench.core.splits import Split, Splits
from bnnbench.store import netcdf
from bnnbench.store.formats import DATASET


def write_dataset(
    path: Path, spec: Dataset, splits: Splits, encoding: dict[str, Any] | None = None
) -> None:
    groups = {name: split._asdict() for name, split in splits.items()}
    contents = netcdf.Contents({"settings": asdict(spec), "encoding": encoding}, groups)
    netcdf.write(path, DATASET, contents, {"x": ("row", "feature"), "y": ("row",)})


def read_dataset(path: Path, only: Collection[str] | None = None) -> Splits:
    groups = netcdf.read(path, DATASET, only).groups
    return {name: Split(**arrays) for name, arrays in groups.items()}


def read_encoding(path: Path) -> dict[str, Any] | None:
    return netcdf.read(path, DATASET, only=()).attributes.get("encoding")
