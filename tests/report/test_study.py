"""A study's metrics, tables and comparison, from a few epochs of a published model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnnbench.config.load import load_settings
from bnnbench.papers.honsi2023 import comparison
from bnnbench.papers.honsi2023.conclusions import COVERS, MATCHES, OVERFITS, UNDERFITS, verdicts
from bnnbench.papers.honsi2023.tables import baselines_table, selection_table
from bnnbench.planning import planner
from bnnbench.report.tables.table import Bold
from bnnbench.store.runs import read_run
from tests.report.studies import contents, untrained
from tests.stages import build_study, make_plan

GRID = {
    "datasets": "multisin10-s05",
    "architectures": "linear",
    "sigmas": [0.5, "inferred"],
    "protocol": ["thesis", "standard"],
    "seeds": [3, 7],
    "training": {"epochs": 300, "batch_size": 512},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return build_study(make_plan(tmp_path_factory.mktemp("study"), grid=GRID))


def test_metrics_are_labelled_in_both_files(results):
    model = results.study.models[1]
    points = read_run(results.folder.run(model.runs[7])).predictions["in_domain"]
    rmse = np.sqrt(np.mean((points["y"] - points["mean"]) ** 2))
    cell = results.metrics["rmse"].sel(
        model="multisin10-linear-sl-thesis", seed=7, split="in_domain"
    )
    assert cell.item() == pytest.approx(rmse)
    assert (cell["sigma_spec"].item(), cell["protocol"].item()) == ("inferred", "thesis")
    rows = pd.read_csv(results.folder.study("mine") / "metrics.csv", keep_default_na=False)
    header = "model,dataset,method,architecture,sigma_spec,seed,split,metric,value,protocol"
    assert ",".join(rows.columns) == header
    values = rows.set_index(["model", "seed", "split", "metric"])["value"]
    assert values[model.name, 7, "in_domain", "rmse"] == pytest.approx(rmse)
    assert values[model.name, 7, "", "sigma"] == pytest.approx(6.71, abs=0.02)


def test_the_errors_table_has_the_published_sigma_and_states_its_budget(results):
    table = next(item for item in contents(results) if item.name == "errors-multisin10-s05")
    assert list(table.parts) == ["Train", "In domain", "Out of domain"]
    assert table.parts["Train"][1][:3] == ("multisin10-linear-sl-thesis", "2", "6.71 ± 0.42")
    assert table.header[-1] == "Gaussian log-likelihood"
    assert "2 seeds, 300 epochs and 1 particle, short of the thesis's" in table.caption


def test_only_the_same_model_on_the_same_data_is_compared(results):
    cells = comparison.compare(results.models)
    assert set(cells.model) == {"multisin10-linear-s05-thesis", "multisin10-linear-sl-thesis"}
    assert cells.shorter_budget.all() and len(cells) == 44
    assert cells[
        cells.metric.isin(["rmse", "sigma"]) & (cells.split != "out_of_domain")
    ].agrees.all()
    models = [
        replace(model, spec=replace(model.spec, dataset=replace(model.spec.dataset, seed=1)))
        for model in results.models
    ]
    assert comparison.compare(models).empty


def test_the_agreement_rule():
    assert comparison.agrees(-10.5, -10, 0.2) and not comparison.agrees(-10.52, -10, 0.2)


def made_up(plan, numbers):
    """Results in which each model has its own (σ, train RMSE, test RMSE, test log-likelihood)."""
    scores = {}
    for model, (sigma, train, test, likelihood) in zip(
        plan.studies["mine"].models, numbers, strict=True
    ):
        held_out = {"rmse": test, "log_likelihood": likelihood}
        splits = {"train": {"rmse": train}, "in_domain": held_out, "validation": held_out}
        scores |= dict.fromkeys(model.runs.values(), splits | {"": {"sigma": sigma}})
    return untrained(plan, scores=scores)


def test_conclusions_can_hold_and_fail(tmp_path):
    grid = {"architectures": ["2x8", "linear"], "sigmas": [0.1, 0.5, 5, "inferred"]}
    plan = make_plan(tmp_path, grid=grid)
    large = [(0.1, 0.2, 1, -9), (0.5, 0.5, 0.6, -1), (5, 2, 2, -3), (0.7, 0.6, 0.7, -1)]
    small = [(0.1, 6, 6, -99), (0.5, 6, 6, -50), (5, 6, 6, -4), (6, 6, 6, -3)]
    found = verdicts(made_up(plan, large + small).models)
    assert {name: [verdict.holds for verdict in group] for name, group in found.items()} == {
        OVERFITS: [True, False],
        UNDERFITS: [True, False],
        MATCHES: [False],
        COVERS: [True],
    }


def test_selection_picks_the_lowest_validation_loss(tmp_path):
    plan = make_plan(tmp_path, grid={"architectures": ["2x8", "1x8", "linear"]})
    (table,) = selection_table(made_up(plan, [(1, 1, 1, -3), (1, 2, 2, -2), (1, 3, 3, -4)]))
    assert [row[0] for row in table.parts["small"] if isinstance(row[0], Bold)] == ["small-1x8-s05"]


def test_the_thesis_baselines():
    plan = planner.make_plan(load_settings({"preset": "thesis"}))
    (table,) = baselines_table(untrained(plan, "sigma-extremes"))
    assert [list(row[1:4]) for row in table.parts[""]] == [
        ["3x256", "134,657", "0.3"],
        ["3x64", "9,089", "0.5"],
        ["3x512", "536,577", "0.5"],
    ]


def test_a_linear_fit_that_sigma_leaves_alone_neither_overfits_nor_underfits(tmp_path):
    grid = {"methods": "gp", "architectures": "linear", "sigmas": [0.05, 0.5, 1]}
    judged = verdicts(build_study(make_plan(tmp_path, grid=grid)).models)
    assert [verdict.holds for group in judged.values() for verdict in group] == [False, False]
