"""What every kind of target provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.support import REAL, Stated, Support
from bnnbench.distributions.base import Predictive

if TYPE_CHECKING:
    from bnnbench.metrics.metric import Metric
    from bnnbench.models.likelihoods import Likelihood


class Target(ABC):
    """The quantity to predict. Each kind is a frozen dataclass, which a run file holds."""

    name: str
    classes: tuple[str, ...] = ()  # the labels, which a method sees as their positions
    support: Support = REAL

    task: ClassVar[str]  # as a method's `tasks` and a metric's `task` name it
    noun: ClassVar[str]  # for messages: what it holds
    verb: ClassVar[str]  # likewise: what a method does with a dataset
    regions: ClassVar[str]  # likewise: what covers the target with a stated probability
    transforms: ClassVar[tuple[str, ...]] = ()
    has_sigma: ClassVar[bool]  # whether a grid's `sigmas` apply
    likelihoods: ClassVar[tuple[str, ...]] = ()  # those that a method may take for the default
    conformal_kinds: ClassVar[tuple[str, ...]]  # the last is the default
    # Metrics: the proper score that ranks models, those shown beside it, and the 90% coverage.
    ranked_by: ClassVar[str]
    companions: ClassVar[tuple[str, ...]]
    coverage: ClassVar[str]
    stand_ins: ClassVar[tuple[str, ...]] = ()  # in turn, if some model lacks `ranked_by`
    loss: ClassVar[str]  # a metric that any prediction has, by which a column's use is measured

    @property
    def scaling(self) -> tuple[float, float]:
        """The mean and the SD that `encode` takes out."""
        return 0.0, 1.0

    def with_scaling(self, mean: float, sd: float) -> Self:
        """Return this target with another `scaling`, if its kind has any."""
        return self

    def scaled_to(self, y: np.ndarray) -> Self:
        """Return this target with the scaling that standardises these training values."""
        return self.with_scaling(float(y.mean()), float(y.std()) if np.ptp(y) else 1.0)

    def observed(self, y: np.ndarray, support: Stated) -> Self:
        """Return this target with the values that it can take, as a table's training rows show."""
        return self

    def transformed(self, name: str | None, y: np.ndarray) -> Self:
        """Return the target that `encode`s these training values through one of `transforms`."""
        return self

    @property
    def is_transformed(self) -> bool:
        return False

    def unskewed(self, y: np.ndarray) -> Self:
        """Like `scaled_to`, but after a logarithm if that makes the values far more Gaussian."""
        return self.scaled_to(y)

    def is_far_from_gaussian(self, y: np.ndarray) -> bool:
        """Say whether these values call for a density of another shape."""
        return False

    def state(self) -> Arrays:
        """Return how it `encode`s, for the state of a method that scales its target once more."""
        return {"target_scale": np.array(self.scaling)}

    def restored(self, state: Arrays) -> Self:
        """Return this target with the encoding that a `state` holds."""
        return self.with_scaling(*state["target_scale"].tolist())

    @property
    def as_seen(self) -> Self:
        """Return this target in the units that a method sees, as `encode` gives them."""
        return self

    def constrained(self, predictive: Predictive) -> Predictive:
        """Bring a decoded prediction onto the values that the target can take."""
        return predictive

    def may_overcover(self, y: np.ndarray) -> bool:
        """Whether `regions` must hold whole values that many rows share, and so cover more."""
        return True

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Convert values to the units that a method sees."""
        return y

    def decode(self, predictive: Predictive) -> Predictive:
        """Convert a method's prediction back to the target's own units."""
        return predictive

    def decode_scores(self, scores: Arrays) -> Arrays:
        """Convert a method's summary or learning curves back to the target's own units."""
        return scores

    def mean_shape(self, rows: int) -> tuple[int, ...]:
        """Return the shape of the predicted means of this many rows."""
        return (rows,)

    def strata(self, y: np.ndarray) -> np.ndarray | None:
        """Return a code for each row, if a hold-out should keep the share of each code."""
        return None

    @abstractmethod
    def shown(self, value: Any) -> str:
        """Write one value for a message."""

    @abstractmethod
    def described(self, y: np.ndarray) -> str:
        """Say in a few words what these values are, for the notes on a table."""

    @abstractmethod
    def as_columns(self, y: np.ndarray) -> np.ndarray:
        """Return the values as columns of numbers, on which a category can have an effect."""

    def linked(self, means: np.ndarray, margin: float) -> np.ndarray:
        """Return means of `as_columns` on a scale on which effects add up, with no infinity."""
        return means

    @abstractmethod
    def summarised(self, y: np.ndarray) -> Arrays:
        """Return what `marginal` needs to know of these values."""

    @abstractmethod
    def marginal(self, summary: Arrays, rows: int) -> Predictive:
        """Return the prediction that ignores the inputs, for this many rows."""

    @abstractmethod
    def around(self, functions: np.ndarray, marginals: Predictive) -> Iterator[Predictive]:
        """Yield the distribution that each drawn function leaves, with the `marginals`' noise."""

    @abstractmethod
    def joined(self, chunks: Sequence[Any]) -> Predictive:
        """Return the predictions of consecutive chunks of rows as one distribution."""

    @abstractmethod
    def default_likelihood(self, sigma: float | None) -> "Likelihood":
        """Return the likelihood of a method that is given no other."""

    @abstractmethod
    def built_in_metrics(self) -> "dict[str, Metric]":
        """Return the metrics that score its predictions, by name."""

    @abstractmethod
    def curve_scores(self, chunks: Sequence[Any], y: np.ndarray) -> dict[str, float]:
        """Score the predictions of these rows for a learning curve.

        This does not use `metrics`, so that a change to those trains nothing again.
        """

    @abstractmethod
    def ask_estimator(self, estimator: Any, x: np.ndarray) -> Any:
        """Get a distribution from a scikit-learn estimator. Any other method gives None."""

    @abstractmethod
    def checked(self, prediction: Any, rows: int) -> Predictive:
        """Return what a method predicted, unless it is the wrong kind of thing or shape."""

    @abstractmethod
    def conformal_scores(self, predictive: Any, y: np.ndarray, kind: str) -> np.ndarray:
        """Return how badly each row was predicted, for conformal calibration."""

    @abstractmethod
    def conformalised(self, predictive: Any, scores: np.ndarray, kind: str) -> Predictive:
        """Return a prediction with the conformal intervals or sets that sorted `scores` give."""
