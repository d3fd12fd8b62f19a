import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from bnnbench.core.specs import Evaluation
from bnnbench.core.splits import Split
from bnnbench.methods import ivon
from tests.helpers import exact_linear_posterior, linear_data, make_spec
from tests.methods.contract import fit
from tests.methods.exact import against_exact, peer


def spec_of(sigma, **params):
    return make_spec("linear", sigma, method="ivon", evaluation=Evaluation(), **params)


@pytest.mark.parametrize(("rows", "sigma"), [(150, 0.5), (3000, 0.02)])
def test_its_sd_is_within_a_fifth_of_the_exact_one_for_independent_inputs(rows, sigma):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 3))
    train = Split(x, x @ [1, -2, 0.5] + sigma * random.normal(size=rows))
    errors, ratios = against_exact(fit(spec_of(sigma), train), train, sigma)
    assert np.abs(errors).max() < 0.3
    assert_allclose(ratios, 1, atol=0.2)


@pytest.mark.parametrize("temperature", [0.1, 30.0])
def test_with_correlated_inputs_it_finds_the_best_diagonal_gaussian(temperature):
    train = linear_data(rows=12)
    mean, precision = exact_linear_posterior(train, 0.5 * temperature**0.5)
    state = fit(spec_of(0.5, temperature=temperature), train).state()
    assert_allclose(state["sds"], precision.diagonal() ** -0.5, rtol=0.08)
    assert_allclose((state["means"] - mean) / state["sds"], 0, atol=0.15)


def test_an_inferred_sigma_has_the_spread_that_its_rows_allow():
    summary = fit(spec_of(None), linear_data(rows=400)).summary()
    assert summary["sigma"] == pytest.approx(0.5, rel=0.08)
    assert summary["sigma_sd"] == pytest.approx(summary["sigma"] / 800**0.5, rel=0.15)


def test_steps_are_those_of_the_authors_optimiser(monkeypatch):
    """They clip a step in the weights' units, and we in SDs, so neither does here."""
    monkeypatch.setattr(ivon, "LONGEST_STEP", np.inf)
    rows, first, size, beta_2 = 20, 0.7, 0.1, 0.9
    weights = torch.tensor([1.0, -2, 0.5], dtype=torch.float64, requires_grad=True)
    theirs = peer("ivon").IVON(
        [weights], size, rows, first, beta2=beta_2, weight_decay=1 / rows, rescale_lr=False
    )
    means = weights.detach().numpy().copy()
    ours = {"positions": means, "momenta": 0 * means, "precisions": np.full(3, rows * first + 1)}
    for step in range(30):
        with theirs.sampled_params(train=True):
            theirs.zero_grad()
            weights.cosh().sum().backward()
            drawn = weights.detach().numpy().copy()
        theirs.step()
        scaled_noise = (drawn - ours["positions"]) * ours["precisions"]
        ivon.newton_step(ours, rows * np.sinh(drawn), scaled_noise, step, size, beta_2)
        assert_allclose(ours["positions"], weights.detach(), atol=1e-5)
        assert_allclose(ours["precisions"], rows * theirs.param_groups[0]["hess"] + 1, 1e-5)
