"""The potentials against PyTorch's distributions, and compiled subtrees against Pyro's."""

from inspect import signature

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from pyro.infer import NUTS

from bnnbench.core.context import Context
from bnnbench.core.specs import LayerPrior, Prior, Sampling
from bnnbench.core.splits import Split
from bnnbench.engines.mcmc.chains import SITE, NutsKernel, run_chain
from bnnbench.engines.mcmc.potential import CompiledPotential, TorchPotential
from bnnbench.engines.microcanonical.problem import Problem
from bnnbench.models.likelihoods import Gaussian
from bnnbench.models.networks import Network
from tests.helpers import linear_data, make_spec
from tests.models.modules import TORCH_ACTIVATIONS, own

SPLIT = linear_data(rows=21)
PRIOR = Prior(LayerPrior(3, 2, True), LayerPrior(2, 0, True), LayerPrior(0.5, 0.1))
each_potential = pytest.mark.parametrize("kind", [CompiledPotential, TorchPotential])


def potential_of(kind, spec, split=SPLIT):
    return kind(Problem(*split, spec, Gaussian(spec.sigma.value)))


def log_joint(spec, position):
    """From PyTorch's distributions, as a density over the position."""
    sds = torch.tensor(Network.of(spec, 3).prior_variances()).sqrt()
    z = position[: int((sds > 0).sum())]
    weights = torch.zeros_like(sds).masked_scatter(sds > 0, z) * sds
    shapes, h = spec.architecture.layer_shapes(3), torch.tensor(SPLIT.x)
    for index, piece in enumerate(weights.split([n * m for n, m in shapes])):
        layer = piece.view(shapes[index])
        h = (TORCH_ACTIVATIONS[spec.activation](h) if index else h) @ layer[:-1] + layer[-1]
    total, sigma = torch.distributions.Normal(0, 1).log_prob(z).sum(), spec.sigma.value
    if sigma is None:
        sigma = position[-1].exp()
        total = total + torch.distributions.Gamma(1, 1).log_prob(sigma) + position[-1]
    return total + torch.distributions.Normal(h[:, 0], sigma).log_prob(torch.tensor(SPLIT.y)).sum()


@pytest.mark.parametrize("sigma", [0.7, None])
@pytest.mark.parametrize("activation", TORCH_ACTIVATIONS)
@pytest.mark.parametrize("architecture", ["linear", "1x2", "3x5", "5-70-3"])
@each_potential
def test_the_potential_and_its_gradient_match_autograd(kind, architecture, activation, sigma):
    spec = make_spec(architecture, sigma, activation=activation, prior=PRIOR)
    potential, random = potential_of(kind, spec), np.random.default_rng(0)
    first, second = random.normal(size=(2, len(potential.start(random))))
    position = torch.tensor(first, requires_grad=True)
    expected = -log_joint(spec, position)
    value = potential.value(first, gradient := np.empty_like(first))
    assert_allclose(gradient, torch.autograd.grad(expected, position)[0], rtol=1e-9)
    difference = expected.item() + log_joint(spec, torch.tensor(second)).item()
    assert value - potential.value(second) == pytest.approx(difference, rel=1e-9)


@pytest.mark.parametrize("log_sigma", [-1e4, 1e4, np.nan])
@each_potential
def test_overflow_is_infinite_energy(kind, log_sigma):
    potential = potential_of(kind, make_spec("linear"))
    assert potential.value(np.array([0, 0, 0, 0, log_sigma])) == np.inf


@pytest.mark.parametrize("activation", TORCH_ACTIVATIONS)
def test_the_compiled_forward_pass_is_the_networks(activation):
    """The likelihood's part of U vanishes only if the outputs are the targets."""
    spec = make_spec("5-70-3", 1e-6, activation=activation, prior=PRIOR)
    potential = potential_of(CompiledPotential, spec)
    z = potential.start(np.random.default_rng(0))
    f = potential.network.evaluator(potential.unpack(z[None])["weights"], Context())(SPLIT.x)[
        0, :, 0
    ]
    assert potential_of(CompiledPotential, spec, Split(SPLIT.x, f)).value(z) == pytest.approx(
        z @ z / 2
    )


