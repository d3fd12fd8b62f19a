"""Handing out GPUs, with a pretend driver."""

import os
import subprocess
import sys

import pytest

from bnnbench.planning import devices

CLAIM = """
import os, pathlib, sys
from bnnbench.planning.devices import claim_gpu
with claim_gpu(pathlib.Path(sys.argv[1]), int(sys.argv[2])):
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def claim(tmp_path, monkeypatch):
    """Starts a job that holds a GPU, on a machine that lists four."""
    driver = tmp_path / "nvidia-smi"
    driver.write_text('#!/bin/sh\nfor i in 0 1 2 3; do echo "GPU $i: Pretend"; done\n')
    driver.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    jobs = []

    def start(jobs_per_gpu=1):
        command = [sys.executable, "-c", CLAIM, tmp_path, str(jobs_per_gpu)]
        jobs.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        return jobs[-1]

    yield start
    for job in jobs:
        job.kill()
        job.communicate()


def gpu_of(job):
    return job.stdout.readline().decode().strip()


def test_four_jobs_get_a_gpu_each_and_a_fifth_gets_that_of_one_that_dies(claim):
    jobs = [claim() for _ in range(4)]
    gpus = [gpu_of(job) for job in jobs]
    assert sorted(gpus) == ["0", "1", "2", "3"]
    fifth = claim()
    jobs[2].kill()
    assert gpu_of(fifth) == gpus[2]


def test_jobs_share_evenly_within_the_visible_devices(claim, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert [gpu_of(claim(jobs_per_gpu=2)) for _ in range(4)] == ["3", "1", "3", "1"]


def test_a_gpu_that_torch_cannot_use_gets_a_warning(claim, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-pretend")
    assert devices.usable_gpus.__wrapped__() == []
    assert "has a GPU, but PyTorch cannot use it" in caplog.text


def test_without_locks_in_the_results_folder_jobs_still_get_a_gpu_each(
    claim, tmp_path, monkeypatch
):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr(devices.tempfile, "tempdir", None)
    monkeypatch.setattr(devices, "supports_locks", lambda folder: False)
    monkeypatch.setattr(devices, "visible_gpus", lambda: ["0", "1"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    shared = tmp_path / "shared"
    with devices.claim_gpu(shared, 1) as first, devices.claim_gpu(shared, 1) as second:
        assert (first, second) == ("0", "1") and not shared.exists()
