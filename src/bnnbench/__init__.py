"""How well do Bayesian neural networks know what they don't know?"""

import importlib
from typing import TYPE_CHECKING, Any

from bnnbench.core.version import __version__

if TYPE_CHECKING:
    from bnnbench.api.classification import TrainedClassifier
    from bnnbench.api.estimators import Classifier, Regressor
    from bnnbench.api.loading import load, open_study
    from bnnbench.api.regression import TrainedModel
    from bnnbench.api.served import UnusualRowsWarning
    from bnnbench.core.errors import UserError
    from bnnbench.distributions.base import Predictive
    from bnnbench.distributions.draws import Draws
    from bnnbench.distributions.histogram import Histogram
    from bnnbench.distributions.mixture import Mixture, Normal, StudentT
    from bnnbench.distributions.probabilities import Probabilities
    from bnnbench.distributions.quantiles import Quantiles
    from bnnbench.distributions.samples import Samples
    from bnnbench.launch.library import Comparison, compare, run
    from bnnbench.methods.context import FitContext
    from bnnbench.methods.costs import Cost

# Every job imports this package, so each public name is imported only when it is asked for.
_HOMES = {
    "api.classification": ("TrainedClassifier",),
    "api.estimators": ("Classifier", "Regressor"),
    "api.loading": ("load", "open_study"),
    "api.regression": ("TrainedModel",),
    "api.served": ("UnusualRowsWarning",),
    "core.errors": ("UserError",),
    "distributions.base": ("Predictive",),
    "distributions.draws": ("Draws",),
    "distributions.histogram": ("Histogram",),
    "distributions.mixture": ("Mixture", "Normal", "StudentT"),
    "distributions.probabilities": ("Probabilities",),
    "distributions.quantiles": ("Quantiles",),
    "distributions.samples": ("Samples",),
    "launch.library": ("Comparison", "compare", "run"),
    "methods.context": ("FitContext",),
    "methods.costs": ("Cost",),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"bnnbench.{home}"), name)
    raise AttributeError(f"module 'bnnbench' has no attribute {name!r}")
