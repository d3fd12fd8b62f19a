"""What `bnnbench run` and `compare` show while Snakemake works, in place of its log."""

import atexit
import os
import re
import sys
import threading
import time
from collections.abc import Collection
from pathlib import Path
from typing import TextIO

from bnnbench.core.errors import UserError
from bnnbench.core.files import is_locked
from bnnbench.core.wording import count, duration
from bnnbench.planning.placement import START_MINUTES
from bnnbench.planning.plan import Plan, PlannedRun

QUIET_VARIABLE = "BNNBENCH_QUIET"  # `bnnbench run` sets it, to move Snakemake's log to a file
_SECONDS_BETWEEN_LOOKS = 0.5
_FIRST_LINE_AFTER, _LINES_SLOW_BY, _MOST_BETWEEN_LINES = 10, 1.3, 900  # without a terminal
_JOB_MINUTES = 0.05  # that any job takes, however little it computes
_TELLING, _TELLING_SECONDS = 0.2, 60  # before either, start-up would swamp an estimate
_LAST_LINES = 15


def _minutes(plan: Plan, run: PlannedRun) -> float:
    """Return a run's declared time without its margin. A refit costs what its own parts do."""
    if run.trials:
        own = (stem for stem in run.refits if not plan.runs[stem].is_wanted)
        return sum(_minutes(plan, plan.runs[stem]) for stem in own) + _JOB_MINUTES
    return run.needs.cpu_minutes - START_MINUTES + _JOB_MINUTES


def describe(
    plan: Plan, done: Collection[str], running: list[str], took: float, since: float = 0
) -> str:
    """Write the progress line. The finished runs `took` so long, and the last ended `since` ago.

    The time left assumes that the declared costs are all wrong by the same factor.
    """
    costs = {run.stem: _minutes(plan, run) for run in plan.pending}
    if len(done) == len(costs):
        return "Scoring, and making the tables and figures"
    words = [f"{len(done):,} of {count(len(costs), 'run')} done"]
    spent = sum(costs[stem] for stem in done)
    is_telling = spent and (took >= _TELLING_SECONDS or spent >= _TELLING * sum(costs.values()))
    if is_telling and (left := took * (sum(costs.values()) / spent - 1) - since) > 0:
        words.append(f"about {duration(left)} left")
    if running:
        first = re.sub(r"-\w{10}-\w{10}$", "", running[0])
        words.append(f"running {first}" + f" and {len(running) - 1:,} more" * (len(running) > 1))
    return "; ".join(words)


class Progress(threading.Thread):
    """A live bar on a terminal. Elsewhere, whole lines at ever longer intervals."""

    def __init__(self, plan: Plan, stream: TextIO) -> None:
        super().__init__(daemon=True)
        self._plan, self._stream, self._has_ended = plan, stream, threading.Event()
        self._done, self._took = 0, 0.0

    def _look(self, seconds: float) -> str:
        folder, wanted = self._plan.folder, {run.stem for run in self._plan.pending}

        def among(pattern: Path) -> set[str]:
            return wanted & {path.stem for path in pattern.parent.glob(pattern.name)}

        done = among(folder.run("*"))
        running = [
            s for s in sorted(among(folder.run_lock("*")) - done) if is_locked(folder.run_lock(s))
        ]
        if len(done) > self._done:
            self._done, self._took = len(done), seconds
        return describe(self._plan, done, running, self._took, seconds - self._took)

    def _show_bar(self, started: float) -> None:
        from rich import console, progress, table  # here, since every job imports this module

        text = table.Column(no_wrap=True, overflow="ellipsis", ratio=1)
        with progress.Progress(
            progress.SpinnerColumn(),
            progress.TimeElapsedColumn(),
            progress.BarColumn(20),
            progress.TextColumn("{task.description}", markup=False, table_column=text),
            console=console.Console(file=self._stream, force_jupyter=False),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            expand=True,
        ) as bar:
            bar.console.show_cursor()  # or a killed command would leave it hidden
            steps = len(self._plan.pending) + 1  # the last is the report
            task, pause = bar.add_task("Starting", total=steps), _SECONDS_BETWEEN_LOOKS
            while not self._has_ended.wait(pause):
                line = self._look(seconds := time.monotonic() - started)
                # A long plan on a slow file system must not keep a core busy.
                pause = max(_SECONDS_BETWEEN_LOOKS, 50 * (time.monotonic() - started - seconds))
                bar.update(task, description=line, completed=self._done, refresh=True)

    def run(self) -> None:
        started, pause = time.monotonic(), float(_FIRST_LINE_AFTER)
        if self._stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown"):
            self._show_bar(started)
        while not self._has_ended.wait(pause):
            seconds = time.monotonic() - started
            print(f"[{duration(seconds)}] {self._look(seconds)}", file=self._stream, flush=True)
            pause = min(pause * _LINES_SLOW_BY, _MOST_BETWEEN_LINES)

    def end(self) -> None:
        self._has_ended.set()
        self.join()


class Screen:
    """The terminal, for bnnbench's own messages. Snakemake also prints there until `start`."""

    def __init__(self) -> None:
        self._is_quiet = bool(os.environ.pop(QUIET_VARIABLE, None))
        self._stream: TextIO = sys.stderr
        self._progress: Progress | None = None
        self._log: Path | None = None

    def start(self, plan: Plan) -> None:
        if self._is_quiet:
            self._divert(plan.folder.log(f"snakemake-{time.strftime('%F-%H%M%S')}-{os.getpid()}"))
            self._progress = Progress(plan, self._stream)
            self._progress.start()

    def _divert(self, log: Path) -> None:
        """Send standard error to a log, by descriptor, so that the jobs' output goes there too."""
        try:
            log.parent.mkdir(parents=True, exist_ok=True)
            file = log.open("w")
        except OSError as error:
            raise UserError(f"cannot write {log}: {error.strerror}. Check results_dir.") from None
        self._log, self._stream = log, os.fdopen(os.dup(2), "w", errors="replace")
        print(f"Snakemake's log is {log}; --verbose shows it here.", file=self._stream, flush=True)
        with file:
            os.dup2(file.fileno(), 2)
        atexit.register(self._end_unasked)

    def _end_unasked(self) -> None:
        """Show the log's cause of a failure after which Snakemake calls no handler."""
        self.end(self.cause())

    def cause(self) -> str:
        """Return why a job failed, if no run explains it: the jobs' errors, or the log's end."""
        if not self._log:
            return ""
        text = self._log.read_text(errors="replace")
        own = re.findall(r"(?ms)^bnnbench: error: .*?(?=^RuleException|^\[|^$|\Z)", text)
        lines = [*dict.fromkeys(map(str.strip, own))] or text.splitlines()[-_LAST_LINES:]
        return "\n".join(["", *lines, f"The whole log is {self._log}."])

    def end(self, message: str) -> None:
        atexit.unregister(self._end_unasked)
        if self._progress:
            self._progress.end()
        print(message, file=self._stream, flush=True)
