"""Ordinary ways of writing Python and configs that must not give a wrong or a merged result."""

import logging
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import yaml

import bnnbench
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.report.page.contents import notices
from bnnbench.report.tables.metrics import GROUPS
from bnnbench.targets.scoring import BUILT_IN_NAMES
from tests.stages import build_report, build_study, make_plan, train_run

BASE = """
import numpy as np
import bnnbench

def data(seed, noise=0.1):
    x = np.random.normal(size=(80, 3))
    y = x[:, 0] + noise * np.random.normal(size=80)
    return {"train": (x[:50], y[:50]), "in_domain": (x[50:], y[50:])}

class Base:
    def fit(self, x, y): ...
    def predict(self, x): return bnnbench.Normal(x[:, 0], 1)
    def state(self): return {"unused": np.zeros(1)}
    def restore(self, state): ...
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def plan_of(code="", config="{}", **entry):
    """Study `mine` runs `m`, which is mine.py:M with the keys of `entry`, on the data `d`."""
    Path("mine.py").write_text(BASE + "M = Base\n" + textwrap.dedent(code))
    changes = {
        "datasets": {"d": {"use": "mine.py:data"}},
        "methods": {"m": {"use": "mine.py:M"} | entry},
        "grid": {"datasets": "d", "methods": "m", "architectures": None, "sigmas": None},
    }
    stated = yaml.safe_load(config)
    return make_plan(
        "results", **{k: changes.get(k, {}) | stated.get(k, {}) for k in changes | stated}
    )


def metric(plan, name):
    values = build_study(plan).metrics[name]
    return (values.sel(split="in_domain") if "split" in values.dims else values).values.ravel()


def test_datasets_whose_values_read_alike_in_a_file_name_stay_apart():
    code = "def f(seed, scale):\n    return data(seed, eval(scale))"
    plan = plan_of(code, "datasets: {d: {use: 'mine.py:f', params: {scale: [1*9, 1/9]}}}")
    large, small = metric(plan, "rmse")
    assert len(plan.datasets) == 2 and large > 10 * small


def test_models_differ_in_name_when_only_one_states_a_param():
    code = "class M(Base):\n    def __init__(self, **options): ..."
    Path("mine.py").write_text(BASE + code)
    grid = {"datasets": "small", "methods": "m"}
    grids = {"other": [grid, grid | {"params": {"alpha": 5}}]}
    plan = make_plan("results", methods={"m": {"use": "mine.py:M"}}, studies=grids, run=["other"])
    assert [model.name for model in plan.studies["other"].models] == ["small-m", "small-m-alpha=5"]


def test_a_column_means_one_thing_in_every_row():
    config = """
        datasets: {d: {use: 'mine.py:data', params: {noise: [0.1, 0.5]}}}
        methods: {plain: {use: 'mine.py:Base'}}
        grid: {methods: [m, plain]}"""
    plan = plan_of(
        "class M(Base):\n    def __init__(self, noise): ...", config, params={"noise": 7}
    )
    rows = {
        (m.coordinates["noise"], m.coordinates["dataset_noise"])
        for m in plan.studies["mine"].models
    }
    assert rows == {(7, 0.1), (7, 0.5), (None, 0.1), (None, 0.5)}


def test_params_arrive_as_written_and_as_annotated_and_may_be_changed():
    code = """
        import enum, pathlib
        class Kind(enum.Enum):
            FLAT = "flat"
        class M(Base):
            def __init__(self, sizes, kind: Kind, file: pathlib.Path | None, tag="", gamma="auto"):
                sizes.append(1)
                given = [sizes, kind, file, tag, gamma]
                self.is_right = given == [[64, 1], Kind.FLAT, pathlib.Path("a"), "1.10", 0.001]
            def summary(self): return {"is_right": self.is_right}
    """
    params = {"sizes": [[64]], "kind": "flat", "file": "a", "tag": "1.10", "gamma": "1e-3"}
    assert metric(plan_of(code, params=params), "is_right") == 1


def test_a_setting_that_is_read_from_the_spec_has_the_grids_value():
    code = """
        class M(Base):
            def fit(self, x, y, context): self.epochs = context.spec.training.epochs
            def summary(self): return {"seen": self.epochs}
    """
    assert list(metric(plan_of(code, "grid: {training: {epochs: [3, 4]}}"), "seen")) == [3, 4]


def test_a_metric_that_changes_its_arguments_changes_no_other():
    code = """
        def first(predictive, y):
            predictive.mean[:] = 0
            return 0
        def second(predictive, y): return np.sqrt(np.mean((predictive.mean - y) ** 2))
    """
    plan = plan_of(code, "metrics: {a: {use: 'mine.py:first'}, b: {use: 'mine.py:second'}}")
    assert metric(plan, "b") == pytest.approx(metric(plan, "rmse"))


def test_no_metric_may_take_the_name_of_a_column():
    assert {metric for _, metrics in GROUPS.values() for metric in metrics} <= BUILT_IN_NAMES
    with pytest.raises(ConfigError, match="bnnbench uses that name"):
        plan_of(config="metrics: {method: {use: 'mine.py:data'}}")


def test_members_that_mean_something_else_do_no_harm(caplog):
    code = """
        class M(Base):
            tasks, engines, nested, curves = 3, ["fast"], True, {"loss": []}
            def cost(self, x, y): return np.mean(x @ y)
            def summary(self): print("two layers")
    """
    assert build_report(plan_of(code)).metrics["rmse"].notnull().all()
    assert "default cost is assumed" in caplog.text and "in cost" in caplog.text


def test_a_summary_may_have_any_names():
    code = "class M(Base):\n    def summary(self): return {'seed': 4, 'train/loss': 5}"
    plan = plan_of(code)
    assert (metric(plan, "summary_seed"), metric(plan, "train_loss")) == (4, 5)


def test_negative_variances_are_refused_even_if_their_sum_is_positive():
    code = "class M(Base):\n    def predict(self, x): return bnnbench.Draws(9 * x.T, -0.2, 1)"
    with pytest.raises(UserError, match="must not be negative"):
        build_study(plan_of(code))


def test_nested_pipelines_and_worker_processes_work():
    code = """
        from joblib import Parallel, delayed
        from sklearn.linear_model import BayesianRidge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer
        def double(row): return 2 * row
        def doubled(x): return np.array(Parallel(2)(delayed(double)(row) for row in x))
        def M(): return make_pipeline(FunctionTransformer(doubled), make_pipeline(BayesianRidge()))
    """
    assert metric(plan_of(code), "rmse") < 0.2


def test_a_neighbour_that_another_module_hides_is_not_silently_passed_over():
    Path("random.py").write_text("SCALE = 2")
    assert "`import random` would not give" in str(plan_of("import random").failures())


def test_a_relative_import_gets_the_form_that_works():
    assert "package.module:Name" in str(plan_of("from . import other").failures())


def test_a_run_is_loaded_with_its_own_of_two_namesakes_and_without_a_false_warning(caplog):
    plan = plan_of(use="mine.py:Base")
    run = train_run(plan, plan.pending[0])
    Path("other.py").write_text(BASE.replace("x[:, 0], 1", "x[:, 0], 50"))
    with caplog.at_level(logging.WARNING):
        for use in (["other.py", "mine.py"], sys.modules["mine"].Base):
            assert bnnbench.load(run, use=use).predict(np.ones((1, 3)))["total_sd"] < 2
    assert "not the code" not in caplog.text


def test_a_function_that_tests_on_its_training_rows_gets_a_notice():
    code = "def leaky(seed): return dict.fromkeys(['train', 'in_domain'], data(seed)['train'])"
    assert not list(notices(build_study(plan_of())))
    (found,) = notices(build_study(plan_of(code, "datasets: {d: {use: 'mine.py:leaky'}}")))
    assert found.startswith("50 of the 50 `in_domain` rows")
