"""The one definition of mean-field VI that every engine runs.

The loss of batch b is  Σ_rows E[−log p(y | f, σ)] + w_b KL(weights) + u_b KL(σ). Both weights
are multiplied by the temperature.

Parameters are one float32 array of shape (2, weights + 1): posterior means above log SDs. Each
layer is a (fan-in + 1, fan-out) matrix in row-major order, with the biases as its last row. The
final column is the posterior of log σ, which stays where it starts when σ is fixed. So does
a bias that the prior rules out: it starts at zero, with a negligible SD. Any other unknown of the
likelihood has one more column before the final one, for the logarithm of its excess.
"""

import math
from dataclasses import dataclass

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.engines.schedule import TrainingProblem, adam_state
from bnnbench.models.likelihoods import Likelihood

INITIAL_SD = 0.01
ABSENT_LOG_SD = -30.0
INITIAL_DRAWS = 15  # means start at the median of this many prior draws
ADAM_BETAS = (0.95, 0.999)
VARIANCE_FLOOR = 1e-20  # keeps 1 / SD finite where a pre-activation's variance underflows


def unknown_columns(likelihood: Likelihood) -> dict[str, int]:
    """Return the column of the parameters for σ, and for each other unknown."""
    others = [name for name in likelihood.unknowns if name != "sigma"]
    return {name: -1 - index for index, name in enumerate(["sigma", *others])}


def row_keys(x: np.ndarray) -> np.ndarray:
    """Return a 32-bit hash of each row, from which its prediction's random numbers are drawn."""
    values = x.astype(np.float32, order="C") + np.float32(0)  # adding 0 makes −0 into 0
    factors = np.random.RandomState(0).randint(2**63, size=x.shape[1], dtype=np.uint64) * 2 + 1
    return (values.view(np.uint32).astype(np.uint64) @ factors >> np.uint64(32)).astype(np.int64)


@dataclass(frozen=True)
class MeanFieldProblem(TrainingProblem):
    protocol: str = "standard"

    betas = ADAM_BETAS

    @property
    def infers_sigma(self) -> bool:
        return "sigma" in self.likelihood.unknowns

    def kl_constant(self) -> float:
        """Return the c in KL(weights) = c + Σ precision (mean² + SD²) / 2 − log SD − 1 / 2."""
        return float(np.log(self.prior_sds[self.is_weight]).sum())

    def kl_weights(self) -> np.ndarray:
        """Return (w_b, u_b) for each batch of an epoch."""
        batches, size = self.schedule.batches, self.schedule.batch_size
        share = np.minimum(size, len(self.y) - np.arange(batches) * size) / len(self.y)
        halving = 0.5 ** np.arange(1, batches + 1) / (1 - 0.5**batches)
        protocols = {
            "standard": (share, share),
            "blundell": (halving, halving),
            "thesis": (2 * halving, np.ones(batches)),
        }
        return self.temperature * np.column_stack(protocols[self.protocol])

    def initial_state(self) -> Arrays:
        random = np.random.default_rng(self.spec.seed)
        medians = [
            np.median(random.standard_normal((INITIAL_DRAWS, rows * columns), np.float32), axis=0)
            for rows, columns in self.network.shapes
        ]
        starts = {name: each.start or 1 for name, each in self.likelihood.unknowns.items()}
        # An inferred σ starts at log 2, the median of its Gamma(1, 1) prior.
        starts["sigma"] = self.spec.sigma.value or math.log(2)
        unknowns = np.log([starts[name] for name in reversed(unknown_columns(self.likelihood))])
        mean = np.append(np.concatenate(medians) * self.prior_sds, unknowns)
        exists = np.append(self.is_weight, [True] * len(unknowns))
        return adam_state(np.stack([mean, np.where(exists, math.log(INITIAL_SD), ABSENT_LOG_SD)]))
