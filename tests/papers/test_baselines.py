"""The shipped scores: what they are of, that training gives them again, and a study on them."""

import pytest

from bnnbench.config.load import load_settings
from bnnbench.core.errors import UserError
from bnnbench.datasets.kinds import build
from bnnbench.fitting.fit import fit
from bnnbench.planning.planner import make_plan
from bnnbench.store import baselines
from bnnbench.targets.scoring import score_run
from tests.project import ROOT
from tests.stages import build_report

SHARED = ROOT.parent / "shared" / "data"
needs_copies = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared/data")


def planned(folder, study, **settings):
    usual = {"results_dir": str(folder), "data_dir": str(SHARED), "baselines": "shipped"}
    return make_plan(load_settings(usual | {"run": study} | settings))


@pytest.mark.parametrize("study", ["density-suite", "arena", "uci-leaderboard"])
def test_each_study_has_all_its_baselines(tmp_path, study):
    plan = planned(tmp_path, study)
    assert not plan.runs and all(model.shipped for model in plan.studies[study].models)


@needs_copies
@pytest.mark.parametrize(
    ("study", "name"),
    [
        ("density-suite", "density-abalone-boosting"),
        ("arena", "arena-anneal-boosting"),
        ("uci-leaderboard", "yacht-gp-1x50-sl"),
        pytest.param("density-suite", "density-space_ga-auto", marks=pytest.mark.slow),
    ],
)
def test_training_gives_them_again(tmp_path, study, name):
    """Another processor rounds otherwise, which sends a sampler along another path."""
    (model,) = (m for m in planned(tmp_path, study).studies[study].models if m.name == name)
    run = fit(model.spec, build(model.spec.dataset, SHARED)).run
    ours = score_run(run.target, {"in_domain": run.predictions["in_domain"]}, {}, {})["in_domain"]
    theirs, metric = baselines.shipped_scores(model.runs[0])["in_domain"], run.target.loss
    assert ours[metric] == pytest.approx(theirs[metric], rel=0.03 if "auto" in name else 1e-3)


def with_linear(folder, study, datasets, **settings):
    grid = {
        "datasets": datasets,
        "methods": ["auto", "boosting"],
        "seeds": 1 + 4 * (study != "arena"),
    }
    methods = {"linear": {"use": "sklearn.linear_model:BayesianRidge"}}
    return planned(
        folder, "mine", studies={"mine": grid}, methods=methods, add_methods="linear", **settings
    )


@needs_copies
@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "datasets"),
    [
        ("density", ["density-cpu_act", "density-pol"]),
        ("arena", ["arena-airfoil", "arena-insurance"]),
    ],
)
def test_an_added_method_is_ranked_and_tested_with_no_baseline_trained(tmp_path, study, datasets):
    plan = with_linear(tmp_path, study, datasets)
    assert {run.spec.use.name for run in plan.runs.values()} == {"BayesianRidge"}
    results = build_report(plan)
    assert results.ranks("mixture_log_likelihood").index[-1] == results.models[-1].entrant
    tests = results.statistics["differences"].query("metric == 'mixture_log_likelihood'")
    assert (
        tests[tests.model.str.contains("linear") & tests.against.str.contains("auto")].p_holm.max()
        < 0.01
    )
    page = (tmp_path / "report.html").read_text()
    assert (
        "“linear” is in place 3" in page and "(published)" in page and "ship with bnnbench" in page
    )
    assert (tmp_path / "mine" / "figures" / "critical-difference.png").exists()


@needs_copies
def test_other_test_rows_are_not_compared(tmp_path, monkeypatch):
    plan = with_linear(tmp_path, "arena", ["arena-airfoil"])
    monkeypatch.setitem(baselines.shipped()[plan.studies["mine"].models[0].runs[0]], "targets", "0")
    with pytest.raises(UserError, match="are not those that the shipped scores were made on"):
        build_report(plan)
