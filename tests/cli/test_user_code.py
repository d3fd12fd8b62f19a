"""Users' own methods, networks, datasets and metrics, from their file to the tables."""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import bnnbench
from bnnbench.cli import main
from bnnbench.core.errors import UserError
from bnnbench.methods.registry import built_in
from bnnbench.store.runs import read_run
from tests.datasets.labelled.files import write_idx
from tests.methods.contract import CORE_METHODS
from tests.project import ROOT
from tests.stages import build_report, build_study, make_plan, train_run

pytestmark = pytest.mark.slow

OWN = {"methods": "m", "architectures": None, "sigmas": None}
HEAD = "import numpy as np\nimport bnnbench\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for path in (ROOT / "examples").glob("*.py"):
        shutil.copy(path, tmp_path)


def write(code):
    Path("mine.py").write_text(HEAD + textwrap.dedent(code))


def write_method(fit="pass", predict="bnnbench.Normal(np.zeros(len(x)), 1)", more=""):
    """`fit` is line 5, and `predict` line 7."""
    body = f"    def fit(self, x, y, context):\n        {fit}\n    def predict(self, x):\n"
    write(f"class M:\n{body}        return {predict}\n{more}")


def plan_of(use="mine.py:M", grid=OWN, **changes):
    return make_plan("results", methods={"m": {"use": use}}, grid=grid, **changes)


def failure_of(plan):
    with pytest.raises(UserError) as caught:
        build_study(plan)
    return str(caught.value)


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        (
            {"fit": "np.linalg.inv(np.zeros((2, 2)))"},
            ["LinAlgError: Singular", "mine.py, line 5, in fit"],
        ),
        ({"fit": "raise SystemExit(3)"}, ["SystemExit: 3", "mine.py, line 5"]),
        ({"fit": "1 +"}, ["cannot be loaded: SyntaxError", "mine.py, line 5"]),
        (
            {"predict": "np.zeros(len(x))"},
            ["must return a distribution", "not ndarray", "mine.py, line 6"],
        ),
        ({"predict": "bnnbench.Normal(np.zeros(3), 1)"}, ["0,), but has (3,)", "mine.py, line 6"]),
        ({"predict": "bnnbench.Normal(x[:, :1], 1)"}, ["0, 1)", "mine.py, line 7, in predict"]),
        ({"predict": "bnnbench.Normal(x[:, 0] * np.nan, 1)"}, ["NaN", "mine.py, line 7"]),
        ({"predict": "bnnbench.Normal(x[:, 0], x[:, 0])"}, ["not negative", "mine.py, line 7"]),
        ({"predict": "bnnbench.Draws(x.T * np.nan, 0, 1)"}, ["not finite", "mine.py, line 6"]),
        ({"more": "    def __init__(self): 1 / 0"}, ["ZeroDivisionError", "mine.py, line 8"]),
        (
            {"more": "    state = restore = lambda s: {'m': object()}"},
            ["nothing is pickled", "line 8"],
        ),
        ({"more": "M = 3"}, ["is not a class or a function"]),
        ({"more": "N = M\ndel M"}, ["mine.py has no 'M'. Allowed: N."]),
        (
            {"fit": "context.sigma", "more": "    reads = ()"},
            ["add 'sigma' to its `reads`", "line 5"],
        ),
    ],
)
def test_a_faulty_method_gets_its_own_file_and_line_and_no_others(code, parts):
    write_method(**code)
    message = failure_of(plan_of())
    assert all(part in message for part in parts), message
    assert set(re.findall(r"(\S+\.py), line", message)) <= {"mine.py"}


@pytest.mark.parametrize(
    ("kind", "body", "part"),
    [
        ("datasets", "return x, x", 'must return {"train": (x, y)'),
        (
            "datasets",
            "return {'train': (x, x[:, 0]), 'in_domain': (x, x[1:, 0])}",
            "not (9, 2) and (8,)",
        ),
        (
            "datasets",
            "return {'train': (x, x[:, 0]), 'in_domain': (x * np.nan, x[:, 0])}",
            "row 0 of 'in_domain'",
        ),
        (
            "datasets",
            "return dict.fromkeys(['train', 'in_domain', 'valdation'], (x, x[:, 0]))",
            "Did you mean 'validation'",
        ),
        ("architectures", "return x", "must return a torch.nn.Module, not ndarray"),
        ("architectures", "import torch; return torch.nn.Linear(4, 3)", "not (64, 3)"),
        ("metrics", "return np.nan", "one number that is not NaN, not nan"),
        ("metrics", "return x", "an array of the shape (9, 2)"),
        ("metrics", "return x[99]", "IndexError"),
    ],
)
def test_a_faulty_function_gets_its_own_file_and_line(kind, body, part):
    write(f"def f(*_):\n    x = np.arange(18.0).reshape(9, 2)\n    {body}\n")
    grid = {"methods": "anchored"} | ({} if kind == "metrics" else {kind: "f"})
    message = failure_of(make_plan("results", grid=grid, **{kind: {"f": {"use": "mine.py:f"}}}))
    assert "mine.py:f failed" in message and part in message, message
    assert re.findall(r"(\S+\.py), line", message) == ["mine.py"]


