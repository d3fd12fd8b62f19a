"""`Regressor` and `Classifier`, as a user of scikit-learn would call them."""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bnnbench
from bnnbench import Classifier, Regressor
from bnnbench.cli import main
from bnnbench.core.errors import UserError
from tests.project import ROOT
from tests.stages import make_plan, train_run

BRIEF = {"effort": 0.005}
STEPS = ("start_steps", "tuning_steps", "sampling_steps")


def table(count=80, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "load": random.uniform(0, 10, count).round(2),
            "site": random.choice(["north", "south"], count),
            "wet": random.random(count) < 0.5,
        }
    )
    y = 2 * x.load + 5 * (x.site == "north") - 3 * x.wet + random.normal(0, 0.5, count)
    x.loc[[3, 11], "load"] = np.nan
    return x, y.round(3).rename("cost")


X, Y = table()
NEW = table(20, 1)[0]


@dataclass
class Ridge:
    alpha: float = 1e-6

    def fit(self, x, y):
        self.w = np.linalg.solve(x.T @ x + self.alpha * np.eye(x.shape[1]), x.T @ y)
        self.sd = np.std(y - x @ self.w)

    def predict(self, x):
        return bnnbench.Normal(x @ self.w, self.sd)

    def state(self):
        return {"w": self.w, "sd": np.array(self.sd)}

    def restore(self, state):
        self.w, self.sd = state["w"], state["sd"]

    def sample_functions(self, x, n, seed):
        return x @ self.w + np.random.default_rng(seed).normal(size=(n, 1)) * self.alpha


class Spy(Ridge):
    """Shows what a method is given."""

    def fit(self, x, y, context):
        super().fit(x, y)
        self.columns, self.held = context.columns, context.hold_out(0.3)[1]


def spied(x, y=Y, **fit):
    return Regressor(Spy).fit(x, y, **fit).model_.runners[0].method


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        Regressor("gp-ard"),
        Classifier(LogisticRegression()),
        pytest.param(Regressor(params=BRIEF), marks=pytest.mark.slow),
        pytest.param(Classifier(params=BRIEF), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_it_keeps_scikit_learns_contract(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("method", ["auto", "mclmc"])
def test_a_rows_prediction_does_not_depend_on_the_rows_beside_it(method):
    params = BRIEF if method == "auto" else dict.fromkeys(STEPS, 20)
    fitted, rows = Regressor(method, params=params).fit(X, Y), X[:23]
    alone = [fitted.predict(rows[row : row + 1])[0] for row in range(len(rows))]
    assert_allclose(fitted.predict(rows), alone, rtol=1e-10)
    assert_allclose(fitted.predict(rows[::-1])[::-1], alone, rtol=1e-10)


@pytest.mark.parametrize(
    ("kind", "y", "columns"),
    [(Regressor, Y, ["mean", "total_sd", "upper"]), (Classifier, Y > 10, ["probability"])],
)
def test_auto_gives_the_pipelines_predictions(tmp_path, kind, y, columns):
    X.assign(cost=y).to_csv(tmp_path / "t.csv", index=False)
    grid = {"datasets": "t", "methods": "auto", "final": True, "seeds": [3]}
    plan = make_plan(
        tmp_path,
        datasets={"t": {"path": str(tmp_path / "t.csv")}},
        grid=grid | BRIEF | {"architectures": None, "sigmas": None},
    )
    stored = bnnbench.load(train_run(plan, plan.runs[plan.studies["mine"].finals[0]]))
    fitted, other = (kind(params=BRIEF, random_state=seed).fit(X, y) for seed in (3, 4))
    for name in columns:
        assert_array_equal(fitted.model_.predict(NEW)[name], stored.predict(NEW)[name])
    assert_array_equal(fitted.predict_distribution(NEW).mean, stored.distribution(NEW).mean)
    assert (other.predict_distribution(NEW).mean != stored.distribution(NEW).mean).any()


def test_it_matches_least_squares_in_the_targets_units():
    x = X[["load"]].fillna(5)
    design = np.c_[x, np.ones(len(x))]
    weights = np.linalg.lstsq(design, Y)[0]
    model, noise = Regressor(Ridge()).fit(x, Y), np.std(Y - design @ weights)
    mean, sd = model.predict(x, return_std=True)
    assert_allclose([mean, sd], [design @ weights, np.full(len(x), noise)], rtol=1e-5)
    assert_allclose(
        model.predict_interval(x, 0.95),
        np.c_[mean, mean] + [-1.959964, 1.959964] * sd[:, None],
        1e-6,
    )


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pa.Table.from_pandas(frame),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"site": "category"}),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
    ],
)
def test_every_kind_of_frame_gives_the_same_model(convert):
    expected = Regressor(Ridge).fit(X, Y).predict(NEW)
    assert_allclose(Regressor(Ridge).fit(convert(X), pl.Series(Y)).predict(convert(NEW)), expected)
    assert_allclose(Regressor(Ridge).fit(X, Y).predict(convert(NEW)), expected)


