"""The testbed's scorer, the test functions, and both experiments as studies."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import optimize, special

from bnnbench.core.context import Context
from bnnbench.core.splits import ReadySplits
from bnnbench.datasets.problems import FUNCTIONS, true_classifier
from bnnbench.decisions.experiments import run_experiment
from bnnbench.decisions.testbed import kl_to_truth
from tests.methods.contract import Recorder
from tests.stages import build_report, make_plan

ALONE = {"architectures": None, "sigmas": None, "datasets": "p"}


def test_the_truth_scores_zero():
    random = np.random.default_rng(0)
    truth = true_classifier(3, 0.1, random)(random.normal(size=(50, 3)))
    rows, labels = random.integers(50, size=(100, 10)), random.integers(2, size=(100, 10))
    assert kl_to_truth(truth, np.array([truth] * 3), rows, labels) == pytest.approx(0, abs=1e-12)


def test_a_coin_of_unknown_bias_scores_the_beta_binomials_kl():
    """For a fair coin all batches are equally likely, so their mean is the expectation."""
    labels, p = np.array(list(product([0, 1], repeat=10))), (np.arange(2000) + 0.5) / 2000
    draws, heads = np.log([1 - p, p]).T[:, None], labels.sum(axis=1)
    exact = 10 * np.log(0.5) - special.betaln(heads + 1, 11 - heads).mean()
    found = kl_to_truth(np.log([[0.5, 0.5]]), draws, 0 * labels, labels)
    assert found == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("branin", [0.5, 0.2]),
        ("hartmann6", [0.2, 0.2, 0.5, 0.3, 0.3, 0.6]),
        ("ackley10", [0.5] * 10),
    ],
)
def test_each_function_has_its_known_least_value(name, start):
    function, inputs, least = FUNCTIONS[name]
    assert optimize.minimize(lambda u: function(u[None])[0], start).fun == pytest.approx(
        least, abs=1e-5
    )
    assert function(np.random.default_rng(0).random((10_000, inputs))).min() > least


def test_a_loop_resumes_from_any_round_to_the_same_result(tmp_path):
    problem = {"p": {"optimise": "branin", "rounds": 3, "batch": 2}}
    (run,) = make_plan(tmp_path, datasets=problem, grid=ALONE | {"methods": "gp-ard"}).runs.values()
    whole = run_experiment(run.spec, ReadySplits({}), Context(monitor=(first := Recorder())))
    assert whole.posterior["measurements"].tolist() == [12, 14, 16]
    again = run_experiment(
        run.spec, ReadySplits({}), Context(monitor=(second := Recorder(first.snapshots[0])))
    )
    assert_equal(again.posterior, whole.posterior)
    assert len(second.snapshots) == 2


@pytest.mark.slow
def test_a_model_finds_what_random_choice_does_not(tmp_path):
    problem = {"p": {"optimise": "branin", "rounds": 5, "batch": 5}}
    grid = ALONE | {"methods": ["gp-ard", "random-choice"], "seeds": 3}
    process, chance = build_report(make_plan(tmp_path, datasets=problem, grid=grid)).models
    assert process.mean("regret") < 0.1 < chance.mean("regret")
    assert "has the best test regret" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "mine" / "figures" / "regret.png").exists()


@pytest.mark.slow
def test_an_ensembles_joint_predictions_beat_a_single_networks(tmp_path):
    problems = {"p": {"testbed": "dyadic", "dimensions": 5, "rows": [10], "temperatures": [0.1]}}
    prior = {layer: {"per_input": True} for layer in ("first", "output")}
    grid = {
        "datasets": "p",
        "methods": ["map", "anchored"],
        "architectures": "1x32",
        "sigmas": None,
    }
    grid |= {"prior": prior, "training": {"epochs": 200}, "seeds": 2}
    single, ensemble = build_report(make_plan(tmp_path, datasets=problems, grid=grid)).models
    assert (
        0
        < ensemble.mean("marginal_kl")
        < ensemble.mean("joint_kl")
        < 0.75 * single.mean("joint_kl")
    )
    assert "Dyadic batches" in (tmp_path / "mine" / "tables" / "over-one-network.tex").read_text()
