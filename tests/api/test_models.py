"""Every method on a user's table, from the file to predictions in the target's units."""

import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import bnnbench
from bnnbench.cli import main
from bnnbench.core.errors import UserError
from bnnbench.methods.registry import built_in
from bnnbench.store.runs import read_run
from bnnbench.targets.scoring import score_run
from tests.methods.contract import CORE_METHODS
from tests.project import ROOT
from tests.stages import make_plan, train_run

BRIEF_SAMPLING = {"chains": 2, "warmup": 10, "samples": 6, "max_tree_depth": 3}


def rows(count=60, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"x": random.normal(5, 2, count), "=side": random.choice(["-a", "b"], count)}
    )
    return frame.assign(
        y=40 + 3 * frame.x + 5 * (frame["=side"] == "b") + random.normal(size=count)
    )


def grid_for(method, network, sigma="inferred"):
    """Only what the method reads, and a short budget if that is among its params."""
    kind = built_in(method)
    return {
        "methods": method,
        "architectures": network if "architecture" in kind.reads else None,
        "sigmas": sigma if "sigma" in kind.reads else None,
    } | getattr(kind, "brief", {})


def fit(folder, method, train=None, test=None, sigma="inferred"):
    folder.mkdir(exist_ok=True)
    (rows() if train is None else train).to_csv(folder / "train.csv", index=False)
    (rows(20, 1) if test is None else test).to_csv(folder / "test.csv", index=False)
    plan = make_plan(
        folder,
        datasets={"t": {"path": str(folder / "train.csv"), "test": str(folder / "test.csv")}},
        grid={"datasets": "t"} | grid_for(method, "1x8", sigma),
        budget={"sampling": BRIEF_SAMPLING},
    )
    return train_run(plan, *plan.runs.values())


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return {method: fit(tmp_path_factory.mktemp(method), method) for method in CORE_METHODS}


def test_models_reloaded_in_a_new_process_give_the_stored_predictions(runs):
    script = """if True:
        import json, sys, bnnbench, pandas
        rows = pandas.read_csv(sys.argv[1])
        for path in sys.argv[2:]:
            found = bnnbench.load(path).predict(rows[rows.columns[::-1]], intervals="gaussian")
            print(json.dumps({name: found[name].values.tolist() for name in found}))
    """
    test_file = runs["gp"].parents[1] / "test.csv"
    output = subprocess.check_output([sys.executable, "-c", script, test_file, *runs.values()])
    for path, line in zip(runs.values(), output.splitlines(), strict=True):
        found, stored = json.loads(line), read_run(path).predictions["in_domain"]
        for name in ("mean", "epistemic_sd", "noise_sd"):
            assert_allclose(found[name], stored[name], rtol=1e-6, err_msg=path.name)
        total = np.hypot(stored["epistemic_sd"], stored["noise_sd"])
        assert_allclose(np.array(found["upper"])[:, 2], stored["mean"] + 1.959964 * total, 1e-6)


@pytest.mark.parametrize("method", CORE_METHODS)
def test_test_rows_change_no_fitted_model(runs, tmp_path, method):
    other = fit(tmp_path, method, test=rows(30, 2).assign(x=100.0, y=-5.0))
    assert_equal(read_run(other).posterior, read_run(runs[method]).posterior)
    assert read_run(other).encoding == read_run(runs[method]).encoding


@pytest.mark.parametrize(
    ("method", "sigmas"),
    [
        *((method, ["inferred"] * 2) for method in ("mfvi", "anchored", "deep-ensemble", "gp")),
        ("mfvi", [1.5, 1500]),
        ("anchored", [{"standardized": 0.2}] * 2),
    ],
)
def test_results_are_in_the_targets_units(tmp_path, method, sigmas):
    found = []
    for factor, sigma in zip((1, 1000), sigmas, strict=True):
        train, test = (frame.assign(y=frame.y * factor) for frame in (rows(), rows(20, 1)))
        run = read_run(fit(tmp_path / str(factor), method, train, test, sigma))
        found.append(score_run(run.target, run.predictions, run.summary, {}))
    one, thousand = (scores["in_domain"] | scores[""] for scores in found)
    for metric in {"rmse", "crps", "mixture_crps", "sigma", "noise_sd_mean"} & set(one):
        assert thousand[metric] == pytest.approx(1000 * one[metric], rel=1e-3)
    for metric in ("log_likelihood", "mixture_log_likelihood"):
        assert thousand[metric] == pytest.approx(one[metric] - math.log(1000), abs=0.01)


