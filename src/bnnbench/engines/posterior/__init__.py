"""The engines that give a `Posterior`'s potential and gradient, and algorithms that use them."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from bnnbench.core.specs import LabelledDataset, RunSpec
from bnnbench.engines.choice import Engine, likelihood_of
from bnnbench.models.networks import Array
from bnnbench.models.posterior import Posterior


class Potential(Protocol):
    """An engine's view of a posterior. It is made from that, a `Context`, and `is_precise`.

    A network is computed in float32. If `is_precise`, all else is in float64, as it must be for a
    step that is far smaller than a weight.
    """

    posterior: Posterior
    xp: Any  # the module that its arrays belong to: NumPy or PyTorch

    def array(self, values: np.ndarray) -> Array:
        """Return a copy of the engine's own kind."""

    def numpy(self, values: Array) -> np.ndarray:
        """Return a copy, which later steps leave alone."""

    def normals(self, *seeds: int) -> Callable[[Array], Array]:
        """Return a stream of standard normal arrays, each shaped like the one that it is given."""

    def values(self, positions: Array) -> Array:
        """Return U for each position. Where it overflows, it is infinite."""

    def with_gradients(self, positions: Array, rows: Array = None) -> tuple[Array, Array]:
        """Return U and its gradient for each position, or their estimates from some rows alone."""


def _is_compiled(spec: RunSpec) -> bool:
    is_table = not isinstance(spec.dataset, LabelledDataset)
    return is_table and not spec.architecture.name and bool(likelihood_of(spec).kernel)


ENGINES = (
    Engine(
        "native",
        {
            "potential": "bnnbench.engines.compiled.posterior.engine:NativePotential",
            "microcanonical": "bnnbench.engines.compiled.posterior.microcanonical:advance",
        },
        _is_compiled,
        "is for a perceptron whose likelihood has a kernel, and not for images or text",
        is_compiled=True,
    ),
    Engine(
        "torch",
        {
            "potential": "bnnbench.engines.posterior.torch_engine:TorchPotential",
            "microcanonical": "bnnbench.engines.posterior.microcanonical:advance",
        },
    ),
)
