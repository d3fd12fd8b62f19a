"""Every engine's potential under every likelihood, against autograd in double precision.

A likelihood is tested here as soon as it is in `LIKELIHOODS`. Its density is checked in
tests/models/test_likelihoods.py.
"""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal

from bnnbench.core.context import Context
from bnnbench.core.specs import LayerPrior, Prior, SigmaPrior
from bnnbench.engines.choice import choose
from bnnbench.engines.compiled.posterior.engine import NativePotential
from bnnbench.engines.posterior import ENGINES, torch_engine
from bnnbench.engines.posterior.torch_engine import TorchPotential
from bnnbench.models.evaluation import evaluator
from bnnbench.models.likelihoods import Categorical, Gaussian, Heteroscedastic
from bnnbench.models.likelihoods.mixture import Hurdle
from bnnbench.models.likelihoods.negative_binomial import NegativeBinomial
from bnnbench.models.posterior import Posterior
from tests.engines.cases import CLASSIFIER_PRIOR, PRIOR, classifier_spec, rows_for
from tests.engines.posteriors import make_posterior, positions_for
from tests.helpers import make_spec
from tests.methods.contract import heavy_imports
from tests.models.likelihoods import EVERY_LIKELIHOOD
from tests.models.modules import TORCH_ACTIVATIONS, own

ON_CPU = [("native", True, "cpu"), ("torch", True, "cpu"), ("torch", False, "cpu")]
ON_GPU = [pytest.param(("torch", each, "cuda"), marks=pytest.mark.gpu) for each in (True, False)]


@pytest.fixture(params=ON_CPU + ON_GPU, ids=str)
def potential_of(request):
    name, is_precise, device = request.param
    (engine,) = (engine for engine in ENGINES if engine.name == name)

    def make(posterior):
        if engine.is_compiled and not posterior.likelihood.kernel:
            pytest.skip("this likelihood has no kernel")
        return engine.load("potential")(posterior, Context(device), is_precise)

    return make


def by_autograd(posterior, position, rows):
    """Return U and its gradient as the docs state them."""
    position, count = torch.tensor(position, requires_grad=True), len(posterior.prior_sds)
    z, h, y = position[:count], torch.tensor(posterior.x[rows]), torch.tensor(posterior.y[rows])
    for index, layer in enumerate(posterior.network.split(z * torch.tensor(posterior.prior_sds))):
        h = TORCH_ACTIVATIONS[posterior.spec.activation](h) if index else h.double()
        h = h @ layer[:-1] + layer[-1]
    value, unknowns = posterior.weight_prior.at(z), {}
    for (name, unknown), t in zip(
        posterior.likelihood.unknowns.items(), position[count:], strict=True
    ):
        prior = (name == "sigma" and posterior.network.prior.sigma) or unknown
        value = value - torch.distributions.Gamma(prior.shape, prior.rate).log_prob(t.exp()) - t
        value = value + prior.shape * math.log(prior.rate) - math.lgamma(prior.shape)
        unknowns[name] = (unknown.least + t.exp()).view(1, 1)
    fit = posterior.likelihood.log_density(h.T[None], y[None], **unknowns).mean()
    value = value - fit * len(posterior.y) / posterior.temperature
    return value.item(), torch.autograd.grad(value, position)[0].numpy()


def assert_matches_autograd(potential, rows=None, positions=None):
    posterior = potential.posterior
    positions = positions_for(posterior) if positions is None else positions
    found = potential.with_gradients(
        potential.array(positions), None if rows is None else potential.array(rows)
    )
    values, gradients = map(potential.numpy, found)
    for position, value, gradient in zip(positions, values, gradients, strict=True):
        expected, slope = by_autograd(posterior, position, slice(None) if rows is None else rows)
        assert value == pytest.approx(expected, rel=2e-5)
        assert_allclose(gradient, slope, rtol=1e-3, atol=1e-5 * np.abs(slope).max())
    if rows is None:
        assert_equal(potential.numpy(potential.values(potential.array(positions))), values)


@pytest.mark.parametrize("likelihood", EVERY_LIKELIHOOD, ids=str)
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
def test_every_likelihood_on_ragged_sizes(potential_of, likelihood, architecture, rows, inputs):
    potential = potential_of(make_posterior(architecture, likelihood, rows, inputs))
    assert_matches_autograd(potential)
    assert_matches_autograd(potential, np.array([4, 4, 9, 0, 17]) % rows)


@pytest.mark.parametrize("activation", TORCH_ACTIVATIONS)
@pytest.mark.parametrize("architecture", ["1x2", "3x5", "40-9-17", "5-70-3"])
def test_each_activation_on_batches_of_changing_size(potential_of, architecture, activation):
    prior = Prior(LayerPrior(3, 2, True), LayerPrior(2, 0, True), LayerPrior(0.5, 0.1))
    potential = potential_of(make_posterior(architecture, activation=activation, prior=prior))
    for rows in (np.arange(70) % 31, np.array([4, 4, 52]), None):
        assert_matches_autograd(potential, rows)


