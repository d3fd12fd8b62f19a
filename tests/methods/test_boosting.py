import sys

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bnnbench.core.errors import ConfigError, StoreError, UserError
from bnnbench.core.specs import LabelledDataset
from bnnbench.core.splits import Split
from bnnbench.engines.compiled.trees import sum_trees
from bnnbench.methods import boosting
from bnnbench.models.forests import Forest
from tests.helpers import linear_data, make_spec
from tests.methods import contract
from tests.methods.contract import fit, predict, restore
from tests.stages import make_plan

TRAIN = linear_data(rows=60)
BRIEF = make_spec(method="boosting", trees=5, folds=2)


@pytest.mark.parametrize(
    ("objective", "outputs"), [("regression", 1), ("gamma", 1), ("binary", 1), ("multiclass", 4)]
)
def test_the_arrays_predict_as_lightgbm_does(objective, outputs):
    """Also on each threshold itself, and with a class that no row has."""
    x, y = linear_data(rows=300)
    y = {"gamma": np.exp(y), "binary": y > 0, "multiclass": np.digitize(y, [0, 1])}.get(
        objective, y
    )
    settings = {"objective": objective, "num_class": outputs, "num_threads": 1, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x.round(1), y), 10)
    forest = Forest.parse(booster.model_to_string(), outputs)
    values = forest.values[np.abs(forest.values) > 1e-30]  # LightGBM takes less for 0
    x = np.vstack([x, 0 * x, np.random.default_rng(0).choice(values, (500, 3))])
    expected = booster.predict(x, raw_score=True).reshape(len(x), outputs)
    assert_allclose(sum_trees(forest, x, outputs), expected, rtol=1e-12, atol=1e-12)


def test_its_sd_follows_the_noise_and_its_intervals_cover():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (3000, 3))
    clean, noise = np.sign(x[:, 0]) * x[:, 1], 0.2 * np.exp(1.2 * x[:, 2])
    y = clean + noise * random.normal(size=len(x))
    found = predict(fit(make_spec(method="boosting"), Split(x[:1500], y[:1500])), x[1500:])
    assert np.sqrt(np.mean((found["mean"] - clean[1500:]) ** 2)) < 0.15  # a line has 0.58
    assert np.corrcoef(np.log([found["noise_sd"], noise[1500:]]))[0, 1] > 0.9
    z = (y[1500:] - found["mean"]) / np.hypot(found["noise_sd"], found["epistemic_sd"])
    assert np.mean(np.abs(z) < 1.645) == pytest.approx(0.9, abs=0.035)


def test_it_does_not_take_noise_for_signal():
    x, y = linear_data(rows=200, inputs=10).x, np.random.default_rng(1).normal(size=200)
    runner = fit(make_spec(method="boosting"), Split(x, y))
    assert predict(runner, -x)["noise_sd"].mean() == pytest.approx(y.std(), rel=0.15)
    assert runner.summary()["trees_grown"] < 100


@pytest.mark.parametrize(("benchmark", "classes"), [("fashion", 7), ("imdb", 2)])
def test_it_gives_the_probabilities_of_classes(benchmark, classes):
    """The benchmark only names the classes here. Of fashion's 8, one has no rows."""
    random = np.random.default_rng(0)
    x = random.integers(classes, size=(1000, 1))
    y = (x[:, 0] + (random.random(len(x)) < 0.2)) % classes
    spec = make_spec(method="boosting", dataset=LabelledDataset(benchmark), learning_rate=0.3)
    found = fit(spec, Split(x.astype(float), y)).predict_chunk(np.arange(classes)[:, None], 0)
    assert_allclose(found.mean.diagonal(), 0.8, atol=0.12)
    assert len(found.members) == 5 and found.mean[:, classes:].sum() < 1e-3


@pytest.mark.parametrize("rows", [1, 2, 3, 40])
@pytest.mark.parametrize("spread", [0, 1])
def test_tiny_and_constant_tables_are_predicted(rows, spread):
    train = Split(spread * linear_data(rows).x, np.full(rows, 3.0))
    found = predict(fit(make_spec(method="boosting"), train), *train)
    assert_allclose(found["mean"], 3)
    assert np.isfinite(found["log_density"]).all()


def test_a_long_table_gets_two_members(monkeypatch):
    monkeypatch.setattr(boosting, "_ROWS_FOR_ALL_MEMBERS", 10)
    runner = fit(make_spec(method="boosting", trees=5), TRAIN)
    assert len(runner.predict_chunk(TRAIN.x, 0).means) == 2


def test_a_fit_follows_its_seed_resumes_and_restores():
    contract.assert_follows_the_seed(BRIEF, TRAIN)
    contract.assert_restores_exactly(BRIEF, TRAIN)
    assert contract.assert_resumes_exactly(BRIEF, TRAIN) == [3, 2, 1, 0]


def test_only_training_needs_lightgbm(monkeypatch):
    state = fit(BRIEF, TRAIN).state()
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert predict(restore(BRIEF, state, 3), TRAIN.x)["mean"].std() > 0
    with pytest.raises(UserError, match="apt install libgomp1"):
        fit(BRIEF, TRAIN)


@pytest.mark.parametrize(
    ("name", "value"), [("features", 3), ("roots", -1), ("outputs", 1), ("children", 0)]
)
def test_damaged_trees_are_refused(name, value):
    state = fit(BRIEF, TRAIN).state()
    state[f"mean.0.{name}"][-1] = value
    with pytest.raises(StoreError, match="damaged"):
        restore(BRIEF, state, 3)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"folds": 1}, "folds = 1"),
        ({"trees": 0}, "trees = 0"),
        ({"learning_rate": 2}, "learning_rate = 2"),
        ({"datasets": "imdb"}, "cannot read a text"),
    ],
)
def test_settings_that_it_cannot_run_are_refused_before_any_job(tmp_path, grid, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(
            tmp_path, grid={"methods": "boosting", "architectures": None, "sigmas": None} | grid
        )
