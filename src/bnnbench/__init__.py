"""How well do Bayesian neural networks know what they don't know?"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bnnbench.api import TrainedClassifier, TrainedModel, load, open_study
    from bnnbench.core.predictive import Draws, Mixture, Normal, Probabilities, Samples, StudentT
    from bnnbench.launch.library import Comparison, compare, run
    from bnnbench.methods.context import FitContext
    from bnnbench.methods.costs import Cost

__version__ = "0.2.0"
__all__ = [
    "Comparison", "Cost", "Draws", "FitContext", "Mixture", "Normal", "Probabilities", "Samples",
    "StudentT", "TrainedClassifier", "TrainedModel", "compare", "load", "open_study", "run",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """Every job imports this package, and few need xarray, so the lightest home comes first."""
    homes = ("core.predictive", "methods.costs", "methods.context", "api", "launch.library")
    for home in homes if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"bnnbench.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'bnnbench' has no attribute {name!r}")
