"""Joint draws, against the exact posterior of a linear model, and the dyadic score."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

import bnnbench
from bnnbench.cli.check import clauses, spec_to_check
from bnnbench.core.errors import UserCodeError
from bnnbench.core.specs import Evaluation, Use
from bnnbench.distributions.base import Predictive
from bnnbench.fitting.joint import dyadic_logs
from bnnbench.metrics.decisions import METRICS
from tests.helpers import exact_linear_posterior, linear_data, make_spec
from tests.methods.contract import CORE_METHODS, fit
from tests.stages import build_study, make_plan

TRAIN = linear_data(rows=25)
NEW = np.random.default_rng(1).normal(size=(6, 3))


@pytest.mark.parametrize(
    ("method", "params"),
    [("gp", {}), ("laplace", {"prior_precision": 1.0}), ("mclmc", {"sampling_steps": 20_000})],
)
def test_draws_have_the_exact_posteriors_covariance_between_rows(method, params):
    spec = make_spec("linear", 0.5, method=method, evaluation=Evaluation(2000), **params)
    draws = np.array([each.mean for each in fit(spec, TRAIN).draws(NEW, 2000, 0)])
    (mean, precision), design = exact_linear_posterior(TRAIN, 0.5), np.c_[NEW, np.ones(6)]
    exact = design @ np.linalg.inv(precision) @ design.T
    sds = np.sqrt(exact.diagonal())
    # Four standard errors of 2,000 independent draws.
    assert_allclose((draws.mean(axis=0) - design @ mean) / sds, 0, atol=0.09)
    assert_allclose((np.cov(draws.T) - exact) / np.outer(sds, sds), 0, atol=0.13)


@pytest.mark.parametrize("method", CORE_METHODS)
def test_equal_rows_get_equal_values_whatever_the_method(method):
    spec = spec_to_check(method, {})
    x = np.vstack([NEW, NEW[::-1]])
    draws = np.array([each.mean for each in fit(spec, linear_data(rows=40)).draws(x, 5, 0)])
    assert_allclose(draws[:, :6], draws[:, :5:-1], atol=1e-5)
    assert draws.std(axis=0).any()


@pytest.fixture(scope="module")
def costs():
    random = np.random.default_rng(0)
    x = random.normal(size=(120, 3))
    y = np.exp(x[:, 0] + 0.6 * random.normal(size=120)) * (random.random(120) < 0.8)
    return bnnbench.Regressor(params={"effort": 0.1}).fit(x, y)


def test_a_stacks_draws_agree_with_its_mean_on_a_skewed_target_with_zeros(costs):
    draws, found = costs.sample_functions(NEW, 4000), costs.predict_distribution(NEW)
    assert_allclose(draws.mean(axis=0), found.mean, rtol=0.06)
    assert 0.6 < np.median(draws.std(axis=0) / found.epistemic_sd) < 1.6 and draws.min() >= 0


def test_a_method_that_draws_weights_draws_the_same_functions_in_each_call():
    model = bnnbench.Classifier("dropout", {"training": {"epochs": 20}}).fit(TRAIN.x, TRAIN.y > 1)
    whole = model.sample_functions(NEW, 7, seed=3)
    assert whole.shape == (7, 6, 2) and (whole.std(axis=0) > 0).all()
    assert_allclose(model.sample_functions(NEW[2:4], 7, seed=3), whole[:, 2:4], atol=1e-6)


@dataclass
class Drawing:
    fault: str = ""

    def fit(self, x, y): ...

    def predict(self, x):
        return bnnbench.Normal(x[:, 0], 1.0, 0.99)

    def sample_functions(self, x, n, seed):
        random = np.random.default_rng(None if self.fault == "seed" else seed)
        normals = random.normal(size=(n, len(x) if self.fault == "rows" else 1))
        return x[:, 0] + (self.fault == "mean") + normals * (1 if self.fault == "noise" else 0.14)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("rows", "equal rows"),
        ("seed", "same seed"),
        ("mean", "around the mean"),
        ("noise", "noise"),
    ],
)
def test_check_finds_draws_that_are_not_joint(fault, message):
    def checked(fault):
        use = Use("Drawing", factory=lambda: Drawing(fault))
        return list(clauses(replace(spec_to_check("mean", {}), use=use)))

    assert any("joint draws" in clause for clause in checked(""))
    with pytest.raises(UserCodeError, match=message):
        checked(fault)


def test_the_dyadic_score_is_that_of_the_joint_gaussian():
    random, y = np.random.default_rng(0), np.array([0.3, -0.2])
    draws = [
        bnnbench.Normal(np.full(2, shift), 1.0)
        for shift in stats.norm.ppf(np.linspace(0, 1, 802)[1:-1])
    ]
    stored = Predictive()
    stored.known = dyadic_logs(draws, y, [random.integers(9)])
    found = METRICS["joint_log_likelihood"].function(stored, y).mean()
    joint = stats.multivariate_normal(np.zeros(10), np.eye(10) + 1)
    exact = [joint.logpdf(np.repeat(y, [k, 10 - k])) / 10 for k in range(11)]
    assert np.abs(found - exact).min() < 2e-4


def test_any_study_gets_the_joint_score_and_its_paired_tests(tmp_path):
    methods = {"both": {"stack": {"methods": ["gp-ard", "mean"]}}}
    grid = {
        "methods": ["both", "gp-ard", "mean"],
        "joint": True,
        "architectures": None,
        "sigmas": None,
    }
    results = build_study(make_plan(tmp_path, methods=methods, grid=grid))
    scores = {model.label: model.mean("joint_log_likelihood") for model in results.models}
    assert scores["both"] > scores["mean"] < scores["gp-ard"]
    tested = results.statistics["differences"].query("metric == 'joint_log_likelihood'")
    assert_equal(np.isfinite(tested.p_holm.to_numpy()), [True] * 12)
