"""One training job that is stopped, damaged or doubled."""

import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from numpy.testing import assert_equal

from bnnbench.store.runs import read_run
from tests.project import wait_until
from tests.stages import build_dataset, make_plan, train_run

LONG = {"training": {"epochs": 30_000}, "evaluation": {"curve_every": 500}}


def start(plan, checkpoint_seconds):
    (run,) = plan.runs.values()
    build_dataset(plan, run)
    file = plan.folder.plan(str(checkpoint_seconds))
    replace(plan, options=replace(plan.options, checkpoint_seconds=checkpoint_seconds)).write(file)
    options = [f"--plan={file}", f"--name={run.stem}", "--device=cpu", "--jobs-per-gpu=1"]
    command = [sys.executable, "-m", "bnnbench", "train", *options, "--threads=1"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def numbers(plan):
    (stem,) = plan.runs
    run = read_run(plan.folder.run(stem))
    return run.posterior, run.curves, run.predictions


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    plan = make_plan(tmp_path_factory.mktemp("undisturbed"), grid=LONG)
    train_run(plan, *plan.runs.values())
    return numbers(plan)


@pytest.mark.parametrize(
    ("stop", "checkpoint_seconds"),
    [(signal.SIGTERM, 999), (signal.SIGINT, 999), (signal.SIGKILL, 0)],
)
def test_a_stopped_job_resumes_to_the_same_numbers(tmp_path, undisturbed, stop, checkpoint_seconds):
    plan = make_plan(tmp_path, grid=LONG)
    (stem,) = plan.runs
    job = start(plan, checkpoint_seconds)
    wait_until(plan.folder.progress(stem).exists)
    job.send_signal(stop)
    assert "epoch" in job.communicate()[1] and job.returncode
    assert plan.folder.checkpoint(stem).exists() and not plan.folder.run(stem).exists()
    assert "resuming from the checkpoint" in start(plan, 999).communicate()[1]
    assert_equal(numbers(plan), undisturbed)
    assert not plan.folder.checkpoint(stem).exists()


def test_a_truncated_checkpoint_is_set_aside(tmp_path, undisturbed, caplog):
    plan = make_plan(tmp_path, grid=LONG)
    checkpoint = plan.folder.checkpoint(*plan.runs)
    job = start(plan, 0)
    wait_until(checkpoint.exists)
    job.kill()
    job.communicate()
    checkpoint.write_bytes(checkpoint.read_bytes()[:3000])
    train_run(plan, *plan.runs.values())
    assert "is damaged" in caplog.text and checkpoint.with_suffix(".damaged").exists()
    assert_equal(numbers(plan), undisturbed)


def test_two_jobs_on_one_run_train_it_once(tmp_path, undisturbed):
    plan = make_plan(tmp_path, grid=LONG)
    jobs = [start(plan, 999), start(plan, 999)]
    assert sorted("training" in job.communicate()[1] for job in jobs) == [False, True]
    assert [job.returncode for job in jobs] == [0, 0]
    assert_equal(numbers(plan), undisturbed)


STUBBORN = """
import sys, time

class Slow:
    def fit(self, x, y):
        for _ in range(999):
            try:
                print("fitting", file=sys.stderr, flush=True)
                time.sleep(1)
            except BaseException:
                pass

    def predict(self, x): ...
"""


def test_a_method_without_checkpoints_stops_though_it_swallows_exceptions(tmp_path):
    (tmp_path / "slow.py").write_text(STUBBORN)
    grid = {"methods": "slow", "architectures": None, "sigmas": None}
    plan = make_plan(tmp_path, grid=grid, methods={"slow": {"use": f"{tmp_path}/slow.py:Slow"}})
    job = start(plan, 999)
    assert "fitting\n" in job.stderr
    job.terminate()
    assert job.wait(timeout=60) == -signal.SIGTERM
