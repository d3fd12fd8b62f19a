"""Both engines of `mclmc`, against autograd in double precision and against BlackJAX."""

import math
from dataclasses import replace
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from torch import distributions

from bnnbench.core.context import Context
from bnnbench.core.specs import SigmaPrior, TableDataset
from bnnbench.engines.choice import choose
from bnnbench.engines.compiled.microcanonical.engine import NativeEngine
from bnnbench.engines.compiled.microcanonical.loops import refreshment
from bnnbench.engines.microcanonical import ENGINES, torch_engine
from bnnbench.engines.microcanonical.problem import Chains, Problem
from bnnbench.engines.microcanonical.torch_engine import TorchEngine
from bnnbench.models.likelihoods import Categorical, Gaussian, Heteroscedastic, Student
from tests.engines.cases import CLASSIFIER_PRIOR, PRIOR, classifier_spec, rows_for
from tests.helpers import linear_data, make_spec, on_gpu
from tests.methods.contract import heavy_imports
from tests.models.modules import TORCH_ACTIVATIONS, own

LIKELIHOODS = [
    Gaussian(None),
    Gaussian(0.4),
    Student(None, 0.2),
    Student(0.4),
    Heteroscedastic(0.01),
]
each_engine = pytest.mark.parametrize(
    ("engine", "device"), [(NativeEngine, "cpu"), (TorchEngine, "cpu"), on_gpu(TorchEngine)]
)


def make_problem(architecture="20-7", likelihood=LIKELIHOODS[0], rows=53, inputs=3, **fields):
    spec = make_spec(architecture, **{"prior": PRIOR, "seed": 5} | fields)
    return Problem(*linear_data(rows, inputs), spec, likelihood, temperature=0.7)


def positions_for(problem):
    return 0.7 * np.random.default_rng(1).normal(size=(2, problem.dimensions))


def by_autograd(problem, position, rows=slice(None)):
    """The model as the docs state it, from PyTorch's own distributions."""
    position, likelihood = torch.tensor(position, requires_grad=True), problem.likelihood
    count, h, y = len(problem.prior_sds), torch.tensor(problem.x[rows]), problem.y[rows]
    z, t = position[:count], position[count:]
    for index, layer in enumerate(problem.network.split(z * torch.tensor(problem.prior_sds))):
        h = TORCH_ACTIVATIONS[problem.spec.activation](h) if index else h.double()
        h = h @ layer[:-1] + layer[-1]
    value, sigma = problem.weight_prior.at(z), likelihood.sigma
    if sigma is None:
        shape, rate = vars(
            (problem.spec.prior and problem.spec.prior.sigma) or SigmaPrior()
        ).values()
        sigma = t[0].exp() + getattr(likelihood, "floor", 0) ** 0.5
        value = value - distributions.Gamma(shape, rate).log_prob(t[0].exp()) - t[0]
        value = value + shape * math.log(rate) - math.lgamma(shape)
    if isinstance(likelihood, Student):
        prior = distributions.Gamma(2, 0.1)
        value = value - prior.log_prob(t[-1].exp()) - t[-1] + 2 * math.log(0.1)
        noise = distributions.StudentT(2 + t[-1].exp(), h[:, 0], sigma)
    elif isinstance(likelihood, Heteroscedastic):
        noise = distributions.Normal(h[:, 0], (h[:, 1].exp().log1p() + likelihood.floor).sqrt())
    elif isinstance(likelihood, Categorical):
        noise = distributions.Categorical(logits=h)
    else:
        noise = distributions.Normal(h[:, 0], sigma)
    value = value - noise.log_prob(torch.tensor(y)).mean() * len(problem.y) / problem.temperature
    return value.item(), torch.autograd.grad(value, position)[0].numpy()


def assert_matches_autograd(problem, dynamics, rows=None, positions=None):
    positions = positions_for(problem) if positions is None else positions
    for position, value, gradient in zip(
        positions, *dynamics.potential(positions, rows), strict=True
    ):
        expected, slope = by_autograd(problem, position, slice(None) if rows is None else rows)
        assert value == pytest.approx(expected, rel=2e-5)
        assert_allclose(gradient, slope, rtol=1e-3, atol=1e-5 * np.abs(slope).max())


