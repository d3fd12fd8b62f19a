"""The built-in stack, and the candidates that size themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bnnbench
from bnnbench.core.specs import Size
from bnnbench.core.splits import Split
from bnnbench.fitting.combining import crps_weights, stacking_weights
from bnnbench.methods.registry import runner_for
from bnnbench.report.page.contents import findings
from tests.helpers import linear_data, make_spec
from tests.methods.contract import fit, predict
from tests.stages import build_study, make_plan

ALONE = {"architectures": None, "sigmas": None}


@pytest.mark.slow
def test_it_needs_no_settings_and_comes_near_the_truth(tmp_path):
    plan = make_plan(
        tmp_path, grid=ALONE | {"methods": "auto"}, datasets={"small": {"n_test": 500}}
    )
    results = build_study(plan)
    (model,) = results.models
    best = -stats.norm(0, 0.5).entropy()
    assert best - 0.3 < model.mean("mixture_log_likelihood") < best + 0.1
    assert 0.85 < model.mean("mixture_coverage_90") < 0.96
    assert "test log-likelihood" in findings(results)[0]
    assert model.choices[1].size == 4 and model.choices[1].sum() == pytest.approx(1)
    found = bnnbench.load(plan.folder.run(model.runs[0])).distribution(np.full((1, 4), 2.0))
    assert found.mean[0] == pytest.approx(8 * np.sin(1), abs=1)


def test_a_users_method_of_that_name_comes_first(tmp_path):
    methods = {"auto": {"use": "gp-ard"}}
    plan = make_plan(tmp_path, methods=methods, grid={"methods": "auto", "architectures": None})
    assert [run.spec.method for run in plan.runs.values()] == ["gp-ard"]


@pytest.mark.parametrize("likelihood", ["student-t", "mixture"])
def test_a_network_is_blind_to_the_units_of_inputs_and_target(likelihood):
    spec = make_spec("linear", method="auto-network", likelihood=likelihood, effort=0.005)
    x, y = linear_data(rows=50)
    one = predict(fit(spec, Split(x, y)), x, y)
    x, y = 1024 * x, 64 * y  # powers of two, so that both fits round alike
    other = predict(fit(spec, Split(x, y)), x, y)
    for name in ("mean", "epistemic_sd", "noise_sd"):
        assert_allclose(other[name], 64 * one[name], rtol=1e-5)
    assert_allclose(other["log_density"], one["log_density"] - np.log(64), atol=1e-5)


@pytest.mark.parametrize("method", ["auto-network", "auto-guided", "auto-gp"])
def test_the_work_grows_no_faster_than_the_rows_of_a_large_table(method):
    spec, counts = make_spec("linear", method=method), np.array([12_000, 50_000, 150_000, 500_000])
    costs = [runner_for(spec).cost(spec, Size(n, n, 9)) for n in counts.tolist()]
    assert (np.diff([cost.flops for cost in costs] / counts) <= 0).all()


def test_pseudo_rows_are_a_dirichlet_prior_on_the_weights():
    y = np.random.default_rng(0).normal(size=50)
    logs = stats.norm.logpdf(y, [[0], [9]])

    def loss(w):
        return -np.log([w, 1 - w] @ np.exp(logs)).sum() - stats.beta.logpdf(w, 1.25, 1.25)

    best = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-9}).x
    assert_allclose(stacking_weights(logs, 0.25), [best, 1 - best], rtol=1e-3)
    assert_allclose(stacking_weights(logs), [1, 0], atol=1e-6)


def test_the_hedging_weights_have_the_least_crps():
    random, z = np.random.default_rng(0), stats.norm.ppf((np.arange(100) + 0.5) / 100)
    means, sds = np.array([[0.0], [2.0]]) + np.zeros(300), np.array([[0.5], [1.0]])
    y = random.normal(1, 1.5, 300)

    def crps(w):
        return bnnbench.Mixture(means, sds, [w, 1 - w]).crps(y).mean()

    found = crps_weights(means[:, None] + (sds * z)[..., None], y)
    assert found[0] == pytest.approx(optimize.minimize_scalar(crps, bounds=(0, 1)).x, abs=0.01)


def test_the_plain_process_can_be_sure_of_a_mass_at_zero():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    model = bnnbench.Regressor("auto-gp").fit(x[:, None], np.maximum(x + 0.3 * noise, 0))
    found = model.predict_distribution([[-1.5], [0], [1.5]]).mass(0)
    assert found[0] > 0.98 and found[1] == pytest.approx(0.5, abs=0.15) and found[2] < 0.02
