"""Dataset files: one group for each split."""

from dataclasses import asdict
from pathlib import Path

from bnnbench.config.specs import SyntheticDataset
from bnnbench.data.splits import Split, Splits
from bnnbench.store import netcdf
from bnnbench.store.formats import DATASET


def write_dataset(path: Path, spec: SyntheticDataset, splits: Splits) -> None:
    groups = {name: split._asdict() for name, split in splits.items()}
    contents = netcdf.Contents({"settings": asdict(spec)}, groups)
    netcdf.write(path, DATASET, contents, {"x": ("row", "feature"), "y": ("row",)})


def read_dataset(path: Path) -> Splits:
    return {name: Split(**arrays) for name, arrays in netcdf.read(path, DATASET).groups.items()}
