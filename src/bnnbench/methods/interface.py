"""What a method is given, and what it gives back.

A method is a module with two functions:

    fit(data: TrainingData, spec: RunSpec, context: Context) -> Fit
    restore(arrays: Arrays, spec: RunSpec, context: Context) -> Posterior

One that classifies has the two of `ClassifierModule` as well.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.core.splits import Split

Arrays = dict[str, np.ndarray]


class TrainingData(NamedTuple):
    """A method never sees test rows. The validation rows are for the curves alone."""

    train: Split
    validation: Split | None = None


class Mixture(NamedTuple):
    """Equally weighted Gaussian components of y. Each array broadcasts to (components, rows)."""

    mean: np.ndarray
    variance: np.ndarray  # of f within a component
    noise_variance: np.ndarray


class Posterior(Protocol):
    def mixture(self, x: np.ndarray, draws: int, first_row: int) -> Mixture:
        """Predict a chunk of rows. `first_row` gives each chunk random numbers of its own."""

    def arrays(self) -> Arrays:
        """All that `restore` needs."""

    def summary(self) -> dict[str, float]:
        """Metrics of the run as a whole, such as `sigma`."""


class Classifier(Protocol):
    def log_probabilities(self, x: np.ndarray) -> np.ndarray:
        """By member, row and class."""

    def arrays(self) -> Arrays:
        """All that `restore_classifier` needs."""


class Fit(NamedTuple):
    posterior: Posterior
    curves: Arrays


class Monitor:
    """Watches a long fit, and may keep checkpoints. This one does nothing."""

    def resume(self) -> Arrays | None:
        """The last snapshot that was kept."""
        return None

    def report(self, done: int, total: int, loss: float, snapshot: Callable[[], Arrays]) -> None:
        """Called at each point from which the fit could continue exactly."""


@dataclass(frozen=True)
class Context:
    """Where a fit runs. Nothing here is part of a run's identity."""

    device: str = "cpu"
    threads: int = 1
    monitor: Monitor = field(default_factory=Monitor)


class MethodModule(Protocol):
    def fit(self, data: TrainingData, spec: RunSpec, context: Context) -> Fit: ...

    def restore(self, arrays: Arrays, spec: RunSpec, context: Context) -> Posterior: ...


class ClassifierModule(Protocol):
    def fit_classifier(
        self, data: TrainingData, spec: RunSpec, context: Context
    ) -> tuple[Classifier, Arrays]:
        """The classifier and its curves."""

    def restore_classifier(self, arrays: Arrays, spec: RunSpec, context: Context) -> Classifier: ...
