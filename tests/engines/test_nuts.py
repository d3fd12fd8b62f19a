"""The compiled subtrees of NUTS, against Pyro's own."""

from inspect import signature

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from pyro.infer import NUTS

from bnnbench.core.context import Context
from bnnbench.core.specs import Sampling
from bnnbench.engines.compiled.posterior.engine import NativePotential
from bnnbench.engines.posterior.nuts import SITE, NutsKernel, transitions
from bnnbench.models.likelihoods import Gaussian
from bnnbench.models.posterior import Posterior
from tests.helpers import linear_data, make_spec

POSTERIOR = Posterior(*linear_data(rows=21), make_spec("linear", 2.0), Gaussian(2.0))


def test_pyros_private_build_tree_is_still_what_nuts_kernel_overrides(monkeypatch):
    """If this fails after an upgrade, port `NutsKernel._build_tree` to Pyro's new internals."""
    ours = NutsKernel._build_tree
    assert list(signature(NUTS._build_tree).parameters) == list(signature(ours).parameters)
    calls = []
    monkeypatch.setattr(NutsKernel, "_build_tree", lambda *a: calls.append(a) or ours(*a))
    potential = NativePotential(POSTERIOR, Context(), True)
    next(transitions(potential, np.zeros(4), Sampling(1, 0, 1, max_tree_depth=2), 0))
    assert calls


class PyrosOwn(NutsKernel):
    _build_tree, _is_turning = NUTS._build_tree, NUTS._is_turning


def test_a_u_turn_is_what_pyro_takes_for_one():
    kernel = NutsKernel(NativePotential(POSTERIOR, Context(), True), 1)
    draws = torch.tensor(np.random.default_rng(0).normal(size=(200, 3, 4)))
    cases = [[{(SITE,): vector} for vector in three] for three in draws]
    expected = [bool(NUTS._is_turning(kernel, *case)) for case in cases]
    assert [kernel._is_turning(*case) for case in cases] == expected and len(set(expected)) == 2


def subtree_builder(kind, full_mass):
    """Return a function that builds subtrees, always from the same point and momentum."""
    potential, random = NativePotential(POSTERIOR, Context(), True), np.random.default_rng(0)
    kernel = kind(potential, 10)
    kernel._adapter.is_diag_mass = not full_mass
    kernel.initial_params = z = {SITE: torch.tensor(random.standard_normal(4))}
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