def test_columns_are_matched_by_name():
    model = Regressor(Ridge).fit(X, Y)
    assert model.feature_names_in_.tolist() == list(X) and model.n_features_in_ == 3
    assert_array_equal(model.predict(NEW[NEW.columns[::-1]].assign(more=1)), model.predict(NEW))
    with pytest.raises(ValueError, match="there is no column 'site'"):
        model.predict(NEW.drop(columns="site"))


def test_a_columns_type_decides_how_it_is_read():
    rows = np.arange(len(Y))
    x = pd.DataFrame(
        {
            "patient_id": rows,
            "dose": pd.Categorical(rows % 3),
            "postcode": [f"0{row % 4}10" for row in rows],
            "day": pd.date_range("2024-01-01", periods=len(Y), tz="UTC"),
            "stay": pd.to_timedelta(rows % 7, "h"),
            "wet": X.wet,
            "remark": [f"seen by {row}" for row in rows],
            "empty": np.nan,
        }
    )
    with pytest.warns(UserWarning) as caught:
        kinds = [column.kind for column in spied(x).columns]
    assert kinds == ["category", "category", "date", "number", "category"]
    patient, remark, empty, time = (str(each.message) for each in caught)
    assert "'patient_id' is left out" in patient and "held out by time, as 'day'" in time
    assert "'remark' is left out" in remark and "dtype 'category'" in remark and "'empty'" in empty


