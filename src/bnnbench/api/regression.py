"""A stored regression, for new rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from bnnbench.api.stored import conformal_scores, require_intervals, restored, row_labels
from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import UserError
from bnnbench.core.splits import TargetScale
from bnnbench.core.wording import count
from bnnbench.datasets.tables.encoding import Encoding
from bnnbench.distributions.base import Predictive, stored_sd
from bnnbench.distributions.storage import from_stored, join
from bnnbench.methods.fitting import as_modelled
from bnnbench.store.runs import Run
from bnnbench.targets.numbers import Numbers

INTERVALS = ("gaussian", "full", "conformal")
_MOMENTS = ("mean", "epistemic_sd", "noise_sd")


class TrainedModel:
    """One run's posterior, with the scaling and encoding that its training rows gave."""

    def __init__(self, run: Run, use: Any = None) -> None:
        self.settings, self.target, self._run = run.spec, run.target, run
        self.encoding = Encoding.from_dict(run.encoding) if run.encoding else None
        self._scale = TargetScale()
        if self.encoding:
            self._scale = TargetScale(self.encoding.target_mean, self.encoding.target_scale)
        spec = as_modelled(run.spec, float(run.predictions["train"]["y"].std()), self._scale)
        inputs = self.encoding.width if self.encoding else run.spec.dataset.dimensions  # type: ignore[union-attr]
        self._runner = restored(run, spec, inputs, use)

    @property
    def intervals(self) -> str:
        """The kind that `predict` gives unless it is told."""
        spec = self.settings
        return (
            "conformal"
            if spec.conformal
            else "full"
            if spec.final or spec.is_shaped
            else "gaussian"
        )

    def _inputs(self, rows: pd.DataFrame | ArrayLike) -> np.ndarray:
        x = self.encoding.transform(rows) if self.encoding else self._numbers(rows)
        if not len(x):
            raise UserError("The input has no rows. Give at least one.")
        return x

    def _numbers(self, rows: pd.DataFrame | ArrayLike) -> np.ndarray:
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

    def _chunks(self, inputs: np.ndarray, intervals: str) -> Iterator[Arrays]:
        kind = self.settings.conformal or "scaled"
        scores = conformal_scores(self._run, kind) if intervals == "conformal" else None
        for _, chunk in self._runner.predict(inputs):
            target = Numbers(self.target, *self._scale)
            chunk = target.decode(chunk)
            yield (chunk if scores is None else target.conformalised(chunk, scores, kind)).stored()

    def predict(
        self,
        x: pd.DataFrame | ArrayLike,
        levels: Sequence[float] = (0.5, 0.9, 0.95),
        intervals: str | None = None,
        quantiles: Sequence[float] = (),
        above: Sequence[float] = (),
    ) -> xr.Dataset:
        """Predict the target, in its own units, for a DataFrame's columns by name or an array's.

        The result has `mean`, `epistemic_sd`, `noise_sd` and `total_sd` by `row`, and the central
        intervals `lower` and `upper` by `row` and `level`. The SD's two parts are NaN for a method
        that does not tell them apart. If they are asked for, it also has `quantiles` by `share`,
        and `probability_above` by `threshold`.

        All of those but the moments come from the distribution that `intervals` names: "full",
        "conformal", or a "gaussian" with that mean and SD.
        """
        intervals = intervals or self.intervals
        require_intervals(intervals, INTERVALS, levels=levels, quantiles=quantiles)
        if not np.isfinite(above).all():
            raise UserError(f"above = {above}: Each must be a finite number.")
        inputs, halves = self._inputs(x), np.array(levels) / 2
        shares = np.concatenate([0.5 - halves, 0.5 + halves, quantiles])
        chunks = self._chunks(inputs, intervals)
        found = join(_summary(points, intervals, shares, above) for points in chunks)
        lower, upper, own = np.hsplit(found["quantiles"], [len(levels), 2 * len(levels)])
        unknown = np.full(len(inputs), np.nan)
        result = xr.Dataset(
            {name: ("row", found.get(name, unknown)) for name in (*_MOMENTS, "total_sd")}
            | {"lower": (("row", "level"), lower), "upper": (("row", "level"), upper)},
            {"row": row_labels(x, len(inputs)), "level": list(levels)},
            {"target": self.target, "intervals": intervals},
        )
        for name, axis, labels, values in (
            ("quantiles", "share", quantiles, own),
            ("probability_above", "threshold", above, found["above"]),
        ):
            if len(labels):
                result[name] = xr.DataArray(values, {axis: list(labels)}, ("row", axis))
        return result

    def distribution(self, x: pd.DataFrame | ArrayLike) -> Predictive:
        """The full distribution of the same rows, with `cdf`, `quantile` and `sample`."""
        intervals = "conformal" if self.settings.conformal else "full"
        return from_stored(join(self._chunks(self._inputs(x), intervals)))


def _summary(points: Arrays, intervals: str, shares: np.ndarray, above: Sequence[float]) -> Arrays:
    """Of one chunk, whose components would be too many to keep for all rows."""
    mean, sd = points["mean"], stored_sd(points)
    if intervals == "gaussian" or not np.isfinite(mean).all():  # overflow is the caller's to report
        quantiles = [mean + sd * ndtri(share) for share in shares]
        tails = [ndtr((mean - value) / sd) for value in above]
    else:
        predictive = from_stored(points)
        quantiles = [predictive.quantile(share) for share in shares]
        tails = [np.clip(1 - predictive.cdf(np.full(len(mean), value)), 0, 1) for value in above]
    return {name: points[name] for name in _MOMENTS if name in points} | {
        "total_sd": sd,
        "quantiles": np.reshape(quantiles, (-1, len(mean))).T,
        "above": np.reshape(tails, (-1, len(mean))).T,
    }
