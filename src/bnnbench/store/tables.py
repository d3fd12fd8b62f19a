"""Dataset files that hold a whole table. Each run splits it by its own seed."""

from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.errors import StoreError
from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.store import netcdf
from bnnbench.store.formats import DATASET

KIND = "table"


def write_table(path: Path, table: Table, settings: dict[str, Any]) -> None:
    # Variables are numbered, because NetCDF forbids many of the names that users give columns.
    arrays = {f"feature_{i}": feature.values for i, feature in enumerate(table.features)}
    arrays["y"] = table.y
    if table.groups is not None:
        arrays["groups"] = table.groups
    if table.is_test is not None:
        arrays["is_test"] = table.is_test.astype(np.int8)
    attributes = {
        "kind": KIND,
        "settings": settings,
        "target": table.target,
        "features": [{"name": f.name, "kind": f.kind, "levels": f.levels} for f in table.features],
        "notes": table.notes,
    }
    netcdf.write(path, DATASET, netcdf.Contents(attributes, {"rows": arrays}), {"rows": ("row",)})


def read_table(path: Path) -> Table:
    contents = netcdf.read(path, DATASET)
    attributes = contents.attributes
    if attributes.get("kind") != KIND:
        raise StoreError(f"{path} holds ready-made splits, not a table. Check the path.")
    with DATASET.reading(path):
        arrays = contents.groups["rows"]
        features = tuple(
            Feature(stored["name"], stored["kind"], arrays[f"feature_{i}"], tuple(stored["levels"]))
            for i, stored in enumerate(attributes["features"])
        )
        is_test = arrays["is_test"].astype(bool) if "is_test" in arrays else None
        target, notes = attributes["target"], attributes["notes"]
        return Table(target, arrays["y"], features, notes, arrays.get("groups"), is_test)