def test_a_job_stops_if_the_code_is_no_longer_that_of_its_plan():
    write_method()
    plan = plan_of()
    write_method(fit="pass  # only a comment")
    train_run(plan, *plan.runs.values()).unlink()
    write_method(fit="self.changed = True")
    assert "has changed since this command made its plan" in failure_of(plan)
    assert not list(Path("results/runs").iterdir())


def test_ignoring_code_changes_does_not_ignore_the_users():
    write_method()
    build_study(plan_of())
    write_method(fit="self.changed = True")
    assert plan_of(ignore_code_changes=True).pending


def test_a_table_that_is_edited_after_planning_is_not_stored_under_the_old_digest(monkeypatch):
    def save(factor):
        Path("t.csv").write_text("x,y\n" + "".join(f"{i % 7},{factor * i}\n" for i in range(30)))

    save(1)
    plan = make_plan("results", datasets={"t": {"path": "t.csv"}}, grid={"datasets": "t"})
    save(2)
    assert "t.csv has changed or gone since" in failure_of(plan)

    from bnnbench.datasets.tables import loading

    def edited_only_while_read(spec, load=loading.load_table):
        save(2)
        table = load(spec)
        save(1)
        return table

    save(1)
    monkeypatch.setattr(loading, "load_table", edited_only_while_read)
    assert "t.csv has changed or gone since" in failure_of(plan)
    assert not Path("results/datasets").exists()


def test_fit_gets_standardised_training_rows_of_its_own_and_seeded_generators():
    draws = "[random.random(), np.random.rand(), torch.rand(1).item()]"
    fit = f"import random, torch; self.seen = [*x.mean(0), y.std(), *{draws}]; x[:] = y[:] = 9"
    write_method(fit, more="    def summary(self): return dict(enumerate(self.seen))")
    datasets = {"made": {"use": "friedman.py:friedman", "params": {"rows": 50}}}
    plan = plan_of(grid=OWN | {"datasets": "made", "seeds": 2}, datasets=datasets)
    first, second = (read_run(train_run(plan, run)) for run in plan.runs.values())
    *means, sd, python, numpy, torch = first.summary.values()
    assert_allclose([*means, sd], [0] * 10 + [1], atol=1e-12)
    assert (python, numpy, torch) == pytest.approx((0.844422, 0.548814, 0.496257), abs=1e-6)
    assert first.predictions["train"]["y"].std() > 3
    assert not np.allclose(first.predictions["train"]["y"], second.predictions["train"]["y"])


def test_torch_is_seeded_even_if_a_method_is_the_first_to_import_it():
    code = "from bnnbench.core.context import seeded\nwith seeded(0):\n import torch\n"
    output = subprocess.check_output([sys.executable, "-c", f"{code} print(torch.rand(1).item())"])
    assert float(output) == pytest.approx(0.496257, abs=1e-6)


def test_a_method_reads_the_grids_network_once_its_source_asks_for_it():
    fit = "self.size = sum(p.numel() for p in context.network().parameters())"
    write_method(fit, more="    def summary(self): return {'size': self.size}")
    results = build_study(plan_of(grid=OWN | {"architectures": ["linear", "3-2"]}))
    assert results.metrics["size"].values.ravel().tolist() == [5, 26]


def test_every_kind_of_prediction_reaches_every_table_and_figure_under_its_label():
    write("""
        class Any:
            def __init__(self, kind): self.kind = kind
            def fit(self, x, y): self.y = y
            def predict(self, x):
                zero = np.zeros(len(x))
                return {
                    "samples": lambda: bnnbench.Samples(np.random.choice(self.y, (50, len(x)))),
                    "heavy": lambda: bnnbench.StudentT(zero, 1, 2),
                    "certain": lambda: bnnbench.Normal(zero, 0),
                    "mixture": lambda: bnnbench.Mixture([zero - 1, zero + 1], 1, [1, 3]),
                }[self.kind]()
        def density(predictive, y): return predictive.log_density(y).mean()
    """)
    kinds, label = ["samples", "heavy", "certain", "mixture"], "50% $a_b$ <b>"
    plan = make_plan(
        "results",
        methods={"m": {"use": "mine.py:Any", "label": label, "params": {"kind": kinds}}},
        metrics={"own": {"use": "mine.py:density", "better": "higher", "label": "R&D"}},
        grid=OWN | {"datasets": ["wave-few", "made"], "seeds": 2},
        datasets={"made": {"use": "friedman.py:friedman", "label": "Friedman's"}},
    )
    metrics = build_report(plan).metrics
    assert_equal(metrics["own"].values, metrics["mixture_log_likelihood"].values)
    assert metrics["own"].sel(model="made-m-samples").isnull().all()
    assert set(pd.read_csv("results/mine/metrics.csv")["kind"]) == set(kinds)
    for name in ("ranking", "errors", "calibration"):
        table = Path(f"results/mine/tables/{name}-made.tex").read_text()
        assert all(f", {kind} &" in table for kind in kinds) and r"50\% \$a\_b\$" in table
    assert "Friedman's" in table and r"R\&D" in Path("results/tables.tex").read_text()
    page = Path("results/report.html").read_text()
    assert "50% $a_b$ &lt;b&gt;, heavy" in page and label not in page


