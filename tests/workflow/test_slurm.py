import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.check_slurm import IMPATIENT
from tests.project import ROOT, Project

pytestmark = pytest.mark.slow

MISSING = [
    name for name in ("slurmctld", "slurmd", "sbatch", "munged", "ip") if not shutil.which(name)
]


@pytest.mark.slurm
@pytest.mark.skipif(bool(MISSING), reason=f"needs Debian's Slurm packages: {MISSING}")
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to start Slurm")
def test_a_study_on_slurm_survives_a_cancelled_job(tmp_path):
    command = [ROOT / "scripts/with-slurm", sys.executable, "-m", "scripts.check_slurm", tmp_path]
    check = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert check.returncode == 0, check.stdout + check.stderr
    assert "The metrics are identical" in check.stdout


@pytest.mark.parametrize("first_state", ["COMPLETED", "PREEMPTED", "gone"])
def test_the_shipped_profile_ends_without_accounting_and_retries_a_lost_job(tmp_path, first_state):
    """On a pretend Slurm that has no `sacct` to speak of, and runs each job as it is submitted.

    Under "gone", `squeue` has forgotten both the lost job and its retry before it is first asked.
    """
    tools = shutil.copytree(Path(__file__).with_name("pretend-slurm"), tmp_path / "bin")
    if first_state != "COMPLETED":
        (tools / "sbatch").rename(tools / "submit")
        lost = f'[ -e state ] && exec submit "$@"\necho "7|{first_state}" >state\necho 7\n'
        (tools / "sbatch").write_text(f"#!/bin/bash\n{lost}")
        (tools / "sbatch").chmod(0o755)
    if first_state == "gone":
        (tools / "squeue").write_text("#!/bin/bash\n")
    project = Project(tmp_path / "project")
    project.configure(slurm={"partition": "main"})
    options = ["--profile=workflow/profiles/slurm", "--configfile=my.yaml", *IMPATIENT]
    options += ["--latency-wait=1", "--until=train"]
    command = [sys.executable, "-m", "bnnbench", "run", *options]
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        command, cwd=project.folder, env=environment, capture_output=True, timeout=150
    )
    assert done.returncode == 0 and len(project.runs()) == 1, done.stderr.decode()
