"""`select` and `stack`: what is chosen, on which rows, and what becomes of it."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import optimize, special, stats

import bnnbench
from bnnbench.core.errors import ConfigError
from bnnbench.fitting.combining import stacking_weights
from bnnbench.report.page.contents import notices
from bnnbench.report.text.captions import marks
from bnnbench.store.runs import read_run
from tests.project import ROOT
from tests.report.studies import write_table
from tests.stages import build_study, make_plan, train_run

RIDGE = f"{ROOT}/examples/ridge.py"
ALPHAS = {"methods": "ridge", "params": {"alpha": [0.1, 30, 1e4]}}
FITTED = {"epochs": 100, "learning_rate": 0.05}
METHODS = {
    "ridge": {"use": f"{RIDGE}:Ridge"},
    "best": {"select": ALPHAS},
    "blend": {
        "stack": [
            ALPHAS,
            {"methods": "anchored", "architectures": "1x8", "sigmas": [1, 9], "training": FITTED},
        ]
    },
}
GRID = {"datasets": "t", "methods": ["best", "blend"], "architectures": None, "sigmas": None}


def rows(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 2)), columns=["a", "b"])
    frame["site"] = [f"s{n}" for n in np.arange(count) % 20]
    return frame.assign(y=50 + 3 * frame.a + random.standard_t(2, count))


def study_of(folder, test=None, methods=METHODS, grid=GRID, table=None, **changes):
    folder.mkdir(exist_ok=True)
    rows(200, 0).to_csv(folder / "train.csv", index=False)
    (rows(40, 1) if test is None else test).to_csv(folder / "test.csv", index=False)
    table = {"path": str(folder / "train.csv")} | (table or {"test": str(folder / "test.csv")})
    return build_study(
        make_plan(folder, datasets={"t": table}, methods=methods, grid=grid, **changes)
    )


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("selection"), grid=GRID | {"seeds": 2})


def runs_of(results, index):
    planned = results.plan.runs[results.study.models[index].runs[0]]
    return planned, [read_run(results.folder.run(stem)) for stem in planned.trials]


def selection_of(results):
    return pd.read_csv(results.folder.study("mine") / "selection.csv")


def test_scrambling_the_test_targets_changes_no_score_choice_or_weight(results, tmp_path):
    scrambled = rows(40, 1).assign(y=lambda frame: -10 * frame.y.to_numpy()[::-1])
    other = study_of(tmp_path, scrambled, grid=GRID | {"seeds": 2})
    pd.testing.assert_frame_equal(selection_of(other), selection_of(results), check_exact=True)
    assert (other.metrics["rmse"].sel(split="in_domain") > 100).all()


def test_candidates_train_on_four_fifths_and_are_scored_on_the_rest_alone(results):
    _, trials = runs_of(results, 0)
    frame, held = rows(200, 0), trials[0].predictions["validation"]["table_row"]
    assert len(held) == 40 and all(list(trial.predictions) == ["validation"] for trial in trials)
    kept = frame.drop(index=held)
    assert trials[0].target.mean == pytest.approx(kept.y.mean())
    listed = selection_of(results).query("method == 'best' and seed == 0")
    assert list(listed) == ["dataset", "method", "seed", "candidate", "score", "weight"]
    assert list(listed.candidate) == [f"ridge-alpha={alpha}" for alpha in (0.1, 30.0, 10000.0)]
    for trial, score in zip(trials, listed.score, strict=True):
        points = trial.predictions["validation"]
        sd = np.hypot(points["epistemic_sd"], points["noise_sd"])
        assert score == pytest.approx(stats.norm.logpdf(frame.y[held], points["mean"], sd).mean())
    assert_equal(listed.weight.to_numpy(), listed.score == listed.score.max())


def test_the_choice_is_the_plain_run_on_all_training_rows_and_nothing_else_is_trained(results):
    planned, _ = runs_of(results, 0)
    chosen = read_run(results.folder.run(planned.stem))
    plain = read_run(results.folder.run(planned.refits[chosen.posterior["weights"].argmax()]))
    assert_equal(chosen.predictions, plain.predictions)
    assert len(plain.predictions["train"]["y"]) == 200
    blend = read_run(results.folder.run(runs_of(results, 1)[0].stem)).posterior["weights"]
    used = (chosen.posterior["weights"] + blend[:3] > 0).tolist()
    assert [results.folder.run(stem).exists() for stem in planned.refits] == used


def test_a_stack_is_the_weighted_mixture_and_loads_again(results):
    planned, _ = runs_of(results, 1)
    blend, test = read_run(results.folder.run(planned.stem)), rows(40, 1)
    weights = blend.posterior["weights"]
    assert (weights > 0).sum() > 1 and weights.sum() == pytest.approx(1)
    parts = [read_run(results.folder.run(planned.refits[i])) for i in np.flatnonzero(weights)]
    densities = [part.predictions["in_domain"]["log_density"] for part in parts]
    expected = special.logsumexp(densities, b=weights[weights > 0, None], axis=0)
    stored = blend.predictions["in_domain"]
    assert_allclose(stored["log_density"], expected)
    model = bnnbench.load(results.folder.run(planned.stem), RIDGE)
    assert_allclose(model.distribution(test).log_density(test.y), expected, rtol=1e-4)
    for name in ("mean", "epistemic_sd", "noise_sd"):
        assert_allclose(model.predict(test)[name], stored[name], rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_stacking_weights_are_those_of_a_general_optimiser(seed):
    random = np.random.default_rng(seed)
    y = random.standard_t(3, 300)
    logs = stats.norm.logpdf(y, random.normal(0, 0.5, (6, 1)), random.uniform(0.4, 4, (6, 1)))

    def loss(weights):
        return -np.log(weights @ np.exp(logs) + 1e-300).mean()

    simplex = {"bounds": [(0, 1)] * 6, "constraints": optimize.LinearConstraint(np.ones(6), 1, 1)}
    best = optimize.minimize(loss, np.full(6, 1 / 6), tol=1e-12, **simplex)
    assert_allclose(stacking_weights(logs), best.x, atol=0.01)
    assert loss(stacking_weights(logs)) == pytest.approx(best.fun, abs=1e-6)


def test_whole_groups_are_held_out(tmp_path):
    results = study_of(tmp_path, grid=GRID | {"methods": "best"}, table={"group": "site"})
    planned, (trial, *_) = runs_of(results, 0)
    sites = rows(200, 0).site
    held = sites[trial.predictions["validation"]["table_row"]]
    tested = sites[read_run(results.folder.run(planned.stem)).predictions["in_domain"]["table_row"]]
    assert set(held.value_counts()) == {10} and len(held) == 30 and not set(held) & set(tested)


def test_a_users_metric_can_choose_and_changing_it_trains_no_trial_again(tmp_path):
    (tmp_path / "m.py").write_text("def width(predictive, y):\n    return predictive.sd.mean()\n")
    methods = METHODS | {"best": {"select": ALPHAS | {"by": "width"}}}
    chosen, trials = [], []
    for better in ("higher", "lower"):
        metrics = {"width": {"use": f"{tmp_path}/m.py:width", "better": better}}
        results = study_of(tmp_path, None, methods, GRID | {"methods": "best"}, metrics=metrics)
        chosen.append(selection_of(results).weight.argmax())
        trials.append(runs_of(results, 0)[0].trials)
    assert chosen[0] == 2 != chosen[1] and trials[0] == trials[1]


def test_a_candidate_that_diverges_is_left_out_with_a_notice(tmp_path):
    grid = {"architectures": "2x8", "sigmas": 1, "training": {"learning_rate": [1e30, 0.01]}}
    results = study_of(tmp_path, None, {"best": {"select": grid}}, GRID | {"methods": "best"})
    listed = selection_of(results)
    assert listed.score.isna().tolist() == [True, False] and listed.weight.tolist() == [0, 1]
    assert "best left out what diverged for some seed: mfvi-2x8-s1-learn" in [*notices(results)][-1]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"select": ALPHAS, "by": "coverage_90"}, "best.by = 'coverage_90'"),
        ({"stack": ALPHAS, "by": "rmse"}, "`by` does not go with `stack`"),
        ({"select": {"methods": "blend"}}, "A candidate cannot itself select or stack"),
        ({"select": ALPHAS | {"datasets": "t"}}, "select.datasets = 't': There is no such key"),
        ({"select": ALPHAS, "validation_fraction": 1}, "It must be less than 1"),
    ],
)
def test_mistakes_are_refused(tmp_path, entry, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        study_of(tmp_path, methods=METHODS | {"best": entry})


def test_a_stack_keeps_the_marks_of_its_parts(tmp_path):
    parts = {"methods": "gp-ard", "sigmas": [1, 3], "max_rows": 50}
    grid = GRID | {"methods": "both"}
    results = study_of(tmp_path, methods={"both": {"stack": parts}}, grid=grid)
    assert (results.models[0].choices[1] > 0).all()
    assert marks(*results.models) == "‡"


def test_a_final_stack_is_weighed_and_trained_on_all_rows(tmp_path):
    candidates = {"methods": ["gp", "mean"], "architectures": "linear", "sigmas": "inferred"}
    grid = {"datasets": "t", "methods": "blend"}
    plan = make_plan(
        tmp_path,
        datasets={"t": {"path": write_table(tmp_path / "t.csv", 50), "drop": "site"}},
        methods={"blend": {"stack": candidates}},
        studies={"mine": [grid, grid | {"final": True}]},
    )
    (model,), (final,) = plan.studies["mine"].models, plan.studies["mine"].finals
    trials = [plan.runs[each].trials[0] for each in (final, model.runs[0])]
    held = [read_run(train_run(plan, plan.runs[stem])).predictions["validation"] for stem in trials]
    assert [len(each["y"]) for each in held] == [10, 8]  # a fifth of all rows, and of the split's
    predictions = read_run(train_run(plan, plan.runs[final])).predictions
    assert list(predictions) == ["train"] and len(predictions["train"]["y"]) == 50
