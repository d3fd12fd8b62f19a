"""The one definition of mean-field VI that every engine runs.

The loss of batch b is  Σ_rows E[−log p(y | f, σ)] + w_b KL(weights) + u_b KL(σ). Both weights
are multiplied by the temperature.

Parameters are one float32 array of shape (2, weights + 1): posterior means above log SDs. Each
layer is a (fan-in + 1, fan-out) matrix in row-major order, with the biases as its last row. The
final column is the posterior of log σ, which stays where it starts when σ is fixed. So does
a bias that the prior rules out: it starts at zero, with a negligible SD.
A Student-t's degrees of freedom have one more column, before the final one.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec
from bnnbench.engines.schedule import Schedule, adam_state
from bnnbench.models.likelihoods import Gaussian, Likelihood, Student
from bnnbench.models.networks import Network

INITIAL_SD = 0.01
ABSENT_LOG_SD = -30.0
INITIAL_DRAWS = 15  # means start at the median of this many prior draws
_FIRST_LOG_DF = 2.0
ADAM_BETAS = (0.95, 0.999)
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
# Keeps 1 / SD finite where a pre-activation's variance underflows.
VARIANCE_FLOOR = 1e-20


UNKNOWN_COLUMNS = {"sigma": -1, "df": -2}


def row_keys(x: np.ndarray) -> np.ndarray:
    """A 32-bit hash of each row, from which its prediction's random numbers are drawn."""
    words = (x.astype(np.float32, order="C") + np.float32(0)).view(
        np.uint32
    )  # adding 0 makes −0 into 0
    factors = np.random.RandomState(0).randint(2**63, size=x.shape[1], dtype=np.uint64) * 2 + 1
    return (words.astype(np.uint64) @ factors >> np.uint64(32)).astype(np.int64)


@dataclass(frozen=True)
class Problem:
    x: np.ndarray
    y: np.ndarray
    spec: RunSpec
    protocol: str = "standard"
    temperature: float = 1.0
    likelihood: Likelihood | None = None  # by default, the Gaussian

    @property
    def noise_model(self) -> Likelihood:
        return self.likelihood or Gaussian(self.spec.sigma.value)

    @cached_property
    def network(self) -> Network:
        return Network.of(self.spec, self.x.shape[1], self.noise_model.outputs)

    @property
    def infers_sigma(self) -> bool:
        return "sigma" in self.noise_model.unknowns

    @property
    def schedule(self) -> Schedule:
        return Schedule(len(self.y), self.spec.training, ADAM_BETAS)

    def prior_precisions(self) -> np.ndarray:
        """One for each weight, and 0 for a bias that does not exist."""
        variances = self.network.prior_variances()
        return np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)

    def kl_constant(self) -> float:
        """KL(weights) is this plus Σ precision (mean² + SD²) / 2 − log SD − 1 / 2."""
        precisions = self.prior_precisions()
        return -0.5 * float(np.log(precisions[precisions > 0]).sum())

    def kl_weights(self) -> np.ndarray:
        """(w_b, u_b) for each batch of an epoch."""
        return self.temperature * self._shares()

    def _shares(self) -> np.ndarray:
        batches, size = self.schedule.batches, self.schedule.batch_size
        batch = np.arange(batches)
        if self.protocol == "standard":
            share = np.minimum(size, len(self.y) - batch * size) / len(self.y)
            return np.column_stack([share, share])
        halving = 0.5 ** (batch + 1) / (1 - 0.5**batches)
        if self.protocol == "blundell":
            return np.column_stack([halving, halving])
        return np.column_stack([2 * halving, np.ones(batches)])

    def initial_state(self) -> Arrays:
        random = np.random.default_rng(self.spec.seed)
        means = [
            np.median(random.standard_normal((INITIAL_DRAWS, rows * columns), np.float32), axis=0)
            for rows, columns in self.network.shapes
        ]
        # An inferred σ starts at log 2, the median of its Gamma(1, 1) prior.
        sigma = self.spec.sigma.value or math.log(2)
        prior_sd = np.sqrt(self.network.prior_variances())
        unknowns = [_FIRST_LOG_DF] * isinstance(self.likelihood, Student) + [math.log(sigma)]
        mean = np.append(np.concatenate(means) * prior_sd, unknowns)
        exists = np.append(prior_sd > 0, [True] * len(unknowns))
        log_sd = np.where(exists, math.log(INITIAL_SD), ABSENT_LOG_SD)
        return adam_state(np.stack([mean, log_sd]))
