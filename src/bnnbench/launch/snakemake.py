"""Starting Snakemake on the packaged workflow, in the current folder."""

import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bnnbench.config.load import WORKFLOW_ROOT
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.launch import messages
from bnnbench.launch.progress import Progress
from bnnbench.launch.standby import Standby
from bnnbench.planning.plan import Plan

SLURM_PROFILE = "workflow/profiles/slurm"
_SAYS_HOW_MANY_JOBS = ("-c", "--cores", "-j", "--jobs", "--profile", "--executor", "-e")
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def snakemake_options(options: list[str]) -> list[str]:
    """Return Snakemake's options, by default on all cores, and give it a writable cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    nearest = cache if os.path.lexists(cache) else cache.parent
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        os.environ["XDG_CACHE_HOME"] = str(Path(".snakemake/cache").resolve())
    if not Path(SLURM_PROFILE).is_dir():
        packaged = str(WORKFLOW_ROOT / SLURM_PROFILE)
        swaps = {f"{flag}{SLURM_PROFILE}": f"{flag}{packaged}" for flag in ("", "--profile=")}
        options = [swaps.get(option.rstrip("/"), option) for option in options]
    if not any(option.startswith(_SAYS_HOW_MANY_JOBS) for option in options):
        options = [*options, "--cores=all"]
    return [f"--snakefile={WORKFLOW_ROOT / 'Snakefile'}", *options]


def count_cores(cores: int | str) -> int:
    """Return the number of cores that a whole number, or `all`, stands for."""
    if not re.fullmatch(r"all|[1-9][0-9]*", str(cores)):
        raise ConfigError(f"--cores {cores}: Give a whole number from 1, or `all`.")
    return (os.cpu_count() or 1) if cores == "all" else int(cores)


@contextmanager
def _on_a_signal(action: Callable[..., None]) -> Iterator[None]:
    """Call `action` on a signal to stop, if this is the main thread, which alone gets signals."""
    stops = _STOPS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, action) for number in stops}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def run_watched(
    snakemake: Standby, plan: Plan, settings: Path, cores: int | str, subject: str, *more: str
) -> None:
    """Run Snakemake and show the progress. Its own lines appear only to explain a failure."""
    quiet = ["--quiet", "rules", "progress", "host"]
    options = snakemake_options([*more, f"--configfile={settings}", f"--cores={cores}", *quiet])
    started, progress = time.time(), Progress(plan, sys.stdout)
    sys.stdout.flush()
    progress.start()
    try:
        with _on_a_signal(snakemake.stop):
            log = snakemake.invoke(options)
    finally:
        progress.end()
    if log is not None:
        output = log.partition("\nA job failed")[0]
        said = re.sub(r"(?m)^(Select jobs|Execute \d).*\n", "", output)
        causes = messages.failed_runs(plan, started) or [said.strip()]
        raise UserError("\n".join([f"{subject} did not finish.", *causes, messages.KEPT]))
