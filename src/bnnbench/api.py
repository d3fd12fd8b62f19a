"""Using results from Python: a trained model, and a study's metrics."""

from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bnnbench.classifier_api import TrainedClassifier
from bnnbench.core.errors import UserError
from bnnbench.core.splits import TargetScale
from bnnbench.core.wording import count
from bnnbench.datasets.tables.encoding import Encoding
from bnnbench.methods.fitting import as_modelled, in_target_units
from bnnbench.methods.interface import Context
from bnnbench.methods.prediction import predict
from bnnbench.methods.registry import METHODS
from bnnbench.store.metrics import read_metrics
from bnnbench.store.runs import Run, read_run


class TrainedModel:
    """One run's posterior, with the scaling and encoding that its training rows gave."""

    def __init__(self, run: Run) -> None:
        self.settings, self.target = run.spec, run.target
        self.encoding = Encoding.from_dict(run.encoding) if run.encoding else None
        self._scale = TargetScale()
        if self.encoding:
            self._scale = TargetScale(self.encoding.target_mean, self.encoding.target_scale)
        spec = as_modelled(run.spec, float(run.predictions["train"]["y"].std()), self._scale)
        self._posterior = METHODS[spec.method].load().restore(run.posterior, spec, Context())

    def _inputs(self, rows: pd.DataFrame | ArrayLike) -> np.ndarray:
        if self.encoding:
            return self.encoding.transform(rows)
        columns = self.settings.dataset.dimensions  # type: ignore[union-attr]
        wanted = f"This model needs rows of {count(columns, 'finite number')}"
        try:
            x = np.asarray(rows, dtype=float)
        except (TypeError, ValueError) as error:
            raise UserError(f"{wanted}: {error}.") from None
        x = x[:, None] if x.ndim == columns == 1 else x
        if x.ndim != 2 or x.shape[1] != columns:
            raise UserError(f"{wanted}, and the input has the shape {x.shape}.")
        if not np.isfinite(x).all():
            raise UserError(f"{wanted}, and row {np.argwhere(~np.isfinite(x))[0, 0]} is not.")
        return x

    def predict(
        self, x: pd.DataFrame | ArrayLike, levels: Sequence[float] = (0.5, 0.9, 0.95)
    ) -> xr.Dataset:
        """Predict the target, in its own units, for a DataFrame's columns by name or an array's.

        The result has `mean`, `epistemic_sd`, `noise_sd` and `total_sd` by `row`, and the central
        intervals `lower` and `upper` by `row` and `level`, of a Gaussian with that mean and SD.
        """
        if not all(0 < level < 1 for level in levels):
            raise UserError(f"levels = {levels}: Each must lie between 0 and 1, such as 0.9.")
        inputs = self._inputs(x)
        if not len(inputs):
            raise UserError("The input has no rows. Give at least one.")
        moments = predict(self._posterior, inputs, self.settings.evaluation.draws)
        columns = in_target_units(moments, self._scale)
        columns["total_sd"] = np.hypot(columns["epistemic_sd"], columns["noise_sd"])
        rows = x.index.to_flat_index() if isinstance(x, pd.DataFrame) else range(len(inputs))
        result = xr.Dataset(
            {name: ("row", values) for name, values in columns.items()},
            {"row": np.asarray(rows), "level": list(levels)},
            {"target": self.target},
        )
        z = xr.DataArray([NormalDist().inv_cdf(0.5 + level / 2) for level in levels], dims="level")
        reach = result["total_sd"] * z
        return result.assign(lower=result["mean"] - reach, upper=result["mean"] + reach)


def load(run_file: str | Path) -> TrainedModel | TrainedClassifier:
    """Open a file under `results/runs`."""
    run = read_run(Path(run_file), ("posterior", "train"))
    if run.spec.method not in METHODS:
        raise UserError(f"This bnnbench has no method {run.spec.method!r}. Upgrade bnnbench.")
    return TrainedClassifier(run) if run.spec.classifies else TrainedModel(run)


def open_study(folder: str | Path) -> xr.Dataset:
    """The metrics in a study's folder, such as `results/misspecification`."""
    return read_metrics(Path(folder))
