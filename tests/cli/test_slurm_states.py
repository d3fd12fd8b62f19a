"""What Snakemake is told about a job, for each answer of a pretend `squeue`."""

import asyncio
import os
from types import SimpleNamespace
from unittest import mock

import pytest

from bnnbench.cli import slurm

plugin = pytest.importorskip("snakemake_executor_plugin_slurm", reason="needs the `slurm` extra")


@pytest.fixture
def poll(tmp_path, monkeypatch):
    """Return a function from the script of `squeue` to what becomes of job 7."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(plugin.Executor, "check_active_jobs", plugin.Executor.check_active_jobs)
    slurm.watch_jobs()

    async def outcomes(script, **resources):
        (tmp_path / "squeue").write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / "squeue").chmod(0o755)
        executor, job = (
            mock.Mock(logger=mock.Mock(name="logger")),
            SimpleNamespace(resources=resources),
        )
        executor.workflow.executor_settings.keep_successful_logs = False
        active = [mock.Mock(job=job, external_jobid="7", aux={"slurm_logfile": tmp_path / "log"})]
        waiting = ["waits" async for _ in plugin.Executor.check_active_jobs(executor, active)]
        assert executor.next_seconds_between_status_checks is None  # so the user's interval holds
        return waiting + [name.removeprefix("report_job_") for name, *_ in executor.method_calls]

    return lambda script, **resources: asyncio.run(outcomes(script, **resources))


@pytest.mark.parametrize(
    ("listing", "outcome", "keeps_log"),
    [
        ("7|PENDING", "waits", True),
        ("7|COMPLETING", "waits", True),
        ("7|COMPLETED", "success", False),
        ("7|TIMEOUT", "error", True),
        ("7|PREEMPTED", "error", True),
        ("7|CANCELLED by 1000", "error", True),
        ("77|RUNNING", "success", True),  # which Snakemake believes only if the output is there
    ],
)
def test_a_job_is_awaited_only_while_it_is_in_the_queue(
    poll, tmp_path, listing, outcome, keeps_log
):
    (tmp_path / "log").touch()
    assert poll(f"echo '{listing}'") == [outcome]
    assert (tmp_path / "log").exists() == keeps_log


def test_neither_a_users_filter_nor_another_cluster_hides_a_job(poll, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    assert poll("[[ $SQUEUE_PARTITION ]] || echo '7|RUNNING'") == ["waits"]
    remote = "[[ $* != *--clusters=far* ]] || printf 'CLUSTER: far\\n7|RUNNING\\n'"
    assert poll(remote, clusters="far") == ["waits"]


def test_a_silent_slurm_loses_no_job_and_is_not_awaited_for_ever(poll, monkeypatch):
    clock = mock.Mock()
    monkeypatch.setattr(slurm, "time", clock)
    for hour, script in [(0, "exit 1"), (5, "echo '7|RUNNING'"), (10, "exit 1"), (15, "exit 1")]:
        clock.monotonic.return_value = 3600 * hour
        assert poll(script) == ["waits"]
    clock.monotonic.return_value = 3600 * 17
    with pytest.raises(TimeoutError, match="squeue has not answered for 6 hours"):
        poll("exit 1")
