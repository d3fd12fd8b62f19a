"""Mean-field VI's estimator, and plain networks, in JAX: whole epochs under `jit` and `scan`.

They are the rivals in benchmarks, and no part of bnnbench.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import Contestant, counting
from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import Architecture
from bnnbench.engines.mean_field.problem import ADAM_BETAS, VARIANCE_FLOOR, MeanFieldProblem
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI


def _affine(h: jax.Array, layer: tuple[jax.Array, jax.Array]) -> jax.Array:
    return h @ layer[0] + layer[1]


def _moments(
    layers: list, x: jax.Array, key: jax.Array, particles: int
) -> tuple[jax.Array, jax.Array]:
    """Return the output's moments. Only the hidden layers before the last are sampled."""
    h, squares = x, x * x
    for index, (mean, variance) in enumerate(layers[:-1]):
        m, s = _affine(h, mean), jnp.sqrt(_affine(squares, variance) + VARIANCE_FLOOR)
        if index < len(layers) - 2:
            if not index and particles > 1:  # they share the first layer's moments
                m, s = jnp.tile(m, (particles, 1)), jnp.tile(s, (particles, 1))
            h = jax.nn.relu(m + s * jax.random.normal(jax.random.fold_in(key, index), m.shape))
            squares = h * h
        else:
            z = m / s
            cdf = 0.5 + 0.5 * jax.lax.erf(z / math.sqrt(2))
            h = m * cdf + s * jnp.exp(-0.5 * z * z - LOG_ROOT_2_PI)
            squares = m * h + s * s * cdf
    mean, variance = layers[-1]
    spread = _affine(squares, variance)
    if len(layers) > 1:
        spread += (squares - h * h) @ mean[0] ** 2
    return _affine(h, mean).reshape(-1, len(x)), spread.reshape(-1, len(x))


def _loss(
    parameters: dict, x: jax.Array, y: jax.Array, kl: jax.Array, key: jax.Array, particles: int
) -> jax.Array:
    variances = jax.tree.map(lambda log_sd: jnp.exp(2 * log_sd), parameters["log_sd"])
    layers = list(zip(parameters["mean"], variances, strict=True))
    mean, variance = _moments(layers, x, key, particles)
    leaves = map(jax.tree.leaves, (parameters["mean"], variances, parameters["log_sd"]))
    weights_kl = sum((0.5 * (v + m * m - 1) - s).sum() for m, v, s in zip(*leaves, strict=True))
    a, log_t = parameters["sigma"]
    t2 = jnp.exp(2 * log_t)
    sigma_kl = jnp.exp(a + 0.5 * t2) - a - log_t - LOG_ROOT_2_PI - 0.5
    misfit = 0.5 * jnp.exp(2 * t2 - 2 * a) * ((y - mean) ** 2 + variance).sum() / len(mean)
    return len(y) * (a + LOG_ROOT_2_PI) + misfit + kl[0] * weights_kl + kl[1] * sigma_kl


def _step(loss_of: Callable, state: tuple, batch: tuple) -> tuple[tuple, jax.Array]:
    (parameters, first, second), (*arguments, (size, epsilon)) = state, batch
    loss, gradient = jax.value_and_grad(loss_of)(parameters, *arguments)
    beta_1, beta_2 = ADAM_BETAS
    first = jax.tree.map(lambda m, g: beta_1 * m + (1 - beta_1) * g, first, gradient)
    second = jax.tree.map(lambda v, g: beta_2 * v + (1 - beta_2) * g * g, second, gradient)
    parameters = jax.tree.map(
        lambda p, m, v: p - size * m / (jnp.sqrt(v) + epsilon), parameters, first, second
    )
    return (parameters, first, second), loss


def _scanning(loss_of: Callable) -> Callable:
    """Compile a map from Adam's state and some batches to the new state and the losses."""
    return jax.jit(partial(jax.lax.scan, partial(_step, loss_of)), donate_argnums=0)


class JaxEngine:
    """It needs an inferred σ, and rows that fill whole batches."""

    def __init__(self, problem: MeanFieldProblem, state: Arrays) -> None:
        shapes = problem.network.shapes

        def layers(flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
            pieces = np.split(flat, np.cumsum([n * m for n, m in shapes]))
            matrices = (p.reshape(shape) for p, shape in zip(pieces, shapes, strict=False))
            return [(matrix[:-1], matrix[-1]) for matrix in matrices]

        def tree(pairs: np.ndarray) -> dict:
            return {"mean": layers(pairs[0]), "log_sd": layers(pairs[1]), "sigma": pairs[:, -1]}

        names = ("parameters", "first_moment", "second_moment")
        self._state = jax.tree.map(jnp.array, tuple(tree(state[name]) for name in names))
        self._problem, self._random = problem, np.random.default_rng(problem.spec.seed)
        self._x, self._y = problem.x.astype(np.float32), problem.y.astype(np.float32)
        self._scan = _scanning(partial(_loss, particles=problem.spec.training.particles))
        self._split = jax.jit(
            lambda seed, count: jax.random.split(jax.random.key(seed), count), static_argnums=1
        )

    def run(self, epochs: range) -> np.ndarray:
        schedule = self._problem.schedule
        # NumPy shuffles many times faster than `jax.random.permutation`, which sorts.
        order = np.concatenate([self._random.permutation(schedule.rows) for _ in epochs])
        rows = order.reshape(-1, schedule.batch_size)
        kl_weights = np.tile(self._problem.kl_weights(), (len(epochs), 1))
        batches = (self._x.take(rows, axis=0), self._y.take(rows), kl_weights)
        keys = self._split(epochs.start, len(rows))
        self._state, losses = self._scan(
            self._state, (*batches, keys, schedule.adam_steps(epochs).reshape(-1, 2))
        )
        return np.asarray(losses).reshape(len(epochs), -1).sum(axis=1)


def _squared_error(layers: list, x: jax.Array, y: jax.Array) -> jax.Array:
    for layer in layers[:-1]:
        x = jax.nn.relu(_affine(x, layer))
    return ((_affine(x, layers[-1])[..., 0] - y) ** 2).sum()


def plain_networks(
    architecture: Architecture, count: int, x: np.ndarray, y: np.ndarray, batch_size: int
) -> Contestant:
    """Adam's steps on so many perceptrons side by side, with batches that are ready beforehand."""
    random, steps = np.random.default_rng(0), 100
    layers = [
        (random.normal(0, n**-0.5, (count, n - 1, m)), np.zeros((count, 1, m)))
        for n, m in architecture.layer_shapes(x.shape[1])
    ]
    rows, zeros = (
        random.integers(len(y), size=(steps, batch_size)),
        jax.tree.map(np.zeros_like, layers),
    )
    batches = jax.tree.map(jnp.array, (x[rows], y[rows], np.tile([1e-3, 1e-8], (steps, 1))))
    state, scan = jax.tree.map(jnp.array, (layers, zeros, zeros)), _scanning(_squared_error)

    def train() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(scan(state, batches))

    return counting(train, steps)
