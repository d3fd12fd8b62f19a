"""Learning how Slurm jobs have ended, in place of the check in Snakemake's Slurm plugin.

That check waits for ever on a job that has left `squeue` or was pre-empted, and loses track of all
jobs when a query fails, as `sacct` always does without accounting. This one needs only `squeue`.
"""

import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from typing import Any

_PLUGIN = "snakemake_executor_plugin_slurm"
_FAILED = {
    "BOOT_FAIL",
    "CANCELLED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_QUERY_SECONDS = 60
_MOST_SILENT_HOURS = 6  # jobs outlive a restart of Slurm's controller


def _cluster(submitted: Any) -> str:
    """Return the cluster that a job was sent to, or nothing for the local one."""
    named = map(submitted.job.resources.get, ("cluster", "clusters", "slurm_cluster"))
    return next(filter(None, named), os.environ.get("SBATCH_CLUSTERS", ""))


def _queue(cluster: str) -> dict[str, str]:
    """Return the state of each of the user's jobs that Slurm still remembers, by its id."""
    command = ["squeue", "--all", "--array", "--states=all", f"--user={os.getuid()}"]
    command += ["--noheader", "--format=%i|%T", *([f"--clusters={cluster}"] if cluster else [])]
    # A user's default filters could hide a running job, which would then count as ended.
    unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    listing = subprocess.check_output(command, env=unfiltered, text=True, timeout=_QUERY_SECONDS)
    rows = (line.replace("|", " ").split() for line in listing.splitlines() if "|" in line)
    return {job_id: state for job_id, state, *_ in rows}


def _report(executor: Any, submitted: Any, state: str | None) -> None:
    """Tell Snakemake that a job has ended. Its state is None if Slurm has forgotten it."""
    name, log = f"Slurm job {submitted.external_jobid}", submitted.aux["slurm_logfile"]
    if state in _FAILED:
        executor.report_job_error(submitted, msg=f"{name} ended as {state}. ", aux_logs=[str(log)])
        return
    if state is None:
        executor.logger.warning(f"{name} has left the queue, so it is judged by its output.")
    elif not executor.workflow.executor_settings.keep_successful_logs:
        log.unlink(missing_ok=True)
    executor.report_job_success(submitted)  # Snakemake still fails it if an output is missing


def watch_jobs() -> None:
    """Give the plugin's executor this module's check, if the plugin is installed."""
    silent_since: float | None = None

    async def check_active_jobs(executor: Any, active_jobs: list[Any]) -> AsyncIterator[Any]:
        """Report the jobs that have ended and yield the others, as Snakemake's interface asks."""
        nonlocal silent_since
        executor.next_seconds_between_status_checks = None  # the plugin may have set its own pace
        try:
            queues = {cluster: _queue(cluster) for cluster in set(map(_cluster, active_jobs))}
        except (OSError, subprocess.SubprocessError) as error:
            if silent_since is None:
                silent_since = time.monotonic()
                executor.logger.warning(f"Slurm does not answer, and will be asked again: {error}")
            if time.monotonic() - silent_since > 3600 * _MOST_SILENT_HOURS:
                raise TimeoutError(
                    f"squeue has not answered for {_MOST_SILENT_HOURS} hours. Once it does and "
                    "your jobs have ended, give the same command again."
                ) from error
            for submitted in active_jobs:
                yield submitted
            return
        silent_since = None
        for submitted in active_jobs:
            state = queues[_cluster(submitted)].get(submitted.external_jobid)
            if state in (None, "COMPLETED", *_FAILED):
                _report(executor, submitted, state)
            else:
                yield submitted

    if plugin := sys.modules.get(_PLUGIN):  # Snakemake imports all its plugins as it starts
        plugin.Executor.check_active_jobs = check_active_jobs
