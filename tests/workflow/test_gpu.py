"""The whole pipeline on a real GPU."""

import pytest

from bnnbench.store.runs import read_run
from tests.project import Project

pytestmark = pytest.mark.slow


@pytest.mark.gpu
def test_runs_share_a_gpu_and_are_up_to_date_without_one(tmp_path):
    project = Project(tmp_path)
    grid = {"methods": ["mfvi", "anchored"]}
    project.configure(device="cuda", jobs_per_gpu=2, grid=grid)
    project.run()
    runs = [read_run(path) for path in project.results.glob("runs/*.nc")]
    assert [run.provenance["device"] for run in runs] == ["cuda", "cuda"]
    assert not any("eagerly" in log.read_text() for log in project.results.glob("logs/*"))
    project.configure(device="cpu", grid=grid)
    assert "train" not in project.jobs_to_do()
