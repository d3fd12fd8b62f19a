"""How well do Bayesian neural networks know what they don't know?"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bnnbench.api import TrainedModel, load, open_study
    from bnnbench.classifier_api import TrainedClassifier

__all__ = ["TrainedClassifier", "TrainedModel", "load", "open_study"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Every job imports this package, and few of them need xarray."""
    if name in __all__:
        from bnnbench import api

        return getattr(api, name)
    raise AttributeError(f"module 'bnnbench' has no attribute {name!r}")
