"""Methods in module form, which bnnbench 0.1 documented. New methods are classes: see `runner`.

Such a module has two functions:

    fit(data: TrainingData, spec: RunSpec, context: Context) -> Fit
    restore(arrays: Arrays, spec: RunSpec, context: Context) -> Posterior
"""

from collections.abc import Callable
from dataclasses import make_dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnnbench.core.context import Context, Monitor
from bnnbench.core.predictive import Draws
from bnnbench.core.specs import RunSpec
from bnnbench.core.splits import Arrays, Split
from bnnbench.core.usercode import load
from bnnbench.methods.context import SHARED_SETTINGS, FitContext

__all__ = ["Arrays", "Context", "Fit", "Method", "Mixture", "Monitor", "Posterior", "TrainingData"]

_PARAMS = [
    ("protocol", str, "standard"),
    ("members", int, 5),
    ("anchoring", str, "formula"),
    ("dropout_rate", float, None),
    ("max_rows", int, 5000),
]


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


class MethodModule(Protocol):
    def fit(self, data: TrainingData, spec: RunSpec, context: Context) -> Fit: ...

    def restore(self, arrays: Arrays, spec: RunSpec, context: Context) -> Posterior: ...


class ClassifierModule(Protocol):
    """For annotations alone. A classifier of your own is a class that returns `Probabilities`."""

    def fit_classifier(
        self, data: TrainingData, spec: RunSpec, context: Context
    ) -> tuple[Classifier, Arrays]: ...

    def restore_classifier(self, arrays: Arrays, spec: RunSpec, context: Context) -> Classifier: ...


class ModuleMethod:
    """Runs a module's two functions through the interface of a method class."""

    module: str
    tasks = ("regression",)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        data, self._spec = TrainingData(Split(x, y), context.validation), context.spec
        self._posterior, self.curves = load(self.module).fit(data, context.spec, context)

    def predict(self, x: np.ndarray, first_row: int) -> Draws:
        return Draws(*self._posterior.mixture(x, self._spec.evaluation.draws, first_row))

    def state(self) -> Arrays:
        return self._posterior.arrays()

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._spec = context.spec
        self._posterior = load(self.module).restore(state, context.spec, context)

    def summary(self) -> dict[str, float]:
        return self._posterior.summary()


def Method(
    module: str,
    settings: tuple[str, ...] = (),
    uses_gpu: bool = False,
    objection: Callable[[RunSpec], str | None] = lambda spec: None,
) -> Any:
    """A module as a method class, which may be entered in `registry.METHODS`."""
    shared = [name for name in settings if name in SHARED_SETTINGS]
    declared = {"module": module, "uses_gpu": uses_gpu, "objection": staticmethod(objection)}
    declared["reads"] = ("architecture", "sigma", "evaluation", *shared)
    params = [param for param in _PARAMS if param[0] in settings]
    return make_dataclass("ModuleMethod", params, bases=(ModuleMethod,), namespace=declared)
