"""A study's metrics, as `metrics.nc` and as the tidy `metrics.csv`, and its statistics likewise."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from bnnbench.core.splits import FIXED_COLUMNS, WHOLE_RUN
from bnnbench.store.formats import METRICS, Format

STATISTICS = Format("statistics", 1)
_TEXT = {"dtype": "S1", "zlib": True}


def _csv_cell(value: object) -> str:
    is_quoted = isinstance(value, str) and re.search(r'[",\r\n]', value)
    return '"' + str(value).replace('"', '""') + '"' if is_quoted else str(value)


def as_csv(table: pd.DataFrame) -> str:
    """Return what `to_csv` would, in a third of the time: a repeated value is formatted once."""
    columns = []
    for name, column in table.items():
        codes, distinct = pd.factorize(column)  # the code of a missing value is −1
        cells = np.array([*map(_csv_cell, distinct.tolist()), ""], object)
        columns.append([_csv_cell(name), *cells[codes].tolist()])
    return "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def tidy(metrics: xr.Dataset) -> pd.DataFrame:
    """Return a row for each value that exists."""
    parts = [
        values.to_series().dropna().rename("value").reset_index().assign(metric=name)
        for name, values in metrics.data_vars.items()
    ]
    rows = pd.concat(parts).reindex(columns=["model", "seed", "split", "metric", "value"])
    models = metrics["model"].coords.to_dataset().reset_coords().to_dataframe().reset_index()
    table = models.merge(rows.fillna({"split": WHOLE_RUN}), on="model")
    return table[[*FIXED_COLUMNS, *(column for column in models if column not in FIXED_COLUMNS)]]


def metrics_files(metrics: xr.Dataset) -> dict[str, bytes | str]:
    """Return the content of both files, by name."""
    netcdf = metrics.assign_attrs(METRICS.attributes()).to_netcdf(engine="netcdf4")
    return {"metrics.nc": bytes(netcdf), "metrics.csv": as_csv(tidy(metrics))}


def read_metrics(folder: Path) -> xr.Dataset:
    """Read the metrics from a study's folder."""
    path = folder / "metrics.nc"
    with METRICS.reading(path):
        metrics = xr.load_dataset(path.read_bytes(), engine="netcdf4")
        METRICS.check(path, metrics.attrs)
    return metrics


def statistics_files(tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes | str]:
    """Return a CSV file for each table, and one NetCDF file with a group for each."""
    groups = {name: _as_arrays(table) for name, table in tables.items()}
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=STATISTICS.attributes())} | groups)
    files = {f"{name}.csv": as_csv(table) for name, table in tables.items()}
    return {"statistics.nc": bytes(tree.to_netcdf(engine="netcdf4"))} | files


def _as_arrays(table: pd.DataFrame) -> xr.Dataset:
    """Return a table as arrays along `row`, with the columns of text as coordinates.

    A grid of model against model would be nearly empty, since only those of one dataset meet.
    """
    arrays = xr.Dataset()
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            arrays[name] = xr.Variable("row", column.to_numpy(), encoding={"zlib": True})
        else:  # as characters, which compress, where NetCDF's strings do not
            arrays.coords[name] = xr.Variable("row", column.to_numpy(object), encoding=_TEXT)
    return arrays


def read_statistics(folder: Path) -> dict[str, pd.DataFrame]:
    """Read the tables of statistics from a study's folder."""
    path = folder / "statistics.nc"
    with STATISTICS.reading(path), xr.open_datatree(path.read_bytes(), engine="netcdf4") as tree:
        STATISTICS.check(path, tree.dataset.attrs)
        return {name: group.to_dataset().to_dataframe() for name, group in tree.children.items()}
