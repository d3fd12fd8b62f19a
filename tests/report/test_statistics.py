"""A study's stored statistics, against the same worked out from its runs with SciPy."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from bnnbench.cli.jobs import score, summaries
from bnnbench.report.results import sampling, statistics
from bnnbench.report.results.model import Estimate
from bnnbench.report.results.study import StudyResults
from bnnbench.report.text.verdicts import judge_coverage, verdict_on
from bnnbench.store.runs import read_run, write_run
from tests.report.studies import LINES, generated, plan_of, write_table
from tests.stages import build_study

METHODS = {
    "right": {},
    "near": {"params": {"shift": 0.02, "jitter": 0.02}},
    "far": {"params": {"shift": 3.0}},
}
SEEDS = 4


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("statistics")
    table = {"path": write_table(folder / "t.csv", 100), "drop": ["site"]}
    datasets = {draws: generated(draws=draws) for draws in ("anew", "once", "resplit")}
    datasets |= {"table": table, "fixed": table | {"test": write_table(folder / "u.csv", 30, 1)}}
    metrics = {"worst": {"use": f"{LINES}:worst", "better": "lower"}}
    return build_study(plan_of(folder, datasets, METHODS, SEEDS, metrics=metrics))


def stored(results, name):
    return pd.read_csv(results.folder.study("mine") / f"{name}.csv")


def row_of(results, dataset, metric):
    rows = stored(results, "differences").set_index(["model", "against", "metric"])
    return rows.loc[f"{dataset}-near", f"{dataset}-right", metric]


def absolute_errors(model):
    return np.array([np.abs(points["y"] - points["mean"]) for points in model.predictions()])


@pytest.mark.parametrize(
    ("dataset", "design", "overlap"),
    [
        ("anew", "independent", 0),
        ("resplit", "resampled", 25 / 75),
        ("table", "resampled", 20 / 80),
    ],
)
def test_splits_that_differ_get_the_t_test_with_their_overlap(results, dataset, design, overlap):
    right, near, _ = (absolute_errors(m) for m in results.by_dataset[dataset])
    differences, row = (near - right).mean(axis=1), row_of(results, dataset, "mae")
    t = stats.ttest_1samp(differences, 0).statistic / np.sqrt(1 + SEEDS * overlap)
    assert (row.design, row.seeds) == (design, SEEDS)
    assert row.difference == pytest.approx(differences.mean())
    assert row.p_value == pytest.approx(2 * stats.t(SEEDS - 1).sf(abs(t)))


@pytest.mark.parametrize("dataset", ["once", "fixed"])
def test_a_shared_split_counts_the_noise_of_its_rows(results, dataset):
    models = results.by_dataset[dataset]
    right, near, _ = (absolute_errors(model) for model in models)
    errors = [stats.sem((near - right).mean(axis=axis)) for axis in (0, 1)]
    row = row_of(results, dataset, "mae")
    assert row.design == "shared" and row.standard_error == pytest.approx(np.hypot(*errors))
    # It is the same for every seed, and is not therefore certain.
    assert models[0].estimate("mae").standard_error == pytest.approx(stats.sem(right[0]))
    assert row_of(results, dataset, "worst")[["standard_error", "p_holm"]].isna().all()


def test_one_split_of_groups_counts_each_group_once(tmp_path):
    table = {"path": write_table(tmp_path / "t.csv", 200), "group": "site"}
    results = build_study(plan_of(tmp_path, {"t": table}, {"right": {}}, 1))
    by_site = absolute_errors(*results.models).reshape(-1, 5).mean(axis=1)
    found = results.models[0].estimate("mae")
    assert found[2:4] == pytest.approx(stats.ttest_1samp(by_site, 0).confidence_interval())


def test_holms_family_is_the_pairs_of_one_dataset_and_metric(results, monkeypatch):
    def against_the_best(rows):
        rows = rows.query("dataset == 'anew' and metric == 'rmse' and model == 'anew-far'")
        return rows.nsmallest(1, "p_value").iloc[0]

    everyone = stored(results, "differences")
    least = everyone.query("dataset == 'anew' and metric == 'rmse'").nsmallest(1, "p_value").iloc[0]
    assert least.p_holm == pytest.approx(3 * least.p_value)
    monkeypatch.setattr(statistics, "MOST_PAIRED", 2)
    fewer = statistics.statistics([results.by_dataset["anew"]])["differences"]
    assert len(fewer.query("metric == 'rmse'")) == 4
    assert against_the_best(fewer).p_holm == pytest.approx(3 * against_the_best(fewer).p_value)


def test_mean_ranks_and_both_formats(results):
    means = results.metrics["log_likelihood"].sel(split="in_domain").mean("seed").values
    losses, ranks = -means.reshape(5, 3), results.ranks("log_likelihood").loc[list(METHODS)]
    assert list(ranks.mean_rank) == pytest.approx(stats.rankdata(losses, axis=1).mean(axis=0))
    assert ranks.friedman_p.iloc[0] == pytest.approx(stats.friedmanchisquare(*losses.T).pvalue)
    with xr.open_datatree(results.folder.study("mine") / "statistics.nc") as tree:
        assert set(tree.children) == {"means", "differences", "ranks", "times"}
        for name, group in tree.children.items():
            table = stored(results, name)
            found = group.to_dataset().to_dataframe()[table.columns].reset_index(drop=True)
            pd.testing.assert_frame_equal(found, table, check_dtype=False)


def test_an_entrant_that_lacks_a_dataset_is_left_out_of_the_ranks(results):
    lacking = [model for model in results.by_dataset["once"] if model.name != "once-near"]
    ranks = statistics.statistics([results.by_dataset["anew"], lacking])
    assert list(ranks["ranks"].query("metric == 'rmse'").entrant) == ["right", "far"]


def test_the_verdict_claims_only_what_the_test_shows(results):
    text = verdict_on(results.by_dataset["table"])
    assert "significantly better than “far”." in text and "cannot tell it from “" in text


def test_a_wide_lead_that_few_seeds_cannot_confirm_is_not_called_a_tie(tmp_path):
    methods = {"right": {}, "erratic": {"params": {"shift": 30.0, "jitter": 40.0}}}
    text = verdict_on(build_study(plan_of(tmp_path, {"d": generated()}, methods, 2)).models)
    assert "ahead of “erratic” for every seed, but not significantly" in text
    assert "cannot tell" not in text


@pytest.mark.parametrize(
    ("lower", "mean", "upper", "of_intervals", "of_sets"),
    [
        (0.6, 0.7, 0.8, "is too few", "is too few"),
        (0.86, 0.87, 0.88, "is slightly too few", "is slightly too few"),
        (0.27, 0.9, 0.99, "too few rows to tell whether they hold", "whether they hold"),
        (0.82, 0.93, 0.97, "is about right", "is about right"),
        (0.88, 1.0, 1.0, "may be chance", "may be chance"),
        (0.92, 0.93, 0.94, "is slightly too many", "is enough"),
        (0.97, 0.98, 0.99, "is too many", "is enough"),
    ],
)
def test_coverage_is_judged_by_its_whole_interval(lower, mean, upper, of_intervals, of_sets):
    covered = Estimate(mean, lower=lower, upper=upper)
    assert judge_coverage(covered, may_overcover=False).endswith(of_intervals)
    assert judge_coverage(covered, may_overcover=True).endswith(of_sets)


def test_times_are_read_like_metrics_where_a_run_has_them(tmp_path):
    plan = plan_of(tmp_path, {"d": generated()}, {"right": {}}, 3)
    stem = build_study(plan).models[0].runs[2]
    run = read_run(path := plan.folder.run(stem))
    write_run(path, replace(run, provenance=run.provenance | {"core_seconds": 123.0}))
    score.score(plan, stem, path, 0)
    summaries.aggregate(plan, "mine", plan.folder.stamp("mine/aggregate", "1"))
    results = StudyResults.read(plan, "mine")
    assert results.models[0].values("seconds")[2] == run.provenance["seconds"]
    assert 123 in results.models[0].values("core_seconds") and "seconds" not in results.metrics


@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04 cut short"])
def test_the_cached_terms_spare_reading_the_runs_and_change_no_number(tmp_path, content):
    results = build_study(plan_of(tmp_path, {"d": generated(draws="once")}, METHODS, 2))
    with mock.patch.object(sampling, "row_terms", side_effect=AssertionError):
        cached = statistics.statistics([results.models])
    for path in results.folder.root.glob("scores/*.npz"):
        path.unlink() if content is None else path.write_bytes(content)
    for name, table in statistics.statistics([results.models]).items():
        pd.testing.assert_frame_equal(table, cached[name], check_exact=True)


def test_an_interval_stops_at_zero_only_where_the_score_does(tmp_path):
    metrics = {"worst": {"use": f"{LINES}:worst", "better": "lower"}}
    found = build_study(plan_of(tmp_path, {"few": generated(size=12)}, METHODS, 2, metrics=metrics))
    cut, signed = ["rmse", "crps"], ["log_likelihood", "mixture_log_likelihood", "worst"]
    means = stored(found, "means").query(f"split == 'in_domain' and metric in {cut + signed}")
    uncut = means["mean"] - stats.t(1).ppf(0.975) * means.standard_error
    assert set(means.metric[uncut < 0]) == {*cut, *signed}
    expected = uncut.where(means.metric.isin(signed), uncut.clip(lower=0))
    assert means.lower.tolist() == pytest.approx(expected.tolist())
