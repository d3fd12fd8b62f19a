"""What the parts of `benchmarks.gpu` are made of: pieces, each of which gives a table's row."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from bnnbench.core.context import Monitor
from bnnbench.core.specs import RunSpec
from bnnbench.core.splits import Splits
from bnnbench.methods.context import FitContext
from bnnbench.methods.registry import runner_for
from bnnbench.methods.runner import Runner

Row = dict[str, Any]


class Paused(Exception):
    """Time is up."""


class Sitting(NamedTuple):
    """One invocation."""

    folder: Path
    deadline: float  # by `time.monotonic`
    device: str = "cuda"

    def require_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise Paused


class Part(NamedTuple):
    pieces: dict[str, Callable[[Sitting], Row]]
    conclusion: Callable[[list[Row]], str] = lambda rows: ""


class Stopwatch(Monitor):
    """Notes when each amount of progress is reported, and may end the fit some seconds in."""

    def __init__(self, seconds: float = float("inf")) -> None:
        self.times: dict[int, float] = {}
        self._seconds = seconds

    def report(self, done: int, total: int, loss: float, snapshot: Any = None) -> None:
        if not done:  # `mclmc` is still finding its starts
            return
        self.times[done] = time.perf_counter()
        if self.times[done] - min(self.times.values()) > self._seconds:
            raise Paused

    def pace(self, since: int) -> float:
        """Return the seconds that a unit of progress took."""
        last = max(self.times)
        return (self.times[last] - self.times[since]) / (last - since)


def fit(spec: RunSpec, splits: Splits, device: str, monitor: Monitor) -> Runner:
    """Fit as a job does, and so with the same settings of PyTorch."""
    runner, (x, y) = runner_for(spec), splits["train"]
    given = {"spec": spec, "inputs": x.shape[1], "validation": splits["validation"]}
    runner.fit(x, y, FitContext(device, monitor=monitor, **given))
    return runner