@pytest.mark.parametrize("family", ["laplace", "student-t", "hierarchical"])
@pytest.mark.parametrize("architecture", ["linear", "20-7"])
def test_each_prior(potential_of, family, architecture):
    """The rows are few, so that the prior counts."""
    prior = replace(PRIOR, family=family, sigma=SigmaPrior(3, 2))
    assert_matches_autograd(potential_of(make_posterior(architecture, rows=2, prior=prior)))


@pytest.mark.parametrize(("architecture", "classes"), [("linear", 2), ("20-7", 3), ("1x9", 37)])
def test_a_softmax_over_few_or_many_classes_and_large_logits(potential_of, architecture, classes):
    posterior = make_posterior(architecture, Categorical(classes))
    potential = potential_of(replace(posterior, y=np.arange(53) % classes))
    assert_matches_autograd(potential)
    assert_matches_autograd(potential, np.array([4, 4, 52]), 9 * positions_for(posterior))


@pytest.mark.parametrize("raw", [-100, -12, -3.4, 30])
def test_a_predicted_variance_is_accurate_at_its_extremes(potential_of, raw):
    posterior = make_posterior("linear", Heteroscedastic(), prior=None)
    positions = 0.1 * positions_for(posterior)
    positions[:, -1] = raw
    assert_matches_autograd(potential_of(posterior), positions=positions)


def test_counts_that_are_large_and_rows_far_beyond_a_mass(potential_of):
    counts = make_posterior("20-7", NegativeBinomial(log_average=5.0))
    assert counts.y.max() > 100
    assert_matches_autograd(potential_of(counts))
    masses = make_posterior("linear", Hurdle(0.01, low=-8.0))
    positions = 0.1 * positions_for(masses)
    positions[:, -2] = -60  # so that only the Gaussian's far tail explains the rows at the bound
    assert_matches_autograd(potential_of(replace(masses, y=masses.y - 9)), positions=positions)


def test_the_rows_of_a_large_network_take_turns(monkeypatch):
    monkeypatch.setattr(torch_engine, "_CPU_ACTIVATIONS", 1)
    spec = classifier_spec("1x5", prior=CLASSIFIER_PRIOR)
    images = Posterior(*rows_for(spec, 40), spec, Categorical(8), temperature=2)
    for posterior in (images, make_posterior()):
        assert_matches_autograd(TorchPotential(posterior, Context(), True))


@pytest.mark.parametrize("log_sigma", [-1e4, 1e4, np.nan])
def test_overflow_is_an_infinite_potential(potential_of, log_sigma):
    potential = potential_of(make_posterior("linear"))
    assert potential.values(potential.array(np.array([[0, 0, 0, 0, log_sigma]]))) == np.inf


@pytest.mark.parametrize("activation", TORCH_ACTIVATIONS)
def test_the_compiled_forward_pass_is_the_one_that_predicts(activation):
    """The errors vanish from U only if the outputs are the targets."""
    posterior = make_posterior("5-70-3", Gaussian(1e-3), activation=activation)
    z = posterior.start(1, from_prior=True)
    f = evaluator(posterior.network, posterior.unpack(z)["weights"], Context())(posterior.x)
    values = NativePotential(replace(posterior, y=f[0, :, 0]), Context(), True).values(z)
    peak = -len(posterior.y) * math.log(1e-3 * math.sqrt(2 * math.pi))
    assert posterior.log_likelihoods(z, values) == pytest.approx(peak, rel=1e-6)


@pytest.mark.parametrize("sigma", [0.7, None])
def test_a_users_perceptron_has_the_built_in_ones_potential(sigma):
    ours = make_posterior("6-4", Gaussian(sigma), activation="tanh")
    theirs = TorchPotential(make_posterior(own("perceptron"), Gaussian(sigma)), Context(), True)
    positions = positions_for(ours)
    for position, *found in zip(
        positions, *theirs.with_gradients(theirs.array(positions)), strict=True
    ):
        value, gradient = by_autograd(ours, position, slice(None))
        assert found[0] == pytest.approx(value, rel=1e-6)
        assert_allclose(found[1], gradient, atol=1e-6 * np.abs(gradient).max())


def test_the_compiled_engine_takes_a_perceptron_of_a_table_on_the_cpu():
    assert choose(ENGINES, make_spec("70-5", activation="gelu"), "cpu").name == "native"
    assert choose(ENGINES, make_spec("70-5"), "cuda").name == "torch"
    for spec in (make_spec(own("residual")), classifier_spec("1x5")):
        assert choose(ENGINES, spec, "cpu").name == "torch"


@pytest.mark.parametrize(("index", "needed"), [(0, "numba"), (1, "torch")])
@pytest.mark.slow
def test_an_engine_loads_only_what_it_computes_with(index, needed):
    code = f"""
from bnnbench.methods.mclmc import Microcanonical
engine = Microcanonical.engines[{index}]
for role in engine.parts:
    engine.load(role)
"""
    assert heavy_imports(code) == {needed}