def test_bad_input_names_the_cause(runs):
    model = bnnbench.load(runs["gp"])
    with pytest.raises(UserError, match="'x'"):
        model.predict(rows().drop(columns="x"))
    with pytest.raises(UserError, match="between 0 and 1"):
        model.predict(rows(), levels=[90])
    with pytest.raises(UserError, match="does not exist"):
        bnnbench.load("no-such-run.nc")


def test_predict_writes_a_csv_that_is_safe_in_a_spreadsheet(runs, tmp_path):
    given = rows(20, 1).assign(mean="=HYPERLINK(1)", offset="-3")
    given.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    command = ["predict", str(runs["gp"]), str(tmp_path / "new.csv"), "-o"]
    main([*command, str(tmp_path / "out.csv")])
    out = pd.read_csv(tmp_path / "out.csv")
    assert_allclose(out["predicted_mean"], read_run(runs["gp"]).predictions["in_domain"]["mean"])
    assert set(out["'=side"]) == {"'-a", "b"} and set(out["mean"]) == {"'=HYPERLINK(1)"}
    assert set(out["offset"]) == {-3} and "predicted_lower_90" in out
    with pytest.raises(SystemExit, match="is an input, and would be lost"):
        main([*command, str(tmp_path / "new.csv")])


@pytest.mark.parametrize("method", CORE_METHODS)
def test_the_full_distribution_gives_the_stored_density_in_the_targets_units(runs, method):
    test, stored = rows(20, 1), read_run(runs[method]).predictions["in_domain"]
    found = bnnbench.load(runs[method]).distribution(test)
    assert_allclose(found.log_density(test.y), stored["log_density"], rtol=1e-4, atol=1e-4)
    assert_allclose(found.cdf(found.quantile(0.3)), 0.3, atol=1e-6)
    served = bnnbench.load(runs[method]).predict(test, levels=[0.9])
    assert_allclose(found.cdf(served["upper"][:, 0].values), 0.95, atol=2e-3)


def test_a_run_knows_which_rows_of_the_file_each_split_holds(tmp_path):
    frame = rows()
    frame.loc[[0, 7], "y"] = np.nan
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = {"t": {"path": str(tmp_path / "t.csv")}}
    plan = make_plan(tmp_path, datasets=table, grid={"datasets": "t", "methods": "gp"})
    splits = read_run(train_run(plan, *plan.runs.values())).predictions.values()
    assert sorted(np.concatenate([s["table_row"] for s in splits])) == list(frame.dropna().index)
    for split in splits:
        assert_allclose(frame.y[split["table_row"]], split["y"])


def test_a_fill_value_among_the_test_targets_is_scored_and_not_called_divergence(tmp_path):
    test = rows(20, 1)
    test.loc[3, "y"] = 1e25
    densities = read_run(fit(tmp_path, "mfvi", test=test)).predictions["in_domain"]["log_density"]
    assert -np.inf < densities[3] < -1e40 and np.delete(densities, 3).min() > -100


def test_a_model_of_one_feature_takes_a_vector(tmp_path):
    train, test = (frame[["x", "y"]] for frame in (rows(), rows(20, 1)))
    model = bnnbench.load(fit(tmp_path, "gp", train, test))
    assert_equal(
        model.predict(np.arange(3.0))["mean"].values, model.predict([[0], [1], [2]])["mean"].values
    )


@pytest.mark.parametrize(
    "grid",
    [grid_for(method, "2x8") for method in CORE_METHODS]
    + [{"activation": "tanh"}, {"architectures": "70-130-5"}, {"architectures": "own"}],
    ids=str,
)
def test_a_rows_prediction_does_not_depend_on_the_other_rows(tmp_path, grid):
    resnet = f"{ROOT}/examples/resnet.py"
    plan = make_plan(
        tmp_path,
        architectures={"own": {"use": f"{resnet}:resnet"}},
        grid={"architectures": "2x8", "sigmas": "inferred"} | grid,
        budget={"sampling": BRIEF_SAMPLING, "evaluation": {"draws": 70}},
    )
    model = bnnbench.load(train_run(plan, *plan.runs.values()), resnet)
    x, chosen = np.random.default_rng(0).normal(size=(700, 4)), [650, 3, 3, 100]
    together, apart = model.predict(x).isel(row=chosen), model.predict(x[chosen])
    for name in ("mean", "epistemic_sd"):
        assert_allclose(apart[name], together[name], rtol=1e-4, atol=1e-5)