@pytest.mark.parametrize(
    "labels",
    [
        np.where(Y > 10, "high", "low"),
        np.where(Y > 10, 10, 9),
        np.where(Y > 10, 1.0, -1.0),
        (Y > 10).to_numpy(),
        pd.Series(np.where(Y > 10, "NA", "007")).astype("category"),
        pd.Series(np.where(Y > 10, 1, 0), dtype="Int64"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_they_were_given(labels):
    model = Classifier(LogisticRegression()).fit(X, labels)
    assert model.predict(X).dtype == np.asarray(labels).dtype
    assert (model.predict(X) == labels).mean() > 0.85
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_groups_stay_together_in_a_methods_hold_out():
    groups = np.array([f"p{row % 10}" for row in range(len(Y))])
    held = spied(X, groups=groups).held
    assert len(set(groups[held])) == 3 and len(held) == 24


@pytest.mark.parametrize(
    ("method", "params", "expected"),
    [
        ("mclmc", {"architectures": "2x16", "chains": 3}, "2x16"),
        ("mclmc", {"params": {"chains": 3}}, "1x50"),
    ],
)
def test_params_are_a_grids_over_compares_defaults(method, params, expected):
    steps = dict.fromkeys(("start_steps", "tuning_steps", "sampling_steps"), 20)
    spec = Regressor(method, params | steps).fit(X, Y).model_.settings
    assert (str(spec.architecture), str(spec.sigma)) == (expected, "inferred")
    assert spec.params["chains"] == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "bosting"}, "Did you mean 'boosting'"),
        ({"method": 3}, "Give a name such as 'auto'"),
        ({"method": "mclmc", "params": {"chain": 3}}, r"params\.chain = 3.*'chains'"),
        ({"method": "gp", "params": {"architectures": "wide"}}, r"params\.architectures = 'wide'"),
        ({"method": "gp", "params": {"architectures": ["1x4", "1x8"]}}, "describes 2 models"),
        ({"method": "boosting", "params": {"sigmas": 1}}, "means nothing to boosting"),
        ({"method": Ridge(), "params": {"alpha": 1}}, r"params\.alpha = 1: There is no such key"),
        ({"method": "absent.py:Ridge"}, "There is no file absent.py"),
        ({"method": {"stack": ["mean"], "by": "crps"}}, "`by` does not go with `stack`"),
        ({"params": {"seeds": 3}}, "Use `random_state`"),
        ({"params": "effort=2"}, "Give a dict"),
    ],
    ids=str,
)
def test_wrong_settings_name_the_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**settings).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "x", "y", "message"),
    [
        (Regressor(), X, X.site, "use bnnbench.Classifier"),
        (Regressor(), X, Y.mask(Y.index == 5), "y contains NaN, first in row 5"),
        (Regressor(), X, Y * 0, "nothing to learn"),
        (Regressor(), X.assign(load=np.inf), Y, "column 'load'.*infinite"),
        (Regressor(), X[["load", "load"]], Y, "'load'"),
        (Regressor(), pl.from_pandas(X).lazy(), Y, r"Call \.collect\(\)"),
        (Classifier(), X, Y, "Unknown label type"),
        (Classifier("gp"), X, Y > 10, "It cannot classify"),
    ],
)
def test_wrong_data_names_the_cause(model, x, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(x, y)


def test_a_stack_takes_names_instances_and_grids_and_gives_the_same_in_several_processes():
    stack = {"stack": ["mean", Ridge(1e6), Ridge(), {"methods": "gp", "architectures": "1x4"}]}
    alone, apart = (Regressor(stack, n_jobs=jobs).fit(X, Y) for jobs in (1, 2))
    weights = alone.model_.run.posterior["weights"]
    assert len(weights) == 4 and weights[:2].sum() < 0.1
    assert_allclose(apart.predict_interval(NEW), alone.predict_interval(NEW), rtol=1e-9)


def test_conformal_intervals_cover():
    (new, truth), covered = table(1000, 0), []
    for seed in range(1, 11):
        model = Regressor(Ridge(300.0), {"conformal": "plain"}).fit(*table(600, seed))
        covered.append(truth.between(*model.predict_interval(new, 0.8).T).mean())
    assert np.mean(covered) == pytest.approx(0.8, abs=0.04)


def test_it_works_in_a_pipeline_and_a_search_and_leaves_an_instance_untouched():
    x, inner = X[["load", "wet"]].fillna(5), BayesianRidge()
    pipeline = make_pipeline(StandardScaler(), Regressor(inner))
    assert cross_val_score(pipeline, x, Y).mean() > 0.7 and not hasattr(inner, "coef_")
    search = GridSearchCV(Regressor(Ridge), {"params": [{"alpha": 1e5}, {"alpha": 0.1}]}, cv=3)
    assert search.fit(X, Y).best_params_ == {"params": {"alpha": 0.1}}


@pytest.mark.parametrize("method", ["auto", "boosting", Ridge(2.0), BayesianRidge()], ids=str)
def test_a_fitted_model_pickles(method):
    model = Regressor(method, BRIEF if method == "auto" else None).fit(X, Y)
    again = pickle.loads(pickle.dumps(model))
    assert_allclose(again.predict(NEW, return_std=True), model.predict(NEW, return_std=True), 1e-6)
    assert not hasattr(clone(model), "model_")


def test_a_saved_model_opens_in_python_and_in_the_command(tmp_path):
    model, file = Regressor("boosting").fit(X, Y), tmp_path / "model.nc"
    model.save(file)
    model.save(file)  # over its own file
    loaded = pickle.loads(pickle.dumps(bnnbench.load(file)))
    assert loaded.target == "cost"
    assert_array_equal(loaded.predict(NEW)["mean"], model.predict(NEW))
    NEW.to_csv(rows := tmp_path / "new.csv", index=False)
    main(["predict", str(file), str(rows), "-o", str(tmp_path / "out.csv")])
    assert_allclose(
        pd.read_csv(tmp_path / "out.csv")["upper_90"], model.predict_interval(NEW)[:, 1], 1e-4
    )
    with pytest.raises(UserError, match="would be lost"):
        model.save(rows)
    assert len(pd.read_csv(rows)) == 20


def test_a_saved_instance_keeps_its_arguments_or_is_refused(tmp_path):
    class Forgetful(Ridge):
        def __init__(self, strength):
            self.alpha = strength

    model = Regressor(Ridge(2.0)).fit(X, Y)
    model.save(file := tmp_path / "model.nc")
    loaded = bnnbench.load(file, use=Ridge)
    assert loaded.runners[0].method.alpha == 2
    assert_allclose(loaded.sample_functions(NEW, 3), model.sample_functions(NEW, 3))
    with pytest.raises(UserError, match="could not be made again"):
        Regressor(Forgetful(2.0)).fit(X, Y).save(file)
    with pytest.raises(UserError, match="cannot be saved"):
        Regressor(BayesianRidge()).fit(X, Y).save(file)


def test_joint_draws_are_in_the_targets_units_or_else_refused():
    model = Regressor(Ridge(0.5)).fit(X, Y)
    offsets = model.sample_functions(NEW, 4000, seed=1) - model.predict(NEW)
    assert offsets.shape == (4000, 20) and np.ptp(offsets, axis=1).max() < 1e-9
    assert offsets.std() == pytest.approx(0.5 * Y.std(ddof=0), rel=0.05)
    with pytest.raises(UserError, match="has no joint draws"):
        Regressor(BayesianRidge()).fit(X, Y).sample_functions(NEW, 2)


def test_a_fit_writes_no_file_starts_no_process_and_leaves_the_callers_state(tmp_path):
    script = """if True:
        import random, sys, numpy as np, torch, bnnbench
        model = bnnbench.Regressor({"stack": ["linear", "boosting", "gp-ard"]})
        x = np.random.default_rng(0).normal(size=(40, 2))
        torch.set_num_threads(2)
        def state():
            seeds = np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
            return seeds, random.getstate(), torch.get_num_threads(), sys.float_info.min / 4
        before, started = state(), []
        sys.addaudithook(lambda e, _: e in ("subprocess.Popen", "os.fork") and started.append(e))
        model.fit(x, x[:, 0] + np.sin(3 * x[:, 1])).save("model.nc")
        bnnbench.load("model.nc").predict(x)
        assert state() == before and not started, started
    """
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model.nc"]


def test_a_warning_of_unusual_rows_names_the_callers_line():
    x = np.random.default_rng(0).normal(size=(40, 2))
    model = bnnbench.Regressor("mean").fit(x, x[:, 0])
    for predict in (model.predict, model.predict_distribution, model.model_.predict):
        with pytest.warns(bnnbench.UnusualRowsWarning) as caught:
            predict(100 * x)
        assert caught[0].filename == __file__
