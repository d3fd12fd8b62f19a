"""The rows that the ensembles, dropout and boosting hold out, and the intervals that follow."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from bnnbench.core.holdouts import Ties
from bnnbench.core.specs import Evaluation, LabelledDataset, LayerPrior, Prior
from bnnbench.core.splits import Split
from bnnbench.methods import boosting, ensemble_stages, ensembles
from tests.helpers import make_spec
from tests.methods.contract import fit, predict

METHODS = ["anchored", "regularized", "unconstrained", "dropout", "boosting"]
PRIOR = Prior(*[LayerPrior(2, 1, per_input=True)] * 3)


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
    settings = {"training": training, "evaluation": Evaluation(8, 2, 1000), "prior": PRIOR}
    return make_spec("1x200", method=method, **settings)


@pytest.fixture
def parts(monkeypatch):
    """Gathers, for each model that is judged, the inputs that it trained on and was judged on."""
    found, trained = [], []
    grow, make_trainer, assess = boosting._grow, ensembles.make_trainer, ensemble_stages.assess

    def watched_grow(settings, rows, kept, held):
        found.append((rows.x[kept], rows.x[held]))
        return grow(settings, rows, kept, held)

    def watched_make_trainer(problem, state, context):
        trained.append(problem.x)
        return make_trainer(problem, state, context)

    def watched_assess(predict, held, sigma):
        found.append((trained[-1], held.x))
        return assess(predict, held, sigma)

    monkeypatch.setattr(boosting, "_grow", watched_grow)
    monkeypatch.setattr(ensembles, "make_trainer", watched_make_trainer)
    monkeypatch.setattr(ensemble_stages, "assess", watched_assess)
    yield found
    assert found


def fit_showing(codes, method, y, **ties):
    """Fit with the codes as the only input, so that they show which rows went where."""
    x = codes[:, None].astype(float)
    fit(spec_of(method, 2), Split(x, y), ties=Ties([codes], y, **ties))


@pytest.mark.parametrize("method", METHODS)
def test_whole_groups_are_held_out(method, parts):
    train, groups = grouped(20, 5, 0)
    fit_showing(groups, method, train.y, groups=groups)
    for kept, held in parts:
        assert (len(kept), len(held)) == (80, 20)
        assert not np.isin(held, kept).any()


@pytest.mark.parametrize("method", METHODS)
def test_the_latest_rows_are_held_out(method, parts):
    """Boosting's further folds go back in time, a fifth each."""
    train, times = grouped(100, 1, 0)
    fit_showing(times, method, train.y, times=times)
    for index, (kept, held) in enumerate(parts):
        back = 20 * (index % 5) if method == "boosting" else 0
        assert_equal(np.sort(held[:, 0]), np.arange(80, 100) - back)
        assert_equal(np.sort([*kept[:, 0], *held[:, 0]]), np.arange(100))


@pytest.mark.parametrize("method", METHODS)
def test_the_copies_of_a_row_stay_together(method, parts):
    x, y = grouped(50, 1, 0)[0]
    fit(spec_of(method, 2), Split(np.tile(x, (2, 1)), np.tile(y, 2)))
    for kept, held in parts:
        assert (len(kept), len(held)) == (80, 20)
        assert not np.isin(held[:, 0], kept[:, 0]).any()


def test_each_class_keeps_its_share_of_every_fold(parts):
    """Of these methods, only boosting holds out rows when it classifies."""
    y = np.repeat([0, 1, 2], [75, 20, 5])
    spec = make_spec(method="boosting", dataset=LabelledDataset("fashion"), trees=2)
    fit(spec, Split(np.column_stack([y, np.arange(100.0)]), y))
    assert_equal([np.bincount(held[:, 0].astype(int)) for _, held in parts], [[15, 4, 1]] * 5)


def test_a_long_tables_variances_are_learned_from_other_groups_errors(monkeypatch):
    monkeypatch.setattr(boosting, "_ROWS_FOR_ALL_MEMBERS", 10)
    train, groups = grouped(200, 5, 0)
    runner = fit(spec_of("boosting", 60), train, ties=Ties([], train.y, groups=groups))
    assert predict(runner, grouped(500, 1, 1)[0].x)["noise_sd"].mean() == pytest.approx(1.2, 0.2)


@pytest.mark.parametrize("method", ["anchored", "regularized", "dropout", "boosting"])
def test_intervals_cover_new_groups(method):
    (train, groups), (new, _) = grouped(300, 5, 0), grouped(2000, 1, 1)

    def coverage(**ties):
        runner = fit(spec_of(method, 100), train, ties=Ties(list(train.x.T), train.y, **ties))
        found = predict(runner, new.x)
        z = (new.y - found["mean"]) / np.hypot(found["noise_sd"], found["epistemic_sd"])
        return np.mean(np.abs(z) < 1.645)

    assert coverage(groups=groups) == pytest.approx(0.9, abs=0.07)
    assert coverage() < 0.8  # else the groups would not matter here