@each_engine
@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=str)
@pytest.mark.parametrize(
    ("architecture", "rows", "inputs"),
    [
        ("linear", 1, 1),
        ("linear", 50, 37),
        ("1x1", 7, 2),
        ("2x16", 128, 16),
        ("70-33-129-5", 101, 67),
    ],
)
def test_gradients_on_ragged_sizes(engine, device, likelihood, architecture, rows, inputs):
    problem = make_problem(architecture, likelihood, rows, inputs)
    assert_matches_autograd(problem, engine(problem, Context(device)))


@each_engine
@pytest.mark.parametrize("activation", TORCH_ACTIVATIONS)
def test_gradients_of_each_activation_and_of_minibatches(engine, device, activation):
    problem = make_problem("40-9-17", activation=activation)
    dynamics = engine(problem, Context(device))
    for rows in (np.arange(70) % 31, np.array([4, 4, 52]), None):
        assert_matches_autograd(problem, dynamics, rows)


@each_engine
@pytest.mark.parametrize("family", ["laplace", "student-t", "hierarchical"])
@pytest.mark.parametrize("architecture", ["linear", "20-7"])
def test_gradients_under_each_prior(engine, device, family, architecture):
    prior = replace(PRIOR, family=family, sigma=SigmaPrior(3, 2))
    problem = make_problem(architecture, rows=2, prior=prior)  # few, so that the prior counts
    assert_matches_autograd(problem, engine(problem, Context(device)))


@each_engine
@pytest.mark.parametrize(("architecture", "classes"), [("linear", 2), ("20-7", 3), ("1x9", 37)])
def test_gradients_of_a_tables_classifier(engine, device, architecture, classes):
    table = TableDataset("t.csv", "digest", "y", classes=tuple(map(str, range(classes))))
    spec = replace(make_spec(architecture, prior=PRIOR), dataset=table)
    x, y = linear_data(53, 3)[0], np.arange(53) % classes
    problem = Problem(x, y, spec, Categorical(classes), temperature=0.7)
    dynamics = engine(problem, Context(device))
    assert_matches_autograd(problem, dynamics)
    assert_matches_autograd(problem, dynamics, np.array([4, 4, 52]), 9 * positions_for(problem))


@pytest.mark.parametrize("raw", [-100, -12, -3.4, 30])
def test_a_predicted_variance_is_accurate_at_its_extremes(raw):
    problem = make_problem("linear", Heteroscedastic(), prior=None)
    positions = 0.1 * positions_for(problem)
    positions[:, -1] = raw
    assert_matches_autograd(problem, NativeEngine(problem, Context()), positions=positions)


def test_a_classifiers_gradients_when_its_rows_take_turns(monkeypatch):
    monkeypatch.setattr(torch_engine, "_CPU_ACTIVATIONS", 1)
    spec = classifier_spec("1x5", prior=CLASSIFIER_PRIOR)
    problem = Problem(*rows_for(spec, 40), spec, Categorical(8), temperature=2)
    assert_matches_autograd(problem, TorchEngine(problem, Context()))


def chains_for(problem, dynamics, step_sizes=(0.05, 0.1)):
    positions = positions_for(problem)
    velocities = np.random.default_rng(2).normal(size=positions.shape)
    velocities /= np.linalg.norm(velocities, axis=1, keepdims=True)
    tuned = np.array(step_sizes), np.array([0.5, 3.0])
    return Chains(positions, velocities, *dynamics.potential(positions), *tuned)


def normals_of(problem, dynamics, step, chain):
    if isinstance(dynamics, TorchEngine):
        return dynamics.noise(step, 2)[:, chain].cpu().numpy()
    normals = np.zeros((2, 128), np.float32)
    for half in range(2):
        refreshment(normals[half], problem.spec.seed, chain, step, half)
    return normals[:, : problem.dimensions]


@pytest.fixture(scope="module")
def by_blackjax():
    """A problem; BlackJAX's state at a position; and its step, with normal numbers of ours."""
    blackjax, jax = pytest.importorskip("blackjax"), pytest.importorskip("jax")
    problem = make_problem("6-4", activation="tanh")
    jnp, integrators = jax.numpy, blackjax.mcmc.integrators

    def log_density(position):
        h, weights, sigma = problem.x, position[:-1] * problem.prior_sds, jnp.exp(position[-1])
        ends = pairwise(np.cumsum([0, *(n * m for n, m in problem.network.shapes)]))
        for (start, end), shape in zip(ends, problem.network.shapes, strict=True):
            layer = weights[start:end].reshape(shape)
            h = (jnp.tanh(h) if start else h) @ layer[:-1] + layer[-1]
        fit = jax.scipy.stats.norm.logpdf(problem.y, h[:, 0], sigma).sum() / problem.temperature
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
        yield problem, start, step


