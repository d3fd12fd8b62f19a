"""`bnnbench.compare` and `bnnbench.run`, and the winner that a comparison keeps."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import bnnbench
from bnnbench.cli import main
from bnnbench.core.errors import UserError
from bnnbench.launch.field import Field, read_targets
from tests.project import tiny

pytestmark = pytest.mark.slow


def plant(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.normal(size=rows), "site": random.choice(["a", "b"], rows)})
    frame["heat"] = 100 + 10 * frame.x + 5 * (frame.site == "a") + 2 * random.normal(size=rows)
    frame["state"] = np.where(frame.x + 0.3 * random.normal(size=rows) > 0, "on", "off")
    return frame


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return bnnbench.compare(
        plant(500, 0),
        ["heat", "state"],
        methods=["linear", "mean"],
        name="plant",
        splits=2,
        results_dir=tmp_path_factory.mktemp("library") / "results",
    )


def test_each_target_gets_a_ranking_a_verdict_and_a_model_of_all_rows(found):
    heat, baseline = found.ranking.query("target == 'heat'").itertuples()
    assert heat.rmse == pytest.approx(2, rel=0.15) and baseline.model == "mean"
    assert baseline.rmse == pytest.approx(plant(500, 0).heat.std(), rel=0.15)
    assert found.verdict.count("linear” has the best test NLL") == 2
    assert repr(found).startswith("On heat, the best model") and "On state, the" in found.summary
    for model in found.models.values():
        assert list(model.encoding.kinds) == ["x", "site"]
    assert found.models["heat"].run.target.mean == pytest.approx(plant(500, 0).heat.mean())
    with pytest.raises(UserError, match="heat or state"):
        _ = found.model


@pytest.mark.parametrize("intervals", ["gaussian", "full", "conformal"])
def test_quantiles_and_tails_are_those_of_the_truth(found, intervals):
    new, truth = pd.DataFrame({"x": [0.5], "site": ["a"]}), norm(110, 2)
    result = found.models["heat"].predict(new, [0.8], intervals, [0.1, 0.5], [108, 113]).sel(row=0)
    assert_allclose(result["quantiles"], truth.ppf([0.1, 0.5]), atol=0.5)
    assert_allclose(result["probability_above"], truth.sf([108, 113]), atol=0.06)
    assert_allclose(result["lower"], result["quantiles"][0])


def test_predict_finds_the_winners_from_the_results_folder(found, tmp_path, capsys):
    new = plant(200, 1)
    new[["site", "x"]].to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", str(found.report.parents[1]), str(tmp_path / "new.csv")]
    main([*command, "--quantiles", "0.05", "--above", "100"])
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (table["state_prediction"] == new.state).mean() > 0.85
    assert_allclose(table["heat_quantile_5"], table["heat_lower_90"])
    assert ((table["heat_probability_above_100"] > 0.5) == (new.heat > 100)).mean() > 0.85
    main([*command, "--target", "heat"])
    assert capsys.readouterr().out.startswith("site,x,mean,")
    with pytest.raises(SystemExit, match="between 0 and 1"):
        main([*command, "--levels", "90"])


def test_run_gives_each_studys_metrics(tmp_path):
    grid = {"methods": "mean", "architectures": None, "sigmas": None}
    metrics = bnnbench.run(tiny(results_dir=tmp_path, grid=grid))["mine"].sel(split="train")
    assert metrics["rmse"].item() == pytest.approx(metrics["predictive_sd_mean"].item(), rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "boostng"}, "boosting"),
        ({"methods": [dict]}, "save your method in a file"),
        ({"effort": "great"}, "low"),
        ({"name": "uci-gap"}, "built-in study"),
        ({"name": "../up"}, "up"),
        ({"target": "state", "methods": "gp"}, "gp cannot predict classes"),
        ({"tme": "x"}, "time"),
    ],
)
def test_a_wrong_option_is_refused_before_any_run(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        bnnbench.compare(plant(30, 0), **{"target": "heat", "results_dir": tmp_path} | options)
    assert not (tmp_path / "runs").exists()


def test_the_usual_field_leaves_out_what_cannot_classify(tmp_path):
    plant(30, 0).to_csv(tmp_path / "t.csv", index=False)

    def methods(target):
        config = Field([], "medium").config("c", read_targets(tmp_path / "t.csv", [target], {}), 1)
        return {grid["methods"] for grid in config["studies"]["c"]}

    assert methods("state") == methods("heat") - {"mfvi", "gp"}
    assert {"auto", "boosting", "mean", "mfvi", "gp"} < methods("heat")


@pytest.mark.parametrize(
    ("effort", "rows", "splits", "of_auto"),
    [("medium", 30, 5, 1), ("medium", 20_001, 1, 0.5), ("high", 20_001, 3, 3)],
)
def test_the_budget_follows_the_effort_and_the_rows(tmp_path, effort, rows, splits, of_auto):
    plant(rows, 0).to_csv(tmp_path / "t.csv", index=False)
    config = Field(["auto"], effort).config("c", read_targets(tmp_path / "t.csv", [], {}), None)
    assert (config["budget"]["seeds"], config["studies"]["c"][0]["effort"]) == (splits, of_auto)
