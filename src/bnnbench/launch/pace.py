"""How fast this processor is, from a tenth of a second of work."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_SECONDS = 0.05  # of each probe: several of the scheduler's turns, so a shared core shows
# What one call of each probe takes on the core that the expected times are stated for.
_PYTHON_SECONDS, _NUMBERS_SECONDS = 1.5e-4, 6e-6


class Pace(NamedTuple):
    """How many times as long as on the reference core two kinds of work take here."""

    python: float  # such as starting a job, or making the report
    numbers: float  # training and predicting
    cores: int  # that this process may use


def _seconds(work: Callable[[], object]) -> float:
    started, calls = time.perf_counter(), 0
    while (took := time.perf_counter() - started) < _SECONDS or not calls:
        work()
        calls += 1
    return took / calls


def measure_pace() -> Pace:
    """Time the interpreter, and products of matrices too small for BLAS to use threads."""
    matrix = np.ones((60, 60), np.float32)
    python = _seconds(lambda: {str(number): number for number in range(1000)})
    numbers = _seconds(lambda: matrix @ matrix)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return Pace(python / _PYTHON_SECONDS, numbers / _NUMBERS_SECONDS, cores or 1)