@each_engine
def test_each_step_is_blackjaxs_given_the_same_random_numbers(engine, device, by_blackjax):
    problem, start, theirs = by_blackjax
    dynamics = engine(problem, Context(device))
    chains = chains_for(problem, dynamics)
    states = [start(chains.positions[i].copy(), chains.velocities[i].copy()) for i in range(2)]
    for step in range(25):
        errors = dynamics.advance(chains, range(step, step + 1), math.inf)
        for chain in range(2):
            normals = normals_of(problem, dynamics, step, chain).astype(float)
            tuned = chains.lengths[chain], chains.step_sizes[chain]
            states[chain], info = theirs(states[chain], normals, *tuned)
            assert_allclose(chains.positions[chain], states[chain].position, atol=2e-5)
            assert_allclose(chains.velocities[chain], states[chain].momentum, atol=2e-5)
            assert errors[chain, 0] == pytest.approx(float(info.energy_change), abs=5e-4)


@each_engine
def test_steps_do_not_depend_on_how_they_are_cut(engine, device):
    problem = make_problem()
    dynamics = engine(problem, Context(device))
    whole, cut = chains_for(problem, dynamics), chains_for(problem, dynamics)
    expected = dynamics.advance(whole, range(7), 1000)
    parts = [
        engine(problem, Context(device)).advance(cut, r, 1000) for r in (range(3), range(3, 7))
    ]
    assert_equal(np.hstack(parts), expected)
    assert_equal(cut, whole)


@each_engine
@pytest.mark.parametrize("likelihood", LIKELIHOODS[::2], ids=str)
@pytest.mark.parametrize("size", [30.0, 1e30])
def test_a_step_that_diverges_is_undone_and_spares_the_others(engine, device, likelihood, size):
    problem = make_problem(likelihood=likelihood)
    dynamics = engine(problem, Context(device))
    chains, before = (chains_for(problem, dynamics, (size, 0.01)) for _ in range(2))
    chains.lengths[0] = size
    errors = dynamics.advance(chains, range(1), limit=10)
    assert errors[0, 0] == math.inf and abs(errors[1, 0]) < 10
    for name in ("positions", "potentials", "gradients"):
        assert_equal(getattr(chains, name)[0], getattr(before, name)[0])
        assert (getattr(chains, name)[1] != getattr(before, name)[1]).any()
    assert_equal(chains.velocities[0], -before.velocities[0])


@pytest.mark.parametrize(
    "problem",
    [
        *(make_problem(likelihood=each) for each in LIKELIHOODS),
        make_problem(own("residual")),
        Problem(*rows_for(spec := classifier_spec("1x5"), 9), spec, Categorical(8)),
    ],
)
def test_a_step_stays_on_its_device_and_reads_no_number(problem):
    """The `meta` device holds no numbers, and refuses tensors from any other."""
    dynamics, vectors = TorchEngine(problem, Context("meta")), np.zeros((2, problem.dimensions))
    *moving, sizes, lengths = map(
        dynamics.tensor, (vectors, vectors, np.ones(2), vectors, *[np.ones(2)] * 2)
    )
    after, errors = dynamics.step(
        moving, sizes, lengths, dynamics.tensor(np.stack([vectors] * 2)), 1e3
    )
    assert [t.shape for t in after] == [t.shape for t in moving] and errors.shape == (2,)
    assert all(t.is_meta for t in (*after, errors))


def test_the_compiled_engine_takes_regression_with_a_perceptron_on_the_cpu():
    assert choose(ENGINES, make_spec("70-5", activation="gelu"), "cpu").name == "native"
    assert choose(ENGINES, make_spec("70-5"), "cuda").name == "torch"
    for spec in (make_spec(own("residual")), classifier_spec("1x5")):
        assert choose(ENGINES, spec, "cpu").name == "torch"


@pytest.mark.parametrize(("index", "needed"), [(0, "numba"), (1, "torch")])
def test_an_engine_loads_only_what_it_computes_with(index, needed):
    code = f"import bnnbench.methods.mclmc as m\nm.ENGINES[{index}].load('dynamics')"
    assert heavy_imports(code) == {needed}
