"""A study's metrics, as `metrics.nc` and as the tidy `metrics.csv`."""

from pathlib import Path

import pandas as pd
import xarray as xr

from bnnbench.core.splits import FIXED_COLUMNS, WHOLE_RUN
from bnnbench.store.formats import METRICS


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
