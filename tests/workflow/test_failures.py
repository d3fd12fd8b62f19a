"""Bad settings, diverging runs and rival invocations, through Snakemake."""

import os
import re
import subprocess
import sys

import pytest

from tests.project import Project, job_counts

pytestmark = pytest.mark.slow

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"sigmas": [0]}}, "studies.mine.sigmas[0] = 0"),
        ({"device": "cuda"}, "device = 'cuda': This machine has no GPU"),
    ],
)
def test_bad_settings_stop_before_any_job_without_a_traceback(tmp_path, changes, message):
    project = Project(tmp_path)
    project.configure(**changes)
    output = project.run(succeeds=False, environment=NO_GPU)
    assert f"bnnbench: error: {message}" in output and "Traceback" not in output
    assert not project.results.exists()


def test_the_thesis_preset_lists_290_training_jobs(tmp_path):
    project = Project(tmp_path)
    project.configure(
        preset="thesis", run=["sigma-extremes", "misspecification"], budget={"seeds": 10}
    )
    assert job_counts(project.run("--dry-run", "--quiet=rules"))["train"] == 290


def test_a_diverging_run_fails_alone_and_the_rest_can_be_tabled(tmp_path):
    project = Project(tmp_path)
    project.configure(grid={"sigmas": [1e-30, 0.5]})
    output = project.run(succeeds=False)
    ending = output[output.index("1 run did not finish") :]
    assert re.search(r"small-2x8-s1e-30-seed0\S* diverged: .* epoch 1\. Lower", ending)
    assert (project.folder / re.search(r"log: (\S+)", ending)[1]).exists()
    assert "Traceback" not in output
    assert [name.split("-seed")[0] for name in project.runs()] == ["small-2x8-s05"]

    project.configure(grid={"sigmas": [1e-30, 0.5], "seeds": 3}, allow_missing=True)
    assert "leave out 5 unfinished runs" in project.run()
    assert (
        "small-2x8-s05 & mfvi & 2x8 & 0.5 & 5 & 1 of 3"
        in (project.results / "tables.tex").read_text()
    )


def test_two_invocations_at_once_train_each_run_once(tmp_path):
    project = Project(tmp_path)
    project.configure(grid={"seeds": 2})
    calls = [project.start("--until", "score") for _ in range(2)]
    outputs = [call.communicate()[0] for call in calls]
    assert [call.returncode for call in calls] == [0, 0], outputs
    assert sorted(job_counts(output).get("train", 0) for output in outputs) == [0, 2]
    assert len(project.runs()) == 2


def test_snakemake_lets_jobs_share_pretend_gpus(tmp_path):
    """The pretend torch passes the check for a usable GPU, and nothing else."""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Pretend'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    (tmp_path / "torch.py").write_text("from unittest.mock import Mock\nones = Mock()\n")
    project = Project(tmp_path / "project")
    project.configure(device="cuda", jobs_per_gpu=2, grid={"seeds": 2})
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(tmp_path)}
    output = project.run(succeeds=False, environment=environment | {"CUDA_VISIBLE_DEVICES": "5"})
    assert "Execute 2 jobs" in output
    logs = [path.read_text() for path in project.results.glob("logs/*")]
    assert len(logs) == 2 and all("using GPU 5" in log for log in logs)


def test_a_file_of_the_users_with_the_name_of_an_output_stops_the_run_first(tmp_path):
    (tmp_path / "tables.tex").write_text("my paper")
    project = Project(tmp_path)
    project.configure(results_dir=".")
    output = project.run(succeeds=False)
    assert "would write tables.tex, but a file that it did not write is there" in output
    assert (tmp_path / "tables.tex").read_text() == "my paper" and "Job stats" not in output


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--cores=0"], "--cores 0: No job could run"), (["--config", "a.b=2"], "a.b")],
)
def test_bad_options_of_run_get_a_message(tmp_path, options, message):
    command = [sys.executable, "-m", "bnnbench", "run", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


def test_faults_in_the_users_code_fail_their_own_runs_alone(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "unloadable.py").write_text("import numpy\nimport no_such_package\n")
    (tmp_path / "raises.py").write_text(
        "class M:\n    def fit(self, x, y):\n        x @ x\n    def predict(self, x): pass\n"
    )
    methods = {name: {"use": f"{name}.py:M"} for name in ("absent", "unloadable", "raises")}
    project.configure(methods=methods, grid={"methods": [*methods, "mfvi"]})
    output = project.run(succeeds=False)
    ending = output[output.index("3 runs did not finish") :]
    for part in (
        "There is no file absent.py",
        "unloadable.py, line 2",
        "raises.py, line 3, in fit",
    ):
        assert part in ending
    assert "Traceback" not in output and "site-packages" not in ending
    assert [name.split("-seed")[0] for name in project.runs()] == ["small-2x8-s05"]
