"""The ensembles, dropout and boosting hold out rows as the table's groups and times require."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from bnnbench.core.holdouts import Ties
from bnnbench.core.specs import Evaluation
from bnnbench.core.splits import Split
from bnnbench.methods import boosting, ensemble_stages
from tests.helpers import make_spec
from tests.methods.contract import fit, predict

METHODS = ["anchored", "regularized", "unconstrained", "dropout", "boosting"]


def grouped(count, size, seed):
    """Each group has inputs of its own, and an effect that they do not explain."""
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(np.arange(count), size))
    x = random.normal(size=(count, 8))[groups] + 0.05 * random.normal(size=(len(groups), 8))
    y = x[:, 0] + random.normal(size=count)[groups] + 0.1 * random.normal(size=len(groups))
    return Split(x, y), groups


def spec_of(method, epochs):
    if method == "boosting":
        return make_spec(method=method, trees=epochs, learning_rate=0.3)
    training = {"epochs": epochs, "learning_rate": 0.02}
    return make_spec("1x50", method=method, training=training, evaluation=Evaluation(8, 2, 1000))


def parts_used(method, train, monkeypatch, **ties):
    """For each model that was judged on some rows, the numbers of its own rows and of those."""
    parts, grow, hold_out = [], boosting._grow, ensemble_stages.hold_out

    def watched_grow(settings, rows, kept, held):
        parts.append((kept, held))
        return grow(settings, rows, kept, held)

    def watched_hold_out(split, context):
        found = hold_out(split, context)
        parts.append(tuple(np.flatnonzero(np.isin(train.y, part.y)) for part in found))
        return found

    monkeypatch.setattr(boosting, "_grow", watched_grow)
    monkeypatch.setattr(ensemble_stages, "hold_out", watched_hold_out)
    fit(spec_of(method, 2), train, ties=Ties(list(train.x.T), train.y, **ties))
    assert len(parts) == (10 if method == "boosting" else 1)
    return parts


@pytest.mark.parametrize("method", METHODS)
def test_whole_groups_are_held_out(method, monkeypatch):
    train, groups = grouped(20, 5, 0)
    for kept, held in parts_used(method, train, monkeypatch, groups=groups):
        assert (len(kept), len(held)) == (80, 20)
        assert not np.isin(groups[held], groups[kept]).any()


@pytest.mark.parametrize("method", METHODS)
def test_the_latest_rows_are_held_out(method, monkeypatch):
    """Boosting's further folds go back in time, a fifth each."""
    train, times = grouped(100, 1, 0)
    for index, (kept, held) in enumerate(parts_used(method, train, monkeypatch, times=times)):
        assert_equal(np.sort(times[held]), np.arange(80, 100) - 20 * (index % 5))
        assert_equal(np.sort([*kept, *held]), np.arange(100))


def test_a_long_tables_variances_are_learned_from_other_groups_errors(monkeypatch):
    monkeypatch.setattr(boosting, "_ROWS_FOR_ALL_MEMBERS", 10)
    train, groups = grouped(200, 5, 0)
    runner = fit(spec_of("boosting", 60), train, ties=Ties([], train.y, groups=groups))
    assert predict(runner, grouped(500, 1, 1)[0].x)["noise_sd"].mean() == pytest.approx(1.2, 0.2)


@pytest.mark.parametrize("method", ["anchored", "regularized", "dropout", "boosting"])
def test_intervals_cover_new_groups(method):
    (train, groups), (new, _) = grouped(150, 10, 0), grouped(2000, 1, 1)

    def coverage(**ties):
        runner = fit(spec_of(method, 100), train, ties=Ties(list(train.x.T), train.y, **ties))
        found = predict(runner, new.x)
        z = (new.y - found["mean"]) / np.hypot(found["noise_sd"], found["epistemic_sd"])
        return np.mean(np.abs(z) < 1.645)

    print(method, coverage(groups=groups), coverage())
    assert coverage(groups=groups) == pytest.approx(0.9, abs=0.07)
    assert coverage() < 0.8  # else the groups would not matter here
