"""Split conformal intervals around any method's stored predictions.

With n scores r = |y − mean| / s from rows that the method never saw, the interval of level L is
mean ± r_(k) s, for the k-th smallest score and k = ⌈(n + 1) L⌉. If those rows and a new one are
exchangeable, it covers with a probability from L to L + 1 / (n + 1). For classes, a row's score is
1 less the probability of its own class.
"""

import numpy as np

from bnnbench.core.errors import UserError
from bnnbench.core.points import FORM, SCORES, from_points, total_sd
from bnnbench.core.predictive import TINY, Conformal
from bnnbench.core.splits import Arrays

_KEPT = ("y", "table_row", "mean", "x", "components")


def _scales(points: Arrays, kind: str) -> np.ndarray:
    if kind == "plain":
        return np.ones(len(points["mean"]))
    if not np.isfinite(sd := total_sd(points)).all():
        raise UserError(
            "conformal = 'scaled' needs a finite SD, which this method lacks. Use plain."
        )
    return np.maximum(sd, TINY)


def scores_of(points: Arrays, kind: str) -> np.ndarray:
    """One for each row of a stored split."""
    if "log_probabilities" in points:
        return -np.expm1(from_points(points).log_density(points["y"]))
    return np.abs(points["y"] - points["mean"]) / _scales(points, kind)


def with_scores(points: Arrays, scores: np.ndarray, kind: str) -> Arrays:
    """A method's points, with conformal intervals in place of its own distribution."""
    if "log_probabilities" in points:  # only its sets change
        return points | {SCORES: scores[None]}
    scales = _scales(points, kind)
    kept = {name: points[name] for name in _KEPT if name in points}
    sd = Conformal(points["mean"], scales, scores).sd
    return kept | {"total_sd": sd, f"{FORM}scales": scales[:, None], SCORES: scores[None]}


def calibrated(predictions: dict[str, Arrays], kind: str | None) -> dict[str, Arrays]:
    """Every split but `calibration`, which gives the scores. Without a `kind`, all as they are."""
    if not kind:
        return predictions
    scores = np.sort(scores_of(predictions["calibration"], kind))
    others = (name for name in predictions if name != "calibration")
    return {name: with_scores(predictions[name], scores, kind) for name in others}
