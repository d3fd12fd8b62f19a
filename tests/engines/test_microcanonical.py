"""The steps of `mclmc` on both engines, against BlackJAX."""

import math
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from bnnbench.core.context import Context
from bnnbench.engines.compiled.posterior import microcanonical as compiled
from bnnbench.engines.compiled.posterior.engine import NativePotential
from bnnbench.engines.posterior import microcanonical
from bnnbench.engines.posterior.microcanonical import REFRESHMENTS, Chains
from bnnbench.engines.posterior.torch_engine import TorchPotential
from bnnbench.models.likelihoods import Categorical
from bnnbench.models.posterior import Posterior
from tests.engines.cases import classifier_spec, rows_for
from tests.engines.posteriors import make_posterior, positions_for
from tests.helpers import on_gpu
from tests.models.likelihoods import EVERY_LIKELIHOOD
from tests.models.modules import own

each_engine = pytest.mark.parametrize(
    ("kind", "advance", "device"),
    [
        (NativePotential, compiled.advance, "cpu"),
        (TorchPotential, microcanonical.advance, "cpu"),
        on_gpu(TorchPotential, microcanonical.advance),
    ],
)


def chains_for(potential, step_sizes=(0.05, 0.1)):
    positions = potential.array(positions_for(potential.posterior))
    velocities = np.random.default_rng(2).normal(size=positions.shape)
    velocities = potential.array(velocities / np.linalg.norm(velocities, axis=1, keepdims=True))
    tuned = map(potential.array, np.array([step_sizes, [0.5, 3.0]]))
    return Chains(positions, velocities, *potential.with_gradients(positions), *tuned)


def on_host(potential, chains):
    return Chains(*map(potential.numpy, chains))


def normals_of(potential, step, chain):
    seed, dimensions = potential.posterior.spec.seed, potential.posterior.dimensions
    if isinstance(potential, TorchPotential):
        draw = potential.normals(seed, REFRESHMENTS, step)
        return np.array([potential.numpy(draw(np.empty((2, dimensions))))[chain] for _ in range(2)])
    normals = np.zeros((2, 128), np.float32)
    for half in range(2):
        compiled.refreshment(normals[half], seed, chain, step, half)
    return normals[:, :dimensions]


@pytest.fixture(scope="module")
def by_blackjax():
    """Return a posterior, BlackJAX's state at a position, and its step given our normals."""
    blackjax, jax = pytest.importorskip("blackjax"), pytest.importorskip("jax")
    posterior = make_posterior("6-4", activation="tanh")
    jnp, integrators = jax.numpy, blackjax.mcmc.integrators

    def log_density(position):
        h, weights, sigma = posterior.x, position[:-1] * posterior.prior_sds, jnp.exp(position[-1])
        ends = pairwise(np.cumsum([0, *(n * m for n, m in posterior.network.shapes)]))
        for (start, end), shape in zip(ends, posterior.network.shapes, strict=True):
            layer = weights[start:end].reshape(shape)
            h = (jnp.tanh(h) if start else h) @ layer[:-1] + layer[-1]
        fit = jax.scipy.stats.norm.logpdf(posterior.y, h[:, 0], sigma).sum() / posterior.temperature
        return fit - position[:-1] @ position[:-1] / 2 - sigma + position[-1]

    @jax.jit
    def start(position, velocity):
        found = jax.value_and_grad(log_density)(position)
        return integrators.IntegratorState(position, velocity, *found)

    @jax.jit
    def step(state, normals, length, size):
        with mock.patch.object(integrators, "normal", side_effect=list(normals)):
            return blackjax.mclmc(log_density, length, size).step(jax.random.key(0), state)

    with jax.enable_x64():
        yield posterior, start, step


@each_engine
def test_each_step_is_blackjaxs_given_the_same_random_numbers(kind, advance, device, by_blackjax):
    posterior, start, theirs = by_blackjax
    chains = chains_for(potential := kind(posterior, Context(device), True))
    first = on_host(potential, chains)
    states = [start(first.positions[i], first.velocities[i]) for i in range(2)]
    for step in range(25):
        errors = advance(potential, chains, range(step, step + 1), math.inf)
        ours = on_host(potential, chains)
        for chain in range(2):
            normals = normals_of(potential, step, chain).astype(float)
            tuned = ours.lengths[chain], ours.step_sizes[chain]
            states[chain], info = theirs(states[chain], normals, *tuned)
            assert_allclose(ours.positions[chain], states[chain].position, atol=2e-5)
            assert_allclose(ours.velocities[chain], states[chain].momentum, atol=2e-5)
            assert float(errors[chain, 0]) == pytest.approx(float(info.energy_change), abs=5e-4)


def test_the_compiled_steps_are_the_general_ones():
    potential = NativePotential(make_posterior("6-4", activation="tanh"), Context(), True)
    fast, general = chains_for(potential), chains_for(potential)
    errors = compiled.advance(potential, fast, range(5), math.inf)
    for step in range(5):
        normals = np.stack([normals_of(potential, step, chain) for chain in range(2)], axis=1)
        found = microcanonical.step(potential, general, normals, math.inf)
        assert_allclose(found, errors[:, step], atol=1e-4)
    assert_allclose(fast.positions, general.positions, atol=1e-6)


@each_engine
def test_steps_do_not_depend_on_how_they_are_cut(kind, advance, device):
    potential, *others = (kind(make_posterior(), Context(device), True) for _ in range(3))
    whole, cut = chains_for(potential), chains_for(potential)
    expected = advance(potential, whole, range(7), 1000)
    parts = [advance(others[0], cut, range(3), 1000), advance(others[1], cut, range(3, 7), 1000)]
    assert_equal(np.hstack([*map(potential.numpy, parts)]), potential.numpy(expected))
    assert_equal(on_host(potential, cut), on_host(potential, whole))


@each_engine
@pytest.mark.parametrize("likelihood", [each for each in EVERY_LIKELIHOOD if each.kernel], ids=str)
@pytest.mark.parametrize("size", [30.0, 1e30])
def test_a_step_that_diverges_is_undone_and_spares_the_others(
    kind, advance, device, likelihood, size
):
    potential = kind(make_posterior(likelihood=likelihood), Context(device), True)
    chains = chains_for(potential, (size, 0.01))
    chains.lengths[0] = size
    before = on_host(potential, chains)
    errors, after = advance(potential, chains, range(1), limit=10), on_host(potential, chains)
    assert errors[0, 0] == math.inf and abs(errors[1, 0]) < 10
    for name in ("positions", "potentials", "gradients"):
        assert_equal(getattr(after, name)[0], getattr(before, name)[0])
        assert (getattr(after, name)[1] != getattr(before, name)[1]).any()
    assert_equal(after.velocities[0], -before.velocities[0])


@pytest.mark.parametrize(
    "posterior",
    [
        *(make_posterior(likelihood=each) for each in EVERY_LIKELIHOOD),
        make_posterior(own("residual")),
        Posterior(*rows_for(spec := classifier_spec("1x5"), 9), spec, Categorical(8)),
    ],
)
def test_a_step_stays_on_its_device_and_reads_no_number(posterior):
    """The `meta` device holds no numbers, and refuses tensors from any other."""
    chains = chains_for(potential := TorchPotential(posterior, Context("meta"), True))
    errors = microcanonical.step(potential, chains, (chains.velocities,) * 2, 1e3)
    assert errors.shape == (2,) and all(t.is_meta for t in (*chains, errors))
