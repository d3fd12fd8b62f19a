"""Timing that is fair on a noisy machine: contestants take turns, and medians are compared."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from bnnbench.engines.schedule import Trainer

Contestant = Callable[[], float]  # does some work, and returns how many units it was
Clock = Callable[[], float]
_LEAST_SECONDS = 0.1


def _seconds_a_unit(contestant: Contestant, clock: Clock) -> float:
    started, units = clock(), 0.0
    while clock() - started < _LEAST_SECONDS:
        units += contestant()
    return (clock() - started) / units


def counting(work: Callable[[], object], units: float = 1) -> Contestant:
    """Make a contestant of work that is the same number of units each time."""

    def run() -> float:
        work()
        return units

    return run


def stepping(trainer: Trainer, batches: int, epochs: int = 1) -> Contestant:
    """Make a contestant whose units are a trainer's steps."""
    starts = itertools.count(step=epochs)

    def run() -> float:
        start = next(starts)
        trainer.run(range(start, start + epochs))
        return batches * epochs

    return run


def race(
    contestants: dict[str, Contestant], rounds: int, clock: Clock = time.perf_counter
) -> dict[str, float]:
    """Return the median seconds a unit. A first, untimed turn leaves out compiling.

    For work on one core, `time.process_time` is a clock that other programs disturb less.
    """
    for contestant in contestants.values():
        contestant()
    turns = [
        {name: _seconds_a_unit(c, clock) for name, c in contestants.items()} for _ in range(rounds)
    ]
    return {name: statistics.median(turn[name] for turn in turns) for name in contestants}


def measure_command(command: Sequence[str], folder: Path) -> list[str]:
    """Return its seconds and the peak MB of its largest process. It prints to `output.txt`."""
    started = time.perf_counter()
    with (folder / "output.txt").open("w") as output:
        call = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(call.pid, 0)
    if status:
        sys.exit((folder / "output.txt").read_text()[-2000:])
    return [three_digits(time.perf_counter() - started), three_digits(usage.ru_maxrss / 1024)]


def print_table(header: Sequence[str], rows: dict[str, list[str]]) -> None:
    """Print a table as Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *([name, *cells] for name, cells in rows.items())):
        print(f"| {' | '.join(row)} |")
    print()


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
