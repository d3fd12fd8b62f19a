"""Conformal intervals: their guarantee in simulation, and the rows that they come from."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import bnnbench
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.distributions.conformal import Conformal
from bnnbench.distributions.storage import from_stored
from bnnbench.fitting.conformal import calibrated
from bnnbench.fitting.run import Run
from bnnbench.store.runs import read_run
from bnnbench.targets.numbers import Numbers
from tests.cli.test_selection import GRID, RIDGE, rows, study_of
from tests.stages import make_plan


def misjudged(random, count):
    """A biased mean, and an SD that is far too small but does follow the noise."""
    spread = random.uniform(0.2, 3, count)
    y = spread * random.standard_t(2, count)
    return {"y": y, "mean": np.full(count, 0.3), "total_sd": 0.1 * spread}


@pytest.mark.parametrize("kind", ["plain", "scaled"])
@pytest.mark.parametrize("n", [19, 24, 100])
def test_90_percent_intervals_cover_within_their_finite_sample_bounds(kind, n):
    random, shares = np.random.default_rng(0), []
    for _ in range(2000):
        splits = {"calibration": misjudged(random, n), "in_domain": misjudged(random, 50)}
        points = calibrated(Run(None, Numbers(), predictions=splits), kind).predictions["in_domain"]
        found, y = from_stored(points), points["y"]
        lower, upper = found.quantile([0.05, 0.95])
        is_inside = (lower <= y) & (y <= upper)
        assert_equal(np.abs(found.cdf(y) - 0.5) <= 0.45, is_inside)
        shares.append(is_inside.mean())
    exact = math.ceil(9 * (n + 1) / 10) / (n + 1)
    assert 0.9 <= exact <= 0.9 + 1 / (n + 1)
    assert np.mean(shares) == pytest.approx(exact, abs=3.5 * np.std(shares) / len(shares) ** 0.5)


def test_a_whole_rank_is_not_rounded_up_and_too_far_a_tail_is_infinite():
    found = Conformal(np.array([10.0]), np.array([2.0]), np.arange(1.0, 20))
    assert found.quantile([0.05, 0.5, 0.95, 0.975, 0.98])[:, 0].tolist() == [
        -26,
        10,
        46,
        48,
        np.inf,
    ]
    assert set(np.abs(found.sample(500)[:, 0] - 10)) == set(range(2, 40, 2))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    grid = GRID | {"methods": ["ridge", "blend"], "conformal": ["none", "plain", "scaled"]}
    return study_of(tmp_path_factory.mktemp("conformal"), grid=grid)


def test_each_kind_is_a_model_that_loads_with_the_intervals_that_were_scored(results):
    assert results.metrics["conformal"].values.tolist() == ["none", "plain", "scaled"] * 2
    for model in (model for model in results.models if model.spec.conformal):
        test = rows(40, 1)
        found = bnnbench.load(results.folder.run(model.runs[0]), use=RIDGE)
        lower, upper = (
            found.predict(test).sel(level=0.9)[end].values for end in ("lower", "upper")
        )
        assert_allclose(found.distribution(test).quantile([0.05, 0.95]), [lower, upper])
        assert (np.ptp(upper - lower) < 1e-9) == (model.spec.conformal == "plain")
        expected = {
            "mixture_coverage_90": test.y.between(lower, upper).mean(),
            "mixture_interval_width_90": (upper - lower).mean(),
        }
        for name, value in expected.items():
            assert model.mean(name) == pytest.approx(value, rel=1e-5)
        assert not model.has("mixture_log_likelihood")


def test_no_trial_and_no_refit_sees_a_calibration_row(results):
    planned = results.plan.runs[results.study.models[-1].runs[0]]
    parts = [read_run(p) for s in planned.refits if (p := results.folder.run(s)).exists()]
    held = set(parts[0].predictions["calibration"]["table_row"])
    trials = [
        read_run(results.folder.run(stem)).predictions["validation"] for stem in planned.trials
    ]
    seen = [*trials, *(part.predictions["train"] for part in parts)]
    assert len(held) == 40 and not any(held & set(points["table_row"]) for points in seen)
    trained = parts[0].predictions["train"]["y"]
    assert parts[0].target.mean == pytest.approx(trained.mean())


def test_too_few_calibration_rows_are_refused(tmp_path):
    grid = GRID | {"methods": "ridge", "conformal": "plain", "calibration_fraction": 0.05}
    with pytest.raises(UserError, match=r"leaves 10 rows of seed 0.* needs 19"):
        study_of(tmp_path, grid=grid)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"calibration_fraction": 0.3}, "Add `conformal: plain`"),
        ({"conformal": True}, "plain"),
        (
            {"conformal": "plain", "datasets": "fashion", "methods": "anchored", "sigmas": None},
            "has classes",
        ),
    ],
)
def test_settings_that_mean_nothing_are_refused(tmp_path, grid, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(tmp_path, grid=grid)
