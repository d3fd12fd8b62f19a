"""Versioned NetCDF files of named groups of arrays, which `xarray.open_datatree` can open.

This uses netCDF4 directly, because importing xarray would be a tenth of a short job.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from bnnbench.core.files import write_atomically
from bnnbench.store.formats import Format

Groups = dict[str, dict[str, np.ndarray]]
Dimensions = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Contents:
    attributes: dict[str, Any]
    groups: Groups
    version: int | None = None  # of the file that it was read from


def encoded(form: Format, contents: Contents, dimensions: Dimensions | None = None) -> memoryview:
    """Return a file's bytes. `dimensions` names the axes of a variable or of a whole group."""
    # Built in memory: HDF5 does not survive a full disk, and a plain write does.
    file = netCDF4.Dataset("stored", "w", memory=0)
    file.setncatts(form.attributes())
    file.setncatts({name: json.dumps(value) for name, value in contents.attributes.items()})
    named = dimensions or {}
    for group_name, arrays in contents.groups.items():
        group = file.createGroup(group_name)
        for name, array in arrays.items():
            unnamed = tuple(f"{name}_{axis}" for axis in range(array.ndim))
            if not arrays.keys().isdisjoint(unnamed):  # NetCDF would take `w_0` for an axis of `w`
                unnamed = tuple(f"{name} axis {axis}" for axis in range(array.ndim))
            keys = (f"{group_name}/{name}", name, group_name)
            axes = next((named[key] for key in keys if key in named), unnamed)
            for axis, size in zip(axes, array.shape, strict=True):
                if axis not in group.dimensions:
                    group.createDimension(axis, size)
            variable = group.createVariable(name, array.dtype, axes, fletcher32=array.ndim > 0)
            variable[...] = array
    return file.close()


def write(
    path: Path, form: Format, contents: Contents, dimensions: Dimensions | None = None
) -> None:
    """Write the file whole, or not at all."""
    write_atomically(path, encoded(form, contents, dimensions))


def read(path: Path, form: Format, only: Collection[str] | None = None) -> Contents:
    """Read the attributes, and the groups named in `only` or else all of them, in no set order."""
    # From memory: HDF5 would lock the file, and report a failed lock or read as it does damage.
    with form.reading(path), netCDF4.Dataset("stored", memory=path.read_bytes()) as file:
        file.set_auto_mask(False)
        attributes = {name: file.getncattr(name) for name in file.ncattrs()}
        form.check(path, attributes)
        return Contents(
            {k: json.loads(v) for k, v in attributes.items() if k not in form.attributes()},
            {
                name: {key: np.asarray(variable[...]) for key, variable in group.variables.items()}
                for name, group in file.groups.items()
                if only is None or name in only
            },
            int(attributes["format_version"]),
        )
