import os
import shutil
import subprocess
import sys

import pytest

from tests.project import ROOT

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
