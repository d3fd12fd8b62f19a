"""The tables that a config lays out, and which columns a model relies on."""

import numpy as np
import pytest

from bnnbench.core.errors import ConfigError
from bnnbench.planning.layouts import placed
from bnnbench.report.figures.importance import importances
from bnnbench.report.tables.custom import custom_tables
from tests.report.latex import compile_document, needs_latex
from tests.report.studies import generated, plan_of, write_table
from tests.stages import build_report, build_study, make_plan

DATASETS = {"a": generated() | {"label": "Set A & co"}, "b": generated(size=200)}
METHODS = {"good": {"label": "Ours_1"}, "bad": {"params": {"shift": [2, 4]}}}
LAYOUTS = {
    "main": {"metrics": ["rmse", "crps"], "caption": "50% better"},
    "one": {"columns": "metric", "metrics": ["rmse", "coverage_90"], "only": {"dataset": "b"}},
    "turned": {"rows": "dataset", "columns": "shift", "only": {"method": "bad"}},
}


def plan_with(folder, layouts):
    tables = {name: {"study": "mine"} | layout for name, layout in layouts.items()}
    return plan_of(folder, DATASETS, METHODS, 4, tables=tables)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return build_report(plan_with(tmp_path_factory.mktemp("custom"), LAYOUTS))


def test_each_model_stands_in_its_own_cell(results):
    main, one, turned = custom_tables(results)
    assert main.header == ["Method", "Set A & co", "b", "Mean rank"] and len(main.parts) == 2
    assert turned.header == ["Dataset", "shift=2", "shift=4"]
    rmse = results.metrics["rmse"].sel(split="in_domain").mean("seed")
    expected = rmse.values[rmse.dataset == "b"]
    for rows, column in ((next(iter(main.parts.values())), 2), (one.parts[""], 1)):
        shown = [float(str(row[column]).split()[0]) for row in rows]
        assert np.abs(shown - expected).max() < 0.051
    assert [float(row[-1]) for row in next(iter(main.parts.values()))] == [1, 2, 3]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [("Ours (new)", "Ours (new)."), ("Ours.\n", "Ours."), ("Is it “better?”", "Is it “better?”")],
)
def test_a_caption_ends_before_the_explanation_begins(results, monkeypatch, typed, shown):
    monkeypatch.setitem(results.study.tables["main"], "caption", typed)
    assert next(custom_tables(results)).caption.startswith(f"{shown} In parentheses")


@needs_latex
def test_they_compile_in_two_columns(results):
    inputs = "".join(rf"\input{{mine/tables/custom-{name}}}" for name in LAYOUTS)
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    text = compile_document(
        results.folder.root, rf"{preamble}\begin{{document}}{inputs}\end{{document}}"
    )
    assert "50% better" in text and "Set A & co" in text


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"rows": "method"}, "share a cell. Add shift"),
        ({"metrics": "rsme"}, "rmse"),
        ({"columns": "datasets"}, "tables.t.columns"),
        ({"only": {"shift": 3}}, "only.shift = 3"),
        ({"study": "other"}, "tables.t.study"),
    ],
)
def test_a_wrong_layout_stops_the_plan(tmp_path, layout, message):
    with pytest.raises(ConfigError, match=message):
        plan_with(tmp_path, {"t": layout})


@pytest.mark.parametrize("sigma", [3, 0.5, 0.1234567, 2e6, 1e-5])
def test_only_finds_a_sigma_as_it_was_typed(tmp_path, sigma):
    layout = {"study": "mine", "only": {"sigma_spec": sigma}}
    study = make_plan(tmp_path, grid={"sigmas": [7, sigma]}, tables={"t": layout}).studies["mine"]
    ((model,),) = placed(study.tables["t"], study.models).values()
    assert model.spec.sigma.value == sigma


def test_shuffling_a_column_costs_what_it_explains(tmp_path):
    table = {"path": write_table(tmp_path / "t.csv", 2500), "drop": "site"}
    grid = {"datasets": "t", "methods": "gp", "architectures": "linear", "sigmas": 1}
    grid["max_rows"] = 500
    results = build_study(make_plan(tmp_path / "results", datasets={"t": table}, grid=grid))
    found = importances(results.models[0])
    # The yield is the depth plus unit noise, so the RMSE goes from 1 to √3.
    width = found.upper["depth"] - found.lower["depth"]
    assert width < 0.25 and found.rise["depth"] == pytest.approx(3**0.5 - 1, abs=0.75 * width)
    assert abs(found.rise["cost $a$"]) < 0.02
