"""A target of class labels, whether its inputs are a table's columns, images or text."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bnnbench.core.arrays import Arrays, as_array
from bnnbench.core.errors import UserCodeError
from bnnbench.core.support import Stated
from bnnbench.core.wording import listing
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.probabilities import Probabilities, kept_apart
from bnnbench.models.likelihoods import Categorical
from bnnbench.targets.base import Target

if TYPE_CHECKING:
    from bnnbench.metrics.metric import Metric

_CLASSES_SHOWN = 8


@dataclass(frozen=True)
class Classes(Target):
    name: str
    classes: tuple[str, ...] = ()
    # The probability that is kept for each class, which is 0 for those that training has seen.
    reserved: tuple[float, ...] = ()

    task, noun, verb = "classes", "classes", "classify"
    regions = "prediction sets"
    has_sigma = False
    conformal_kinds = ("per_class", "plain")
    # A small table's accuracy moves in steps, and ignores how sure a model is.
    ranked_by, companions = "nll", ("accuracy", "brier", "ece")
    coverage, loss = "set_coverage_90", "nll"

    def observed(self, y: np.ndarray, support: Stated) -> Self:
        """Reserve half a row's share for each class that no training row has."""
        is_unseen = np.bincount(y, minlength=len(self.classes)) == 0
        shares = is_unseen * self.summarised(y)["shares"]
        return replace(self, reserved=tuple(shares.tolist())) if is_unseen.any() else self

    @property
    def as_seen(self) -> Self:
        return replace(self, reserved=())

    def constrained(self, predictive: Any) -> Predictive:
        if not self.reserved:
            return predictive
        with np.errstate(divide="ignore"):
            left, kept = np.log1p(-sum(self.reserved)), np.log(self.reserved)
        return Probabilities(np.logaddexp(predictive.members + left, kept), logs=True)

    def mean_shape(self, rows: int) -> tuple[int, ...]:
        return rows, len(self.classes)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def shown(self, value: int) -> str:
        return repr(self.classes[value])

    def described(self, y: np.ndarray) -> str:
        sizes = np.bincount(y, minlength=len(self.classes))
        shown = [f"{label!r} ({size:,})" for label, size in zip(self.classes, sizes, strict=True)]
        hidden = [f"{len(shown) - _CLASSES_SHOWN} more"] * (len(shown) > _CLASSES_SHOWN)
        return f"classes {listing(shown[:_CLASSES_SHOWN] + hidden)}"

    def as_columns(self, y: np.ndarray) -> np.ndarray:
        """Return an indicator of each class, or of only the second of two."""
        indicators = y[:, None] == np.arange(len(self.classes))
        return indicators[:, 1:] if len(self.classes) == 2 else indicators

    def linked(self, means: np.ndarray, margin: float) -> np.ndarray:
        return np.log((means + margin) / (1 - means + margin))

    def summarised(self, y: np.ndarray) -> Arrays:
        """Return each class's share, with half a row added."""
        rows = np.bincount(y, minlength=len(self.classes)) + 0.5
        return {"shares": rows / rows.sum()}

    def marginal(self, summary: Arrays, rows: int) -> Predictive:
        return Probabilities(np.tile(summary["shares"], (rows, 1)))

    def around(self, functions: np.ndarray, marginals: Predictive) -> Iterator[Predictive]:
        return map(Probabilities, functions)

    def joined(self, chunks: Sequence[Probabilities]) -> Predictive:
        whole = Probabilities(np.concatenate([chunk.members for chunk in chunks], 1), logs=True)
        whole.scores = chunks[0].scores
        return whole

    def default_likelihood(self, sigma: float | None) -> Categorical:
        return Categorical(len(self.classes))

    def built_in_metrics(self) -> "dict[str, Metric]":
        from bnnbench.metrics import classification, decisions

        return classification.METRICS | decisions.METRICS

    def curve_scores(self, chunks: Sequence[Probabilities], y: np.ndarray) -> dict[str, float]:
        logs = np.concatenate([chunk.logs for chunk in chunks])
        accuracy = np.mean(logs.argmax(axis=1) == y)
        return {"accuracy": accuracy, "log_likelihood": logs[np.arange(len(y)), y].mean()}

    def ask_estimator(self, estimator: Any, x: np.ndarray) -> Any:
        if not callable(getattr(estimator, "predict_proba", None)):
            return None
        found = as_array(estimator.predict_proba(x))
        seen = getattr(estimator, "classes_", ())  # a rare class may not be in its training rows
        is_short = len(seen) == found.shape[-1] < len(self.classes)
        return Probabilities(found @ np.eye(len(self.classes))[seen] if is_short else found)

    def checked(self, prediction: Any, rows: int) -> Predictive:
        if not isinstance(prediction, Probabilities):
            raise UserCodeError(
                "predict must return a distribution, bnnbench.Probabilities(p), not "
                f"{type(prediction).__name__}."
            )
        if prediction.mean.shape != (shape := self.mean_shape(rows)):
            raise UserCodeError(
                f"predict was given {rows} rows, so its mean must have the shape {shape}, but has "
                f"{prediction.mean.shape}."
            )
        return prediction

    def conformal_scores(self, predictive: Probabilities, y: np.ndarray, kind: str) -> np.ndarray:
        """A row's score is 1 less the probability of its own class."""
        scores = -np.expm1(predictive.log_density(y))
        return kept_apart(scores, y) if kind == "per_class" else scores

    def conformalised(self, predictive: Probabilities, scores: np.ndarray, kind: str) -> Predictive:
        """Change the prediction sets, and leave the probabilities as they are."""
        with_sets = copy(predictive)
        with_sets.scores = scores
        return with_sets
