"""The plain verdict on a user's table, the figures beside it, and decisions among classes."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import bnnbench
from bnnbench.cli import main
from bnnbench.core.errors import UserError
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.fitting.conformal import conformal_scores, with_scores_of
from bnnbench.launch import messages, pace
from bnnbench.report.figures import classes, numbers
from bnnbench.report.figures.importance import column_plots
from bnnbench.report.page.contents import openings, summary
from bnnbench.report.results.tested import by_class, pooled_classes
from bnnbench.report.text.captions import budget
from bnnbench.report.text.numbers import rounded, share
from bnnbench.targets.classes import Classes
from tests.report.studies import untrained
from tests.stages import build_study, make_plan

JARGON = re.compile(r"likelihood|NLL|RMSE|signific|standard|interval|R-hat|seed|cover|\bp [=<]")


def frame_of(rows, seed=0):
    random = np.random.default_rng(seed)
    x, other, noise = random.normal(size=(3, rows))
    is_ill = random.random(rows) < 1 / (1 + np.exp(3.6 - x))
    targets = {"y": 10 * x + noise, "noise": noise, "cost": np.exp(x + noise)}
    return pd.DataFrame({"x": x, "other": other, "ill": np.where(is_ill, "yes", "no"), **targets})


def study_of(folder, rows, targets, seeds=1, keys=None, **grid):
    frame_of(rows).to_csv(folder / "t.csv", index=False)
    table = {"path": str(folder / "t.csv"), "features": ["x", "other"]} | (keys or {})
    grids = [
        {"datasets": name, "methods": methods, "seeds": seeds}
        | {"architectures": "linear", "sigmas": "inferred" if name != "ill" else None}
        | ({"architectures": None, "sigmas": None} if methods == "mean" else grid)
        for name, methods in targets.items()
    ]
    datasets = {name: table | {"target": name} for name in targets}
    plan = make_plan(folder / "results", datasets=datasets, studies={"mine": grids})
    return build_study(plan)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    targets = {"y": "laplace", "noise": "laplace", "cost": "laplace", "ill": ["laplace", "mean"]}
    return study_of(tmp_path_factory.mktemp("openings"), 4000, targets)


@pytest.fixture(scope="module")
def run(results):
    return results.folder.run(results.by_dataset["ill"][0].runs[0])


def test_three_plain_sentences_come_first(results):
    found = openings(results)
    for answer, context in found.values():
        assert len(re.findall(r"\.( |$)", answer)) == 3 and not JARGON.search(answer)
        assert context.startswith("It learnt from 3,200 rows, and was tested on 800 others set")
    said = summary(results, {})  # a study of methods, with both kinds of target
    assert [line.partition(",")[0] for line in said] == ["On y", "On ill"]


def test_the_errors_are_scikit_learns_and_need_no_baseline_model(results):
    found, splits = openings(results), results.by_dataset["y"][0].first_run("train", "in_domain")
    y, mean = (splits.predictions["in_domain"][name] for name in ("y", "mean"))
    middle = np.full_like(y, np.median(splits.predictions["train"]["y"]))
    ours, blind = (metrics.mean_absolute_error(y, each) for each in (mean, middle))
    stated = [float(n) for n in re.findall(r"\d+\.\d+(?= on average| for half)", found["y"].answer)]
    assert stated == pytest.approx([ours, metrics.median_absolute_error(y, mean), blind], rel=0.006)
    assert f"is {1 - ours / blind:.0%} smaller" in found["y"].answer
    assert "they can be trusted" in found["y"].answer
    assert "the inputs did not help." in found["noise"].answer


def test_a_few_rows_of_noise_earn_no_praise(tmp_path):
    (found,) = openings(study_of(tmp_path, 20, {"noise": "laplace"}, 3)).values()
    assert found.answer.count("too few rows to tell") == 2 and "trusted" not in found.answer


def test_a_split_by_time_is_said_and_so_is_a_lone_baseline(tmp_path):
    results = study_of(tmp_path, 100, {"y": "mean"}, 2, {"time": "noise"})
    answer, context = openings(results)["y"]
    assert "no method that uses the inputs" in answer and "come later in “noise”" in context


def test_a_rare_class_is_judged_by_itself(results):
    model = results.by_dataset["ill"][0]
    (p, y), (rare, common), (answer, context) = (
        pooled_classes(model),
        by_class(model),
        openings(results)["ill"],
    )
    expected = metrics.precision_recall_fscore_support(y, p.argmax(axis=1), zero_division=np.nan)
    found = [(each.precision, each.recall, each.rows) for each in (common, rare)]
    assert_allclose(found, np.transpose(expected)[:, [0, 1, 3]])
    assert f"against {1 - y.mean():.1%} for always answering “no”" in answer
    held = np.mean(p[y == 1, 0] < 0.9)
    assert f"only {held:.0%} of the {y.sum()} rows of “yes”, which is too few" in answer
    assert "--intervals per_class" in context and "--threshold" in context
    (plot,) = classes.precision_recall_plot(model)
    recall, precision = plot.axes.lines[0].get_data()
    assert np.diff(recall) @ precision[1:] == pytest.approx(
        metrics.average_precision_score(y, p[:, 1])
    )


def test_the_figures_follow_the_target_and_the_inputs(results):
    (line,), (skewed,) = results.by_dataset["y"], results.by_dataset["cost"]
    assert [numbers.predictions_plot([m]).axes.get_xscale() for m in (line, skewed)] == [
        "linear",
        "log",
    ]
    _, effects = column_plots(line, numbers.draw_effect)
    assert effects.axes.get_xlabel() == "x"
    assert np.polyfit(*effects.axes.lines[0].get_data(), 1)[0] == pytest.approx(10, abs=0.1)
    for axes in numbers.rows_plot(line).panels:
        chances, edges, _ = axes.patches[0].get_data()
        centre = chances @ (edges[1:] + edges[:-1]) / 2 / chances.sum()
        assert chances.sum() > 0.97
        assert centre == pytest.approx(axes.lines[0].get_xdata()[0], abs=0.1)


def test_sets_within_each_class_hold_for_a_rare_one_and_one_without_rows():
    random, target = np.random.default_rng(0), Classes("t", ("a", "b", "c"))
    p = random.dirichlet([12, 1, 1e-3], 20_000)
    y = (random.random(len(p)) < p[:, 1]).astype(int)
    seen, new, covered = Probabilities(p[:10_000]), Probabilities(p[10_000:]), {}
    for kind in target.conformal_kinds:
        scores = np.sort(target.conformal_scores(seen, y[:10_000], kind))
        sets = target.conformalised(new, scores, kind).sets(0.9)
        covered[kind] = sets[y[10_000:] == 1, 1].mean(), sets[:, 2].mean()
    assert covered["per_class"] == (pytest.approx(0.9, abs=0.035), 1) and covered["plain"][0] < 0.1


def test_a_study_and_a_comparisons_model_can_have_such_sets(results, run, tmp_path):
    new, tested = frame_of(3000, 1), list(results.by_dataset["ill"][0].predictions())
    own = study_of(tmp_path, 2000, {"ill": "laplace"}, conformal="per_class").models[0]
    assert own.label == "laplace, per-class conformal" and by_class(own)[0].covered.mean > 0.75
    model = bnnbench.load(run)
    model.run = with_scores_of(model.run, tested)
    model.save(tmp_path / "m.nc")
    model, ill = bnnbench.load(tmp_path / "m.nc"), new[new.ill == "yes"]
    with pytest.warns(UserWarning):  # some are beyond the training range
        sets = [
            model.predict(ill, 0.9, kind)["in_set"][:, 1] for kind in ("conformal", "per_class")
        ]
    assert sets[0].mean() < 0.5 and sets[1].mean() > 0.75
    del model.run.predictions["train"]["predictive.scores_per_class"]  # as in an older file
    with pytest.raises(UserError, match="conformal: per_class"):
        conformal_scores(model.run, "per_class")


@pytest.mark.parametrize(
    "options", ["--threshold 0.2", "--threshold no=0.8", "--costs yes=4", "--costs no=0.5 yes=2"]
)
def test_a_threshold_or_costs_decide_the_label(run, tmp_path, capsys, options):
    pd.DataFrame({"x": np.linspace(0, 3.5, 20), "other": 0}).to_csv(tmp_path / "n.csv", index=False)
    main(["predict", str(run), str(tmp_path / "n.csv"), *options.split()])
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert found.probability_yes.between(0.2, 0.5).any()
    assert_allclose(found.prediction == "yes", found.probability_yes >= 0.2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"threshold": 0}, "between 0 and 1"),
        ({"threshold": {"yse": 0.2}}, "Did you mean 'yes'"),
        ({"threshold": {"yes": 0.2, "no": 0.2}}, "Name one"),
        ({"costs": (1, 5)}, "Name the class"),
        ({"costs": {"yes": -1}}, "above 0"),
        ({"costs": {"yes": 2}, "threshold": 0.2}, "only one"),
    ],
)
def test_a_rule_that_means_nothing_is_refused(run, given, message):
    with pytest.raises(UserError, match=message):
        bnnbench.load(run).predict(frame_of(3), **given)


def test_numbers_in_sentences_keep_their_meaning():
    assert [*map(rounded, (14237.2, 4.7, 0.000123456, 0))] == ["14,200", "4.7", "0.000123", "0"]
    assert [*map(share, (0.9987, 1, 0.5, 0.0004))] == ["99.9%", "100%", "50%", "0.04%"]


def test_a_caption_names_auto_and_not_its_parts(tmp_path):
    grid = {"methods": "auto", "effort": 0.5, "architectures": None, "sigmas": None}
    said = budget(untrained(make_plan(tmp_path, grid=grid)).models)
    assert "for auto, effort 0.5" in said and "auto-" not in said


def test_only_a_built_in_study_gets_advice_on_presets(tmp_path):
    plan = make_plan(tmp_path)
    assert "preset=thesis" not in messages.success(plan)
    plan.studies["uci"] = plan.studies.pop("mine")
    assert "preset=thesis" in messages.success(plan)


def test_the_pace_follows_the_clock(monkeypatch):
    def measured(step):
        ticks = iter(np.arange(1000) * step)
        monkeypatch.setattr(pace, "time", type("Clock", (), {"perf_counter": ticks.__next__}))
        return np.array(pace.measure_pace()[:2])

    assert_allclose(measured(0.002) / measured(0.001), 2, rtol=0.05)
