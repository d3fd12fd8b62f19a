"""Dataset files: one group for each ready-made split, or a whole table for each run to split."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from bnnbench.core.specs import Dataset
from bnnbench.core.splits import ReadySplits, Split
from bnnbench.datasets.kinds import Content
from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.store import netcdf
from bnnbench.store.formats import DATASET


def _table_contents(table: Table) -> netcdf.Contents:
    # Variables are numbered, because NetCDF forbids many of the names that users give columns.
    arrays = {f"feature_{i}": feature.values for i, feature in enumerate(table.features)}
    is_test = None if table.is_test is None else table.is_test.astype(np.int8)
    others = {
        "y": table.y,
        "groups": table.groups,
        "is_test": is_test,
        "positions": table.positions,
        "times": table.times,
    }
    arrays |= {name: values for name, values in others.items() if values is not None}
    attributes = {
        "kind": "table",
        "target": table.target,
        "features": [
            {n: getattr(f, n) for n in ("name", "kind", "levels", "style")} for f in table.features
        ],
        "notes": table.notes,
        "classes": table.classes,
    }
    return netcdf.Contents(attributes, {"rows": arrays})


def write_dataset(path: Path, spec: Dataset, content: Content) -> None:
    """Write a dataset, with its settings for whoever opens the file. bnnbench ignores them."""
    if isinstance(content, Table):
        contents = _table_contents(content)
    else:
        groups = {name: split._asdict() for name, split in content.splits.items()}
        contents = netcdf.Contents({"encoding": content.encoding}, groups)
    contents.attributes["settings"] = asdict(spec)
    netcdf.write(
        path, DATASET, contents, {"x": ("row", "feature"), "y": ("row",), "rows": ("row",)}
    )


def read_dataset(path: Path) -> Content:
    """Read a table or ready-made splits, whichever the file holds."""
    contents = netcdf.read(path, DATASET)
    attributes = contents.attributes
    with DATASET.reading(path):
        if attributes.get("kind") != "table":
            splits = {name: Split(**arrays) for name, arrays in contents.groups.items()}
            return ReadySplits(splits, attributes.get("encoding"))
        arrays = contents.groups["rows"]
        features = tuple(
            Feature(
                **stored | {"values": arrays[f"feature_{i}"], "levels": tuple(stored["levels"])}
            )
            for i, stored in enumerate(attributes["features"])
        )
        is_test = arrays["is_test"].astype(bool) if "is_test" in arrays else None
        target, notes = attributes["target"], attributes["notes"]
        groups, positions = arrays.get("groups"), arrays.get("positions")
        later = arrays.get("times"), tuple(attributes.get("classes", ()))
        return Table(target, arrays["y"], features, notes, groups, is_test, positions, *later)