def test_a_run_of_the_users_loads_only_with_the_code_that_the_user_names(capsys):
    plan = plan_of("ridge.py:Ridge")
    path = train_run(plan, *plan.runs.values())
    x, _ = build_study(plan).models[0].content().splits["in_domain"]
    Path("ridge.py").rename("moved.py")
    Path("ridge.py").write_text("open('imported', 'w')")
    with pytest.raises(UserError, match=r"--use ridge\.py:Ridge"):
        bnnbench.load(path)
    for use in ("moved.py", "moved.py:Ridge", ["friedman.py", "moved.py"]):
        found = bnnbench.load(path, use).predict(x)
        assert_allclose(found["mean"], read_run(path).predictions["in_domain"]["mean"])
    pd.DataFrame(x).add_prefix("x").to_csv("new.csv", index=False)
    main(["predict", str(path), "new.csv", "--use", "moved.py"])
    assert len(capsys.readouterr().out.splitlines()) == 51 and not Path("imported").exists()


def test_a_method_without_state_is_scored_but_says_that_it_cannot_be_loaded():
    pytest.importorskip("sklearn")
    plan = plan_of("sklearn.linear_model:ARDRegression")
    assert build_study(plan).metrics["log_likelihood"].notnull().all()
    with pytest.raises(UserError, match="was scored, but cannot be loaded again"):
        bnnbench.load(plan.folder.run(*plan.runs), "sklearn.linear_model:ARDRegression")


def test_users_classifiers_are_probed_selected_and_stacked(tmp_path):
    write("""
        class Centroids:
            def __init__(self, sharpness=1.0): self.sharpness = sharpness
            def fit(self, x, y): self.centres = np.array([x[y == c].mean(0) for c in range(8)])
            def predict(self, x):
                distances = ((x[:, None] - self.centres) ** 2).sum(2) * self.sharpness
                p = np.exp(distances.min(1, keepdims=True) - distances)
                return bnnbench.Probabilities(p / p.sum(1, keepdims=True))
        class Kept(Centroids):
            def state(self): return {"centres": self.centres}
            def restore(self, state): self.centres = state["centres"]
        def error(predictive, y): return np.mean(predictive.mean.argmax(1) != y)
    """)
    methods = {"m": {"use": "mine.py:Centroids"}, "kept": {"use": "mine.py:Kept"}}
    methods["best"] = {"select": {"methods": "m", "params": {"sharpness": [1e-6, 1]}}}
    methods["blend"] = {"stack": {"methods": "kept", "params": {"sharpness": [1e-6, 1]}}}
    plan = make_plan(
        "results",
        methods=methods,
        metrics={"error": {"use": "mine.py:error", "task": "classes"}},
        datasets={"fashion": {"source": str(write_idx(tmp_path / "images"))}},
        grid=OWN | {"datasets": "fashion", "methods": list(methods)},
    )
    tested = build_report(plan).metrics.sel(split="in_domain")
    assert (tested["accuracy"] == 1).all() and (tested["error"] == 0).all()
    assert (tested["nll"] < 0.01).all()


@pytest.mark.parametrize("method", CORE_METHODS)
def test_every_registered_method_keeps_the_contract(method, capsys):
    for flags in [[], ["--classes"]][: len(built_in(method).tasks)]:
        main(["check", method, *flags])
        output = capsys.readouterr().out
        assert "it predicts alike" in output
        assert "resumes from a checkpoint" in output or method == "mean"  # which has one step


@pytest.mark.parametrize(
    "method",
    [
        "ridge.py:Ridge",
        "training_loop.py:RobustNetwork",
        "libraries.py:gaussian_process",
        "libraries.py:NGBoost",
    ],
)
def test_every_example_keeps_the_contract(method, capsys):
    if method.startswith("libraries"):
        pytest.importorskip("ngboost")
    main(["check", method])
    assert capsys.readouterr().out.endswith(f"{method} keeps the contract.\n")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ({"predict": "bnnbench.Normal(x[:, :1].squeeze(), 1)"}, r"must have the shape \(rows,\)"),
        ({"predict": "bnnbench.Normal(np.random.default_rng().random(len(x)), 1)"}, "same seed"),
        (
            {
                "fit": "self.a = y[0]",
                "predict": "bnnbench.Normal(x[:, 0] + self.a, 1)",
                "more": "    a = 0\n    def state(self): return {}\n    def restore(self, s): pass",
            },
            "Restored from its state, it predicts otherwise: its mean differs",
        ),
    ],
)
def test_check_says_what_is_wrong(code, message):
    write_method(**code)
    with pytest.raises(SystemExit, match=message):
        main(["check", "mine.py:M"])


def test_check_takes_params_and_refuses_a_misspelt_one():
    main(["check", "ridge.py:Ridge", "--params", "alpha=1e-3"])
    with pytest.raises(SystemExit, match="Did you mean 'alpha'"):
        main(["check", "ridge.py:Ridge", "--params", "alhpa=1"])
