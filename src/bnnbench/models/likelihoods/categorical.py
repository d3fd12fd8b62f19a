"""A softmax over classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnnbench.distributions.probabilities import Probabilities
from bnnbench.models.likelihoods.base import Likelihood

if TYPE_CHECKING:
    from torch import Tensor


def _log_softmax(f: np.ndarray) -> np.ndarray:
    return f - np.logaddexp.reduce(f, axis=-1, keepdims=True)


@dataclass(frozen=True)
class Categorical(Likelihood):
    """The network has one logit for each class."""

    outputs: int

    kernel = "categorical"

    def log_density(self, f: "Tensor", y: "Tensor", **unknowns: Any) -> "Tensor":
        return f.log_softmax(1).gather(1, y.unsqueeze(1)).squeeze(1)

    def predictive(self, f: np.ndarray, **unknowns: Any) -> Probabilities:
        return Probabilities(_log_softmax(f), logs=True)

    def curvature_roots(self, f: "Tensor") -> "Tensor":
        """The Fisher information is diag(p) − p pᵀ."""
        p = f.softmax(1)
        return p.sqrt()[:, :, None] * (f.new_ones(self.outputs).diag() - p[:, None])

    def monitored(self, f: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the log probability of each row's own class, since logits can shift together."""
        return _log_softmax(f)[..., range(len(y)), y]
