"""A report ranks, words and draws each run by its full distribution, whatever its method."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bnnbench.cli.jobs import score, summaries
from bnnbench.distributions.base import FORM
from bnnbench.report.figures.fits import fit_plots
from bnnbench.report.figures.numbers import calibration_plot, predictions_plot
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.metrics import metric_tables, ranking_table
from bnnbench.report.text.verdicts import verdict_on
from bnnbench.store.runs import read_run, write_run
from tests.report.studies import LINES, contents
from tests.stages import build_study, make_plan

HUMPS = f"{LINES}:Humps"
METHODS = {
    name: {"use": HUMPS, "params": {"gives": name}} for name in ("mixture", "samples", "bell")
}
METHODS["both"] = {"stack": {"methods": ["mixture", "bell"]}}
TRUE_LOG_LIKELIHOOD = -stats.norm(0, 0.3).entropy() - np.log(2)
TRUE_95TH_PERCENTILE = stats.norm(3, 0.3).ppf(0.9)


def study_of(folder, methods, dataset="humps"):
    grid = {"datasets": dataset, "methods": methods, "architectures": None, "sigmas": None}
    wave = {
        "function": "wave",
        "dimensions": 1,
        "n_train": 50,
        "n_test": 30,
        "bound": 2,
        "noise": 1,
    }
    datasets = {"humps": {"use": f"{LINES}:two_humps"}, "wave": wave}
    return build_study(
        make_plan(folder, datasets=datasets, methods=METHODS, grid=grid | {"seeds": 2})
    )


def value(cell):
    return float(cell.split()[0].replace("−", "-"))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("shapes"), ["bell", "mixture", "both"])


@pytest.fixture(params=["mixture", "both"])
def rivals(request, results):
    """The Gaussian, and either the user's mixture or the stack, as if they were alone."""
    return [model for model in results.models if model.label in ("bell", request.param)]


def test_the_ranking_sees_the_shape_that_the_gaussian_scores_miss(rivals):
    bell, shaped = rivals
    assert shaped.mean("log_likelihood") == pytest.approx(bell.mean("log_likelihood"), abs=0.01)
    table = ranking_table(rivals)
    assert table.header[3:] == ["Log-likelihood", "RMSE", "CRPS", "90% coverage"]
    best, worst = table.parts[""]
    assert best[1] == shaped.label and value(best[5]) < value(worst[5]) - 0.1
    assert value(best[3]) == pytest.approx(TRUE_LOG_LIKELIHOOD, abs=0.12)
    assert value(best[6]) == pytest.approx(0.9, abs=0.05) and value(worst[6]) == 1
    verdict = verdict_on(rivals)
    assert f"“{shaped.label}” has the best test log-likelihood" in verdict
    assert "cover 90% of the test rows" in verdict


def test_the_figures_draw_the_full_distribution(rivals):
    curves = [line.get_xydata().T for line in calibration_plot(rivals).axes.lines[:2]]
    bell, shaped = (np.abs(covered - level).max() for level, covered in curves)
    assert shaped < 0.12 and bell > 0.5
    bell, shaped = (axes.collections[0].get_segments() for axes in predictions_plot(rivals).panels)
    assert np.array(shaped)[:, 1, 1] == pytest.approx(TRUE_95TH_PERCENTILE, abs=0.12)
    assert np.array(bell)[:, 1, 1] == pytest.approx(1.645 * 3, abs=0.15)


def test_no_general_table_or_caption_has_a_gaussian_score(results):
    items = contents(results)
    words = str([(item.caption, getattr(item, "header", "")) for item in items])
    assert "CRPS" in words and "Gaussian" not in words and "Mixture" not in words
    errors = next(item for item in items if item.name == "errors-humps")
    assert value(errors.parts["In domain"][1][-1]) == pytest.approx(TRUE_LOG_LIKELIHOOD, abs=0.12)


def test_a_fit_is_drawn_between_its_quantiles(tmp_path):
    (model,) = study_of(tmp_path, "mixture", "wave").models
    (plot,), sizes = fit_plots([model]), np.abs(model.content().splits["train"].y)
    top = plot.axes.collections[0].get_paths()[0].vertices[:, 1].max()
    below = stats.norm([-sizes.mean(), sizes.mean()], sizes.std()).cdf(top).mean()
    assert below == pytest.approx(stats.norm.cdf(3), abs=1e-6)


def test_samples_have_no_density_so_all_are_ranked_by_crps(tmp_path):
    table = ranking_table(study_of(tmp_path, ["bell", "samples"]).models)
    assert table.header[3] == "CRPS" and [row[1] for row in table.parts[""]] == ["samples", "bell"]


def test_runs_that_kept_no_shape_show_their_gaussian_scores_under_that_name(tmp_path):
    plan = study_of(tmp_path, "mixture").plan
    for stem in plan.runs:
        run = read_run(path := plan.folder.run(stem))
        bare = {
            split: {name: values for name, values in stored.items() if not name.startswith(FORM)}
            for split, stored in run.predictions.items()
        }
        write_run(path, replace(run, predictions=bare))
        score.score(plan, stem, path, 0)
    summaries.aggregate(plan, "mine", plan.folder.stamp("mine/aggregate", "1"))
    models = StudyResults.read(plan, "mine").models
    table = ranking_table(models)
    assert table.header[3:] == ["Log-likelihood", "RMSE", "Gaussian CRPS", "Gaussian 90% coverage"]
    assert value(table.parts[""][0][3]) == pytest.approx(TRUE_LOG_LIKELIHOOD, abs=0.12)
    assert "calibration-humps" in [table.name for table in metric_tables(models) if table]
    assert "Its 90% intervals cover 100%" in verdict_on(models)
