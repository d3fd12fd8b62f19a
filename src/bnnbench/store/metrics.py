"""A study's metrics, as `metrics.nc` and as the tidy `metrics.csv`, and its statistics likewise."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import xarray as xr

from bnnbench.core.splits import FIXED_COLUMNS, WHOLE_RUN
from bnnbench.store.formats import METRICS, Format

STATISTICS = Format("statistics", 1)
_TEXT = {"dtype": "S1", "zlib": True}


def tidy(metrics: xr.Dataset) -> pd.DataFrame:
    """One row for each value that exists."""
    parts = [
        values.to_series().dropna().rename("value").reset_index().assign(metric=name)
        for name, values in metrics.data_vars.items()
    ]
    rows = pd.concat(parts).reindex(columns=["model", "seed", "split", "metric", "value"])
    models = metrics["model"].coords.to_dataset().reset_coords().to_dataframe().reset_index()
    table = models.merge(rows.fillna({"split": WHOLE_RUN}), on="model")
    return table[[*FIXED_COLUMNS, *(column for column in models if column not in FIXED_COLUMNS)]]


def metrics_files(metrics: xr.Dataset) -> dict[str, bytes | str]:
    """The content of both files, by name."""
    netcdf = metrics.assign_attrs(METRICS.attributes()).to_netcdf(engine="netcdf4")
    return {"metrics.nc": bytes(netcdf), "metrics.csv": tidy(metrics).to_csv(index=False)}


def read_metrics(folder: Path) -> xr.Dataset:
    """From a study's folder."""
    path = folder / "metrics.nc"
    with METRICS.reading(path):
        metrics = xr.load_dataset(path.read_bytes(), engine="netcdf4")
        METRICS.check(path, metrics.attrs)
    return metrics


def statistics_files(tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes | str]:
    """A CSV file for each table that has rows, and one NetCDF file with a group for each."""
    tables = {name: table for name, table in tables.items() if not table.empty}
    groups = {name: _as_arrays(table) for name, table in tables.items()}
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=STATISTICS.attributes())} | groups)
    files = {f"{name}.csv": table.to_csv(index=False) for name, table in tables.items()}
    return {"statistics.nc": bytes(tree.to_netcdf(engine="netcdf4"))} | files


def _as_arrays(table: pd.DataFrame) -> xr.Dataset:
    """Along `row`, with the columns of text as coordinates.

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
    """The tables that have rows, from a study's folder."""
    path = folder / "statistics.nc"
    with STATISTICS.reading(path), xr.open_datatree(path.read_bytes(), engine="netcdf4") as tree:
        STATISTICS.check(path, tree.dataset.attrs)
        return {name: group.to_dataset().to_dataframe() for name, group in tree.children.items()}
