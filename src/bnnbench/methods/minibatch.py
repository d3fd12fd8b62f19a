"""What `laplace`, `sghmc`, `swag` and `ivon` share: their settings, start and costs."""

import math
from dataclasses import dataclass

import numpy as np

from bnnbench.core.specs import RunSpec, Size
from bnnbench.engines.choice import choose
from bnnbench.engines.posterior.walk import Walk
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import EAGER_SLOWDOWN, Cost
from bnnbench.methods.posterior import Approximation
from bnnbench.models.networks import Array
from bnnbench.models.posterior import Posterior

MOST_STEPS = 10**8
_FIRST_SIGMA, LEAST_SIGMA = 0.3, 1e-4  # in SDs of the target
_SECONDS_A_STEP = {True: 3e-4, False: 3e-3}  # beside its arithmetic, by whether it is compiled
_DRAWS = 13  # their stream of the seed's random numbers


def standard_draws(seed: int, count: int, size: int) -> np.ndarray:
    """Return (count, size) standard normals, with a sample mean of exactly 0 and variance of 1.

    Where the draws outnumber the coordinates, these are exactly uncorrelated too. That takes much
    of the sampling error out of a predicted mean and SD.
    """
    z = np.random.default_rng([seed, _DRAWS]).standard_normal((count, size), np.float32)
    z -= z.mean(axis=0)
    if count > size:
        left, _, right = np.linalg.svd(z, full_matrices=False)
        z = left @ right
    if count > 1:
        z /= z.std(axis=0, ddof=1)
    return z


def first_positions(posterior: Posterior, chains: int = 1) -> np.ndarray:
    """Return random weights of the usual size, with a first guess at any σ."""
    positions = posterior.start(chains)
    positions[:, len(posterior.prior_sds) :] = math.log(_FIRST_SIGMA * (posterior.y.std() or 1))
    return positions


def guessed_curvatures(walk: Walk, positions: Array, of_a_row: float = 1.0) -> Array:
    """Guess the likelihood's part of U's curvatures, from a row's by any weight at σ = 1."""
    posterior = walk.posterior
    found = posterior.unpack(walk.potential.numpy(positions))
    sigma = found["sigma"][:, None] if "sigma" in found else posterior.spec.sigma.value or 1
    curvatures = np.full(positions.shape, 2.0)  # a row's, by log σ
    curvatures[:, walk.weights] = of_a_row * (posterior.prior_sds / sigma) ** 2
    return walk.potential.array(len(posterior.y) / posterior.temperature * curvatures)


@dataclass
class Minibatch(Approximation):
    """A method on batches. It takes the target's own likelihood, whose only unknown can be σ."""

    temperature: float = setting(1.0, gt=0, le=1e6)
    learning_rate: float = setting(0.01, gt=0, le=10)  # Adam's
    batch_size: int = setting(128, ge=1, le=10**6)

    def _walk(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> Walk:
        return Walk(self._potential(x, y, context, is_precise=False), min(self.batch_size, len(y)))

    def _cost(self, spec: RunSpec, size: Size, steps: int, chains: int = 1) -> Cost:
        network, batch = self.network_for(spec, size.inputs).for_estimates, self.batch_size
        batch = chains * min(batch, size.train_rows)
        parameters, activations = chains * network.weight_count, batch * network.unit_count
        products = batch * network.multiplication_count
        return Cost(
            seconds=steps * _SECONDS_A_STEP[choose(self.engines, spec, "cpu").is_compiled],
            bytes=200 * parameters
            + 64 * activations
            + 20 * spec.evaluation.draws * network.weight_count,
            flops=steps * (6 * products + 200 * parameters),
            parameters=parameters,
            step_activations=activations,
            step_multiplications=products // EAGER_SLOWDOWN,
        )
