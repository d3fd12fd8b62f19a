"""A trained regression, for new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bnnbench.api.served import ServedModel, as_numbers, percent, row_labels
from bnnbench.core.arrays import Arrays, as_array
from bnnbench.core.errors import UserError
from bnnbench.core.support import REAL
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.distributions.storage import from_stored, join

_MOMENTS = ("mean", "epistemic_sd", "noise_sd", "total_sd")


class TrainedModel(ServedModel):
    """A model of a numeric target."""

    kinds_of_interval = ("gaussian", "full", "conformal")
    options = ("levels", "intervals", "quantiles", "above")

    def predict(
        self,
        x: Any,
        levels: Sequence[float] | float = (0.5, 0.9, 0.95),
        intervals: str | None = None,
        quantiles: Sequence[float] | float = (),
        above: Sequence[float] | float = (),
    ) -> xr.Dataset:
        """Predict the target, in its own units, for a DataFrame's columns by name or an array's.

        The result has `mean`, `epistemic_sd`, `noise_sd` and `total_sd` by `row`, and the central
        intervals `lower` and `upper` by `row` and `level`. The SD's two parts are NaN for a method
        that does not tell them apart. If they are asked for, it also has `quantiles` by `share`,
        and `probability_above` by `threshold`. `notice` says what is unusual in a row.

        All of those but the moments come from the distribution that `intervals` names: "full",
        "conformal", or a "gaussian" with that mean and SD.
        """
        intervals, levels = intervals or self.intervals, as_numbers("levels", levels)
        quantiles, above = as_numbers("quantiles", quantiles), as_numbers("above", above)
        conformal = self._conformal_kind(intervals, levels=levels, quantiles=quantiles)
        if not np.isfinite(above).all():
            raise UserError(f"above = {above}: Each must be a finite number.")
        (inputs, notices), halves = self._noticed(x), np.array(levels) / 2
        shares = np.concatenate([0.5 - halves, 0.5 + halves, quantiles])
        found = join(
            _summary(chunk, self._shape(chunk, intervals), shares, above)
            for chunk in self.chunks(inputs, conformal)
        )
        lower, upper, own = np.hsplit(found["quantiles"], [len(levels), 2 * len(levels)])
        unknown = np.full(len(inputs), np.nan)
        result = xr.Dataset(
            {name: ("row", found.get(name, unknown)) for name in _MOMENTS}
            | {"lower": (("row", "level"), lower), "upper": (("row", "level"), upper)},
            {"row": row_labels(x, len(inputs)), "level": list(levels), "notice": ("row", notices)},
            {"target": self.target, "intervals": intervals},
        )
        for name, axis, labels, values in (
            ("quantiles", "share", quantiles, own),
            ("probability_above", "threshold", above, found["above"]),
        ):
            if len(labels):
                result[name] = xr.DataArray(values, {axis: list(labels)}, ("row", axis))
        return result

    def _shape(self, chunk: Predictive, intervals: str) -> Predictive:
        """Return the distribution that gives the quantiles. The caller reports any overflow."""
        if intervals == "gaussian" or not np.isfinite(chunk.mean).all():
            gaussian = Draws(as_array(chunk.mean), 0.0, as_array(chunk.sd) ** 2)
            return self.run.target.constrained(gaussian)
        is_ours = self.run.target.support != REAL or not any(self.settings.uses())
        return chunk if is_ours else from_stored(chunk.stored())  # a user's kind may lack a shape

    def as_columns(self, result: xr.Dataset) -> Arrays:
        columns = {name: result[name].values for name in _MOMENTS}
        for index, level in enumerate(result["level"].values):
            for edge in ("lower", "upper"):
                columns[f"{edge}_{percent(level)}"] = result[edge].values[:, index]
        for index, share in enumerate(result.coords.get("share", ())):
            columns[f"quantile_{percent(float(share))}"] = result["quantiles"].values[:, index]
        for index, value in enumerate(result.coords.get("threshold", ())):
            above = result["probability_above"].values[:, index]
            columns[f"probability_above_{float(value):.15g}"] = above
        return columns

    def overflowed(self, result: xr.Dataset) -> np.ndarray:
        """Heavy tails or too few conformal scores may leave the rest infinite with good reason."""
        spread = "total_sd" if result.attrs["intervals"] == "gaussian" else "epistemic_sd"
        return ~np.isfinite(result["mean"].values) | np.isinf(result[spread].values)


def _summary(
    chunk: Predictive, shape: Predictive, shares: np.ndarray, above: Sequence[float]
) -> Arrays:
    """Reduce one chunk, whose components would be too many to keep for all rows."""
    rows, moments = len(chunk), chunk.moments() | {"total_sd": chunk.sd}
    quantiles = shape.quantile(shares) if len(shares) else np.empty(0)
    tails = [np.clip(1 - shape.cdf(np.full(rows, value, float)), 0, 1) for value in above]
    return {name: as_array(values) for name, values in moments.items()} | {
        "quantiles": np.reshape(quantiles, (-1, rows)).T,
        "above": np.reshape(tails, (-1, rows)).T,
    }
