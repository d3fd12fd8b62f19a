import numpy as np
import pytest
from numpy.testing import assert_allclose

from bnnbench.core.holdouts import Ties
from bnnbench.core.specs import Evaluation
from bnnbench.core.splits import Split
from bnnbench.engines.compiled.posterior.engine import NativePotential
from bnnbench.methods.swag import collect
from tests.helpers import linear_data, make_spec
from tests.methods.contract import fit, predict, restore
from tests.methods.exact import against_exact


def spec_of(architecture, sigma, **params):
    return make_spec(architecture, sigma, method="swag", evaluation=Evaluation(), **params)


def test_moments_are_the_snapshots_even_where_they_are_far_below_a_weight():
    snapshots = (100 + 0.01 * np.random.default_rng(0).normal(size=(7, 1, 4))).astype(np.float32)
    state, exact = {"deviations": np.zeros((3, 4), np.float32)}, snapshots[:, 0].astype(float)
    for count, snapshot in enumerate(snapshots, 1):
        state["positions"] = snapshot
        collect(state, count)
    assert_allclose(state["means"], exact.mean(axis=0), atol=1e-4)
    assert_allclose(state["sums"] / 7, exact.var(axis=0), rtol=0.01)
    last = [exact[count - 1] - exact[:count].mean(axis=0) for count in (6, 7, 5)]
    assert_allclose(state["deviations"], last, atol=1e-4)


def test_predictions_have_the_papers_covariance():
    random = np.random.default_rng(0)
    means, sds, deviations = random.normal(size=3), random.random(3), random.normal(size=(5, 3))
    state = {"means": means, "sds": sds, "deviations": deviations, "sigma": np.array(0.5)}
    design = np.column_stack([random.normal(size=(9, 2)), np.ones(9)])
    found = predict(restore(spec_of("linear", 0.5), state, 2), design[:, :2])
    covariance = (np.diag(sds**2) + deviations.T @ deviations / 4) / 2
    assert_allclose(found["mean"], design @ means, atol=1e-5)
    assert_allclose(found["epistemic_sd"] ** 2, (design @ covariance * design).sum(axis=1), 1e-4)


@pytest.mark.parametrize("sigma", [0.02, 2.0])
def test_on_a_long_table_sgd_is_about_as_wide_as_the_linear_posterior(sigma):
    """There the rate is Mandt's, and a stretch of steps seldom sees a row twice."""
    train = linear_data(rows=20_000, noise=sigma)
    errors, ratios = against_exact(
        fit(spec_of("linear", sigma, snapshots=200), train), train, sigma
    )
    assert np.abs(errors).max() < 1.5 and 0.6 < ratios.mean() < 1.4


def test_sigma_is_the_error_on_unseen_rows_where_the_network_overfits():
    random = np.random.default_rng(0)
    train = Split(random.normal(size=(60, 10)), random.normal(size=60))
    runner = fit(spec_of("1x30", None), train)
    assert 0.8 < runner.summary()["sigma"] < 2.5


def trial_rows(monkeypatch, train, **ties):
    """Return the rows that the first fit trained on, which is half of a run's steps."""
    seen, with_gradients = [], NativePotential.with_gradients
    monkeypatch.setattr(
        NativePotential,
        "with_gradients",
        lambda self, at, rows: seen.append(rows) or with_gradients(self, at, rows),
    )
    spec = spec_of("linear", None, start_steps=50, snapshots=2, snapshot_steps=1)
    fit(spec, train, ties=Ties(list(train.x.T), train.y, **ties))
    trial, final = np.split(np.array(seen), 2)
    assert len(np.unique(final)) == len(train.y)
    return np.unique(trial)


def test_the_trial_leaves_out_whole_groups(monkeypatch):
    groups = np.arange(100) % 20
    kept = trial_rows(monkeypatch, linear_data(rows=100), groups=groups)
    assert (len(kept), len(np.unique(groups[kept]))) == (80, 16)


def test_the_trial_leaves_out_the_latest_rows(monkeypatch):
    times = np.random.default_rng(0).permutation(100)
    kept = trial_rows(monkeypatch, linear_data(rows=100), times=times)
    assert sorted(times[kept]) == list(range(80))


def test_intervals_cover_new_groups():
    """Each group has inputs of its own, and an effect that a wide network can learn by heart."""
    random, groups = np.random.default_rng(0), np.arange(600) % 100
    x, effects = random.normal(size=(2100, 12)), random.normal(size=2100)
    y = x[:, 0] + effects
    train = Split(x[groups] + 0.05 * random.normal(size=(600, 12)), y[groups])

    def coverage(**ties):
        spec = spec_of("1x50", None, start_steps=1500, snapshots=10)
        found = predict(fit(spec, train, ties=Ties([], train.y, **ties)), x[100:])
        z = (y[100:] - found["mean"]) / np.hypot(found["noise_sd"], found["epistemic_sd"])
        return np.mean(np.abs(z) < 1.645)

    assert coverage(groups=groups) == pytest.approx(0.9, abs=0.08)
    assert coverage(groups=np.arange(600)) < 0.5  # else the groups would not matter here


def test_the_rate_is_stable_on_inputs_that_are_not_standardised():
    x, y = linear_data(rows=200)
    found = predict(fit(spec_of("2x16", 0.5), Split(100 * x, y)), 100 * x)
    assert np.sqrt(np.mean((found["mean"] - y) ** 2)) < 0.7
