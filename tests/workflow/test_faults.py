"""Kill jobs and Snakemake at seeded random moments, and just run the same command again."""

import os
import random
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import xarray as xr

from bnnbench.store.runs import read_run
from tests.project import Project, wait_until

pytestmark = pytest.mark.slow

FAULTS = 20
SETTINGS = {
    "grid": {"sigmas": [0.5, "inferred"], "seeds": 2, "evaluation": {"curve_every": 1000}},
    "budget": {"training": {"epochs": 30_000}},
    "checkpoint_seconds": 0.1,
}


def jobs_of(snakemake):
    """The descendants of a call that this test started."""
    found = []
    with suppress(psutil.Error):
        for child in psutil.Process(snakemake.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [child] if "bnnbench" in child.cmdline() else []
    return found


def strike(kind, snakemake, chance):
    """Whether there was anything to hit."""
    jobs = jobs_of(snakemake)
    if snakemake.poll() is not None or not jobs:
        return False
    with suppress(psutil.Error, ProcessLookupError):
        if kind == "job":
            chance.choice(jobs).kill()
        elif kind == "snakemake":  # its jobs live on, and meet those of the next call
            snakemake.kill()
        else:
            os.killpg(snakemake.pid, signal.SIGINT if kind == "ctrl-c" else signal.SIGKILL)
        return True
    return False


def weather(project, chance, most):
    """Strike up to `most` times, or until the work is done. Returns how often it did."""
    faults, snakemake = 0, project.start()
    while faults < most and snakemake.poll() != 0:
        if snakemake.poll() is not None:
            snakemake = project.start()
        wait_until(lambda call=snakemake: jobs_of(call) or call.poll() is not None)
        time.sleep(chance.uniform(0, 1.6))
        kind = chance.choice(["job", "job", "snakemake", "everything", "ctrl-c"])
        if strike(kind, snakemake, chance):
            faults += 1
            if kind != "job":
                snakemake.wait(120)
        elif snakemake.poll() and not faults:
            pytest.fail(snakemake.communicate()[0])
        for path in project.results.glob("runs/*.nc"):
            read_run(path)  # whatever is there is whole
    project.run()
    snakemake.communicate()
    return faults


def test_twenty_faults_change_no_metric(tmp_path):
    calm = Project(tmp_path / "calm")
    calm.configure(**SETTINGS)
    calm.run("--until", "aggregate_mine")
    chance, faults = random.Random(0), 0
    while faults < FAULTS:  # a fast machine finishes the work first, and starts it afresh
        stormy = Project(Path(tempfile.mkdtemp(dir=tmp_path)))
        stormy.configure(**SETTINGS)
        faults += weather(stormy, chance, FAULTS - faults)
        xr.testing.assert_identical(stormy.metrics(), calm.metrics())
        assert not list(stormy.results.glob("checkpoints/*.nc"))
