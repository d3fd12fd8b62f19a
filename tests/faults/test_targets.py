"""Costs, counts, zeros and unseen classes, on small tables whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import special, stats

import bnnbench
from bnnbench.core.errors import UserError
from bnnbench.methods.registry import built_in
from bnnbench.store.runs import read_run
from tests.methods.contract import CORE_METHODS
from tests.stages import build_study, make_plan, train_run

HERE, INPUTS = Path(__file__).parent / "modelling", ["x1", "x2"]
QUICK = {"auto": {"effort": 0.1}, "boosting": {}}
SHAPING = [pytest.param("auto", marks=pytest.mark.slow), "boosting"]
BRIEF = {"training": {"epochs": 3}, "sampling": {"warmup": 5, "samples": 5, "max_tree_depth": 2}}


def fitted(name, method, params=None, target="y", **more):
    table = pd.read_csv(HERE / f"{name}.csv")
    return bnnbench.Regressor(method, params, **more).fit(table[INPUTS], table[target]), table


@pytest.mark.parametrize("method", SHAPING)
def test_a_skewed_cost_has_the_right_mean_and_intervals(method):
    model, table = fitted("heavy", method, QUICK[method])
    found = model.predict_distribution(table)
    assert found.mean.mean() == pytest.approx(5.09, rel=0.2)
    truth = np.exp(table.x1.to_numpy() + 1.5 * stats.norm.ppf([[0.05], [0.95]]))
    assert_allclose(np.median(found.quantile([0.05, 0.95]) / truth, axis=1), 1, atol=0.35)


@pytest.mark.parametrize("method", SHAPING)
def test_zeros_have_their_probability(method):
    model, table = fitted("zeros", method, QUICK[method])
    above = 1 - model.predict_distribution(table).cdf(0)
    assert np.abs(above - special.expit(2 * table.x1 - 1)).mean() < 0.08
    assert 1 - model.predict_distribution(pd.DataFrame({"x1": [-2], "x2": [0]})).cdf(0) < 0.06


@pytest.mark.parametrize("method", SHAPING)
def test_a_count_is_seldom_above_zero_where_it_seldom_is(method):
    model, table = fitted("multi", method, QUICK[method], "count")
    low = table[table.x1 < -1.3]
    above = 1 - model.predict_distribution(low).cdf(0)
    assert above.mean() == pytest.approx((low["count"] > 0).mean(), abs=0.05)


@pytest.mark.parametrize("method", ["mean", *SHAPING])
@pytest.mark.parametrize(("levels", "strays"), [((0, 500), 0), ((0.3, 1.7), 0), ((0, 1), 3)])
def test_a_target_of_nearly_two_values_has_their_probabilities(method, levels, strays):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 2))
    chances = special.expit(2 * x[:, 0] - 1)
    y = np.where(random.random(300) < chances, *levels[::-1]).astype(float)
    y[:strays] = random.random(strays)
    found = bnnbench.Regressor(method, QUICK.get(method)).fit(x, y).predict_distribution(x)
    truth = chances.mean() if method == "mean" else chances
    assert np.abs(1 - found.cdf(levels[0]) - truth).mean() < 0.1
    assert np.abs(np.exp(found.log_density(levels[1])) - truth).mean() < 0.1


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.filterwarnings("ignore:Training had nothing like")
def test_doubt_about_a_far_row_does_not_carry_its_mean_away_from_a_bound(sign):
    table = pd.read_csv(HERE / "heavy.csv")
    model = bnnbench.Regressor("boosting").fit(table[INPUTS], sign * table.y)
    found = model.predict_distribution(pd.DataFrame({"x1": 0, "x2": [0, 1e4]}))
    assert 0 < sign * found.mean[1] < table.y.std()
    assert found.sd[1] > found.sd[0]


@pytest.mark.parametrize("method", sorted(CORE_METHODS))
def test_every_method_serves_whole_numbers_within_the_bounds(method):
    kind, y = built_in(method), np.minimum(np.arange(40.0) % 7, 3)
    params = {key: value for key, value in BRIEF.items() if key in kind.reads}
    x = np.random.default_rng(0).normal(size=(40, 2))
    model = bnnbench.Regressor(method, params | getattr(kind, "brief", {})).fit(x, y)
    for intervals in ("full", "gaussian"):
        found = model.model_.predict(4 * x[:6], levels=[0.5, 0.999], intervals=intervals)
        assert np.isin([found["lower"], found["upper"]], [0, 1, 2, 3]).all()
        assert ((found["mean"] >= 0) & (found["mean"] <= 3)).all()


def test_the_support_can_be_stated_or_turned_off():
    assert fitted("heavy", "gp-ard", support="real")[0].predict_interval([[-2, 0]])[0, 0] < 0
    assert (
        fitted("heavy", "gp-ard", support=[0.001, None])[0].predict_interval([[-2, 0]])[0, 0]
        == 0.001
    )
    with pytest.raises(ValueError, match="`support` allows whole numbers from 0"):
        fitted("heavy", "gp-ard", support="count")
    with pytest.raises(UserError, match="is for counts"):
        fitted("heavy", "mclmc", {"likelihood": "negative-binomial"})


def test_ignoring_the_inputs_is_not_beaten_by_a_better_shape():
    model, table = fitted("heavy", "mean")
    truth = stats.lognorm(np.hypot(1, 1.5)).logpdf(table.y).mean()
    found = model.predict_distribution(table)
    assert found.log_density(table.y).mean() == pytest.approx(truth, abs=0.02)
    assert found.mean[0] == pytest.approx(table.y.mean(), rel=0.1)


@pytest.mark.parametrize("method", ["mean", "boosting"])
def test_heavy_tails_of_either_sign_get_their_shape(method):
    random = np.random.default_rng(0)
    x, (y, new) = random.normal(size=(1000, 2)), random.standard_t(2.5, (2, 1000))
    found = bnnbench.Regressor(method).fit(x, y).predict_distribution(x)
    assert found.log_density(new).mean() > stats.t(2.5).logpdf(new).mean() - 0.06


def test_a_transform_is_an_axis_and_a_stack_is_served_as_it_was_scored(tmp_path):
    process = {"methods": "gp-ard", "sigmas": "inferred", "transform": ["none", "log", "asinh"]}
    grid = {"datasets": "t", "seeds": 1}
    plan = make_plan(
        tmp_path,
        datasets={"t": {"path": str(HERE / "heavy.csv")}},
        methods={"all": {"stack": process, "pseudo_rows": 1}},
        studies={
            "mine": [grid | process, grid | {"methods": "all", "conformal": ["none", "scaled"]}]
        },
    )
    plain, log, _, stack, conformal = build_study(plan).models
    assert log.label == "gp-ard, log scale"
    assert log.mean("mixture_log_likelihood") > plain.mean("mixture_log_likelihood") + 1
    for model in (log, stack, conformal):
        stored, table = next(model.predictions()), pd.read_csv(HERE / "heavy.csv")
        served = bnnbench.load(plan.folder.run(model.runs[0])).distribution(
            table.iloc[stored["table_row"]]
        )
        assert_allclose(
            [served.mean, served.cdf(stored["y"])], [stored["mean"], stored["cdf"]], rtol=5e-3
        )
        width = np.diff(ends := served.quantile([0.05, 0.95]), axis=0).mean()
        assert ends.min() >= 0 and model.mean("mixture_interval_width_90") == pytest.approx(
            width, rel=0.01
        )


@pytest.mark.parametrize("method", ["boosting", "laplace"])
def test_a_class_that_training_lacks_keeps_half_a_row(tmp_path, method):
    entry = {"path": str(HERE / "class-only-in-test-rows.csv"), "target": "kind", "time": "day"}
    grid = {"datasets": "t", "methods": method, "sigmas": None}
    grid |= {"architectures": None} if method == "boosting" else {"steps": 300}
    plan = make_plan(tmp_path, datasets={"t": entry}, grid=grid)
    run = read_run(train_run(plan, next(iter(plan.runs.values()))))
    trained, tested = run.predictions["train"]["y"], run.predictions["in_domain"]
    (unseen,) = np.setdiff1d(tested["y"], trained)
    chances = np.exp(tested["log_probabilities"][:, 0])
    assert_equal(chances[:, unseen] > 0.45 / len(trained), True)
    assert_allclose(chances.sum(axis=1), 1, rtol=1e-5)


def test_a_class_of_one_row_does_not_decide_a_score(tmp_path):
    grid = {"datasets": "t", "methods": "boosting", "sigmas": None, "architectures": None}
    entry = {"path": str(HERE / "rare.csv"), "target": "y"}
    plan = make_plan(tmp_path, datasets={"t": entry}, grid=grid | {"seeds": 5})
    for spec in plan.runs.values():
        tested = read_run(train_run(plan, spec)).predictions["in_domain"]
        own = tested["log_probabilities"][np.arange(len(tested["y"])), 0, tested["y"].astype(int)]
        assert own.min() > np.log(0.4 / 200)


class Laplacian(bnnbench.Predictive):
    def __init__(self, rows):
        self.mean, self.sd = np.zeros(rows), np.full(rows, 2**0.5)

    def sample(self, n, seed=0):
        return np.random.default_rng(seed).laplace(size=(n, len(self.mean)))


class DrawsOnly:
    def fit(self, x, y):
        pass

    def predict(self, x):
        return Laplacian(len(x))


@pytest.mark.filterwarnings("ignore:Training had nothing like")
def test_a_users_distribution_without_a_cdf_meets_a_new_category():
    y = np.random.default_rng(0).normal(3, 5, 40)
    model = bnnbench.Regressor(DrawsOnly()).fit(pd.DataFrame({"site": ["a", "b"] * 20}), y)
    found = model.predict_distribution(pd.DataFrame({"site": ["c"]}))
    assert found.quantile(0.5)[0] == pytest.approx(y.mean(), abs=1)