@pytest.mark.parametrize("sigma", [0.7, None])
def test_a_users_perceptron_has_the_compiled_potential(sigma):
    compiled = potential_of(
        CompiledPotential, make_spec("6-4", sigma, activation="tanh", prior=PRIOR)
    )
    theirs = potential_of(TorchPotential, make_spec(own("perceptron"), sigma, prior=PRIOR))
    position = compiled.start(np.random.default_rng(0))
    found, expected = np.empty((2, len(position)))
    gap = theirs.value(position, found) - compiled.value(position, expected)
    assert gap == pytest.approx(theirs.value(0 * position) - compiled.value(0 * position), 1e-9)
    assert_allclose(found, expected, rtol=1e-9)


def test_pyros_private_build_tree_is_still_what_nuts_kernel_overrides(monkeypatch):
    """If this fails after an upgrade, port `NutsKernel._build_tree` to Pyro's new internals."""
    ours = NutsKernel._build_tree
    assert list(signature(NUTS._build_tree).parameters) == list(signature(ours).parameters)
    calls = []
    monkeypatch.setattr(NutsKernel, "_build_tree", lambda *a: calls.append(a) or ours(*a))
    potential = potential_of(CompiledPotential, make_spec("linear", 2.0))
    run_chain(NutsKernel(potential, 2), potential, Sampling(1, 0, 1), 0, lambda *_: None)
    assert calls


class PyrosOwn(NutsKernel):
    _build_tree = NUTS._build_tree


def subtree_builder(kind, full_mass):
    """(step size, direction, depth) -> a subtree, always from the same point and momentum."""
    potential, random = (
        potential_of(CompiledPotential, make_spec("linear", 2.0)),
        np.random.default_rng(0),
    )
    kernel = kind(potential, 10)
    kernel._adapter.is_diag_mass = not full_mass
    kernel.initial_params = z = {SITE: torch.tensor(potential.start(random))}
    kernel.setup(0)
    inverse_mass = torch.tensor(np.cov(random.normal(size=(4, 12))))
    adapter = kernel.mass_matrix_adapter
    adapter.inverse_mass_matrix = {(SITE,): inverse_mass if full_mass else inverse_mass.diag()}
    r = {SITE: torch.tensor(random.normal(size=4))}
    _, potential_energy, gradient = kernel._fetch_from_cache()
    energy = potential_energy + kernel._kinetic_energy(adapter.unscale(r))

    def build(size, direction, depth):
        kernel._adapter.step_size = size
        return kernel._build_tree(z, r, gradient, -energy, direction, depth, energy)

    return build


@pytest.mark.parametrize("full_mass", [False, True])
def test_compiled_subtrees_are_those_of_pyro(full_mass):
    compiled, own = (subtree_builder(kind, full_mass) for kind in (NutsKernel, PyrosOwn))
    endings = set()
    for size in (0.01, 0.07, 0.13, 0.3, 5.0):
        for direction, side in enumerate(("left", "right")):
            for depth in (0, 1, 3, 5):
                got, want = (build(size, direction, depth) for build in (compiled, own))
                ending = bool(want.turning), bool(want.diverging)
                endings.add(ending)
                assert (got.diverging, got.num_proposals) == (ending[1], want.num_proposals)
                assert_allclose(got.sum_accept_probs, want.sum_accept_probs, atol=1e-12)
                if want.diverging:
                    continue
                assert got.turning == want.turning
                assert_allclose(got.weight, want.weight, atol=1e-9)
                for name in ("z_{}", "r_{}", "r_{}_unscaled", "z_{}_grads", "r_sum"):
                    field = name.format(side)
                    torch.testing.assert_close(getattr(got, field), getattr(want, field))
    assert endings >= {(False, False), (True, False), (False, True)}


def test_proposals_are_drawn_by_their_weight():
    torch.manual_seed(0)
    build = subtree_builder(NutsKernel, full_mass=False)
    first, both = build(0.5, 1, 0), [build(0.5, 1, 1) for _ in range(2000)]
    share = np.mean([tree.z_proposal_pe == first.z_proposal_pe for tree in both])
    expected = (first.weight - both[0].weight).exp().item()
    assert abs(expected - 0.5) > 0.1
    assert share == pytest.approx(expected, abs=0.03)
