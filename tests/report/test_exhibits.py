"""The tables and figures that compare, and the page that leads with them."""

import html
import re
from dataclasses import replace

import pytest

from bnnbench.report.figures.ranking import critical_difference_plot, ranking_plot
from bnnbench.report.figures.sweeps import sweep_plots
from bnnbench.report.figures.unsure import unsure_plot
from bnnbench.report.page.contents import findings
from bnnbench.report.page.documents import latex_document
from bnnbench.report.results.scores import headline, score_of
from bnnbench.report.results.study import Conventions
from bnnbench.report.tables import across, latex
from bnnbench.report.tables.metrics import metric_tables, ranking_table
from bnnbench.report.tables.table import Bold, TextTable, Underlined
from tests.report.latex import compile_document, needs_latex
from tests.report.studies import contents, generated, plan_of, write_table
from tests.stages import build_report, build_study

LABEL = "R&D $5% <b>"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Three shifts on seven sizes of one shared split: none, one too small to tell, and a large."""
    datasets = {"rows": generated(draws="once", size=[*range(100, 800, 100)]) | {"label": "Set_1"}}
    methods = {"line": {"label": LABEL, "params": {"shift": [3.0, 0.0, 0.001]}}}
    return build_study(plan_of(tmp_path_factory.mktemp("exhibits"), datasets, methods, 1))


def table_of(results):
    return across.by_dataset_table(results, headline(results.models))


def test_the_best_is_bold_and_its_equal_is_underlined(results):
    table = table_of(results)
    *close, far = table.parts[""]
    assert table.header[:2] == ["Method", "Set_1, size=100"] and table.header[-1] == "Mean rank"
    assert (far[0], far[-1]) == (f"{LABEL}, shift=3.0", "3.0") and {*map(type, far)} == {str}
    for dataset, *cells in zip(results.study.datasets, *(row[1:-1] for row in close), strict=True):
        best = max(m.mean("log_likelihood") for m in results.by_dataset[dataset])
        assert {*map(type, cells)} == {Bold, Underlined}
        assert float(cells[0].split()[0].replace("−", "-")) == pytest.approx(best, abs=0.06)


def test_many_datasets_become_the_rows(results, monkeypatch):
    wide = table_of(results)
    monkeypatch.setattr(across, "_MOST_COLUMNS", 6)
    tall = table_of(results)
    assert [row[0] for row in tall.parts[""]] == wide.header[1:]
    assert [type(row[1]) for row in tall.parts[""]] == [*map(type, wide.parts[""][0][1:])]


@needs_latex
def test_the_table_goes_into_a_two_column_article_as_it_is(results, tmp_path):
    narrow = TextTable("narrow", "Narrow.", ["a", "b"], may_span=True)
    narrow.add("†1", Underlined("2"))
    wide, single = (latex.table(table, "mine") for table in (table_of(results), narrow))
    assert wide.startswith(r"\begin{table*}") and single.startswith(r"\begin{table}")
    assert r"\label{tab:mine:by-dataset-log_likelihood}" in wide
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    assert "Mean rank" in compile_document(tmp_path, rf"{start}x{wide}{single}\end{{document}}")
    assert "Mean rank" in compile_document(tmp_path, latex_document([wide]))


def test_the_diagram_and_the_verdict_part_only_the_large_shift(results):
    (plot,) = critical_difference_plot(results, score_of(results.models, "rmse"))
    bars = [list(line.get_xdata()) for line in plot.figure.axes[0].lines if line.get_gid()]
    assert bars[0] == list(results.ranks("rmse").mean_rank[:2])
    verdict, *places = findings(results)
    assert places[-1].startswith(f"“{LABEL}, shift=3.0” is in place 3")
    assert f"better than for “{LABEL}, shift=3.0”, but the test cannot tell it" in verdict


def test_a_ranking_is_hollow_where_it_is_significantly_worse(results):
    (plot,) = ranking_plot(results.by_dataset[results.study.datasets[0]])
    points = [line for line in plot.figure.axes[0].lines if line.get_marker() == "o"]
    assert [point.get_markerfacecolor() == "white" for point in points] == [False, False, True]


def test_each_swept_number_gets_its_plot(results):
    shift, size = sweep_plots(results.models)
    assert (shift.name, size.name) == ("sweep-shift", "sweep-size")
    assert (len(shift.figure.axes), len(size.figure.axes)) == (7, 1)
    means = [model.mean("mixture_log_likelihood") for model in results.models]
    assert shift.figure.axes[0].lines[0].get_xydata().tolist() == [
        [0, means[1]],
        [0.001, means[2]],
        [3, means[0]],
    ]
    assert list(size.figure.axes[0].lines[0].get_ydata()) == means[::3]


def test_a_paper_may_choose_the_sign(results):
    theirs = replace(results, conventions=Conventions(uses_nll=lambda study: True))
    dataset = results.study.datasets[0]
    ours, flipped = (ranking_table(each.by_dataset[dataset]) for each in (results, theirs))
    assert (ours.header[3], flipped.header[3]) == ("Log-likelihood", "NLL")
    assert [f"−{row[3]}" for row in flipped.parts[""]] == [row[3] for row in ours.parts[""]]
    tables = [
        *metric_tables(theirs.by_dataset[dataset]),
        table_of(theirs),
        across.mean_rank_table(theirs),
    ]
    assert "og-likelihood" not in str(tables) + str(findings(theirs))
    assert not tables[0].parts["In domain"][0][-1].startswith("−")


def test_conformal_models_are_named_and_shown_with_their_own_intervals(tmp_path):
    grid = {"conformal": ["none", "scaled"], "calibration_fraction": 0.5}
    results = build_study(plan_of(tmp_path, {"d": generated()}, {"line": {}}, 2, grid))
    table = ranking_table(results.models)
    rows = {row[1]: row for row in table.parts[""]}
    assert rows.keys() == {"line", "line, scaled conformal"}
    # Conformal intervals have no density and no CRPS, so the score that all have ranks.
    assert (table.header[3], table.header[-1]) == ("90% interval score", "90% coverage")
    covered = float(rows["line, scaled conformal"][-1].split()[0])
    assert covered == pytest.approx(results.models[1].mean("mixture_coverage_90"), abs=0.006)


def test_the_page_leads_with_the_verdict_and_finds_where_the_model_is_unsure(tmp_path):
    table = {"path": write_table(tmp_path / "t.csv", 200), "drop": ["site"]}
    fan = {"label": LABEL, "params": {"fans_out": True}}
    methods = {"fan": fan, "far": {"params": {"shift": 3.0}}}
    results = build_report(plan_of(tmp_path, {"t": table}, methods, 3))
    page = results.folder.page.read_text()
    order = [f"“{html.escape(LABEL)}” has the best", "with 95% intervals", "Calibration on t"]
    order += ["against observed yield", "is unsure on t", "<table>", "more tables", "± 2 SD"]
    assert sorted(order, key=page.index) == order and LABEL not in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    fanning, constant = results.models
    (plot,) = unsure_plot(fanning)
    assert plot.figure.axes[0].get_xlabel() == r"cost \$a\$"
    assert list(sds := plot.figure.axes[0].lines[0].get_ydata()) == sorted(sds)
    assert not list(unsure_plot(constant))
    names = [(type(item), item.name) for item in contents(results)]
    assert len(set(names)) == len(names)
