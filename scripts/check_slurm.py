"""Runs a small study on Slurm, cancels a job midway, and compares with a local run.

sudo scripts/with-slurm .venv/bin/python -m scripts.check_slurm EMPTY_FOLDER
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import xarray as xr

from tests.project import ROOT, Project, wait_until

SETTINGS = {
    "grid": {"seeds": 2, "training": {"epochs": 150_000}, "evaluation": {"curve_every": 1000}},
    "slurm": {"account": "lab", "partition": "other"},
}
SELECTION = {
    "methods": {
        "ridge": {"use": "ridge.py:Ridge"},
        "blend": {"stack": {"methods": "ridge", "params": {"alpha": [1, 1000]}}},
    },
    "grid": {"methods": "blend", "architectures": None, "sigmas": None},
}
# The profile is used as shipped, but these jobs take seconds.
IMPATIENT = [
    "--slurm-init-seconds-before-status-checks=1",
    "--seconds-between-status-checks=1",
]


def on_slurm(project: Project, *options: str) -> subprocess.Popen[bytes]:
    profile = ["--profile", str(ROOT / "workflow/profiles/slurm"), "--configfile=my.yaml"]
    command = [sys.executable, "-m", "bnnbench", "run", *profile, *IMPATIENT, *options]
    return subprocess.Popen(command, cwd=project.folder)


def slurm(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def main(folder: Path) -> None:
    local, cluster = Project(folder / "local"), Project(folder / "cluster")
    local.configure(**SETTINGS)
    local.run("--until", "aggregate_mine")

    # With `auto`, each job asks for the one pretend GPU, finds it unusable and takes the CPU.
    cluster.configure(**SETTINGS, device="auto")
    snakemake = on_slurm(cluster)
    wait_until(lambda: list(cluster.results.glob(".state/progress/*.json")) or snakemake.poll())
    assert snakemake.poll() is None, "Snakemake ended before any job had made progress"
    (job,) = slurm("squeue", "--noheader", "--states=RUNNING", "--format=%i").split()
    slurm("scancel", job)
    assert snakemake.wait(400) == 0
    logs = [path.read_text() for path in cluster.results.glob("logs/*.log")]
    assert sum("resuming from the checkpoint" in log for log in logs) == 1, logs
    xr.testing.assert_identical(cluster.metrics(), local.metrics())

    cluster.configure(**SETTINGS | {"grid": {"sigmas": 2}}, device="cpu")
    assert on_slurm(cluster, "--until", "train").wait(200) == 0
    *asked, on_cpu = slurm("scontrol", "--oneliner", "show", "jobs").strip().splitlines()
    assert len(asked) == 3 and all(
        re.search("Account=lab .*Partition=other .*gpu", j) for j in asked
    )
    assert "gres:gpu" not in on_cpu and "gres/gpu" not in on_cpu
    first, *_, retry = (re.search(r"TimeLimit=(\S+)", line)[1] for line in asked)
    assert retry > first

    # A user's method and a choice among candidates, with a config that is spoilt while jobs wait.
    shutil.copy(ROOT / "examples/ridge.py", local.folder)
    shutil.copy(ROOT / "examples/ridge.py", cluster.folder)
    local.configure(**SELECTION)
    local.run("--until", "aggregate_mine")
    cluster.configure(**SELECTION, slurm={"partition": "other", "cpu_partition": "main"})
    snakemake = on_slurm(cluster, "--until", "aggregate_mine")
    wait_until(lambda: slurm("squeue", "--noheader") or snakemake.poll())
    cluster.configure(grid={"sigmas": 99})
    assert snakemake.wait(200) == 0
    xr.testing.assert_identical(cluster.metrics(), local.metrics())
    assert "Partition=main" in slurm("scontrol", "--oneliner", "show", "jobs").splitlines()[-1]
    print("The metrics are identical to those of a local run.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
