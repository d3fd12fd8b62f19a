"""`mclmc` in the pipeline. Its other tests run on a GPU machine that lacks those packages."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import bnnbench
from bnnbench.cli.check import spec_to_check
from bnnbench.core.errors import ConfigError
from bnnbench.core.splits import Split
from bnnbench.planning import estimates
from bnnbench.report.text.captions import MIXED_BELOW
from bnnbench.store.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from tests.helpers import linear_data
from tests.methods import contract
from tests.methods.contract import fit
from tests.methods.test_mclmc import LIKELIHOODS, SHORT, TRAIN, spec_of
from tests.stages import build_study, make_plan


def test_r_hat_shows_a_run_that_is_too_short():
    x, y = linear_data(rows=100)
    train, spec = Split(x, np.sin(y)), spec_of("2x8")
    short = spec_of("2x8", start_steps=0, tuning_steps=20, sampling_steps=100)
    assert fit(short, train).summary()["r_hat"] > MIXED_BELOW
    assert fit(spec, train).summary()["r_hat"] < MIXED_BELOW


def test_a_checkpoint_survives_its_file(tmp_path):
    spec, recorder = spec_of("1x3", **SHORT), contract.Recorder()
    expected = fit(spec, TRAIN, monitor=recorder).state()
    for snapshot in recorder.snapshots[::3]:
        write_checkpoint(tmp_path / "c.nc", Checkpoint(snapshot, 0, 0.0))
        monitor = contract.Recorder(read_checkpoint(tmp_path / "c.nc").arrays)
        assert_equal(fit(spec, TRAIN, monitor=monitor).state(), expected)


@pytest.mark.slow
def test_its_params_are_axes_of_a_study_whose_runs_load(tmp_path):
    grid = {"methods": "mclmc", "sigmas": "inferred", "seeds": 1, "likelihood": LIKELIHOODS}
    plan = make_plan(tmp_path, grid=grid | SHORT)
    metrics = build_study(plan).metrics
    assert metrics["likelihood"].values.tolist() == LIKELIHOODS
    assert np.isfinite(metrics["mixture_crps"].sel(split="in_domain")).all()
    for run in plan.runs.values():
        found = bnnbench.load(plan.folder.run(run.stem)).distribution(np.zeros((2, 4)))
        assert (found.df is not None) == (run.spec.params.get("likelihood") == "student-t")


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"likelihood": "heteroscedastic", "sigmas": 0.5}, "a σ for each point. Allowed: inferred"),
        ({"likelihood": "student-t", "datasets": "fashion", "sigmas": None}, "is for regression"),
        ({"likelihood": "laplace"}, "student-t"),
        ({"temperature": 0}, "greater than 0"),
        ({"sampling": {"chains": 2}}, "means nothing to mclmc"),
    ],
)
def test_settings_that_it_cannot_run_are_refused_before_any_job(tmp_path, grid, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(tmp_path, grid={"methods": "mclmc"} | grid)


def test_a_check_is_brief_unless_it_is_given_a_budget():
    params = spec_to_check("mclmc", {"tuning_steps": "77"}).params
    assert params["tuning_steps"] == 77 and params["sampling_steps"] < 100


def test_an_estimate_runs_briefly_and_scales_up_by_the_declared_cost(monkeypatch):
    def timer(spec, size, at_hand, device):
        runner = fit(spec, linear_data(inputs=4))
        method = runner.method
        return method.chains * (method.tuning_steps + method.sampling_steps), runner

    monkeypatch.setattr(estimates, "_time_rows", timer)  # one second a chain's step
    monkeypatch.setattr(estimates, "_start_seconds", lambda: 0)
    found = estimates.run_seconds(spec_of("1x3", sampling_steps=10**8), "cpu")
    assert found == pytest.approx(4e8, rel=0.1)
