"""How long a run will take, from a small piece of it that is timed on this device."""

import math
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context, Monitor
from bnnbench.core.specs import (
    Dataset,
    Evaluation,
    LabelledDataset,
    Params,
    RunSpec,
    Sigma,
    Size,
    SuiteDataset,
    UciDataset,
    class_labels,
)
from bnnbench.core.splits import Split
from bnnbench.datasets.kinds import build, kind_of
from bnnbench.datasets.prepared import Prepared
from bnnbench.fitting.training import train
from bnnbench.methods.context import FitContext
from bnnbench.methods.registry import runner_for
from bnnbench.methods.runner import CHUNK_ROWS, Runner
from bnnbench.targets import target_of

REPORT_SECONDS_A_DATASET = 6
_SAMPLE_SECONDS = 0.4
_SAMPLE_MULTIPLICATIONS = 5e8  # bounds the rows of a timed epoch
_SAMPLE_TRANSITIONS = 20
_SAMPLE_DRAWS = 10
_FIRST_ROWS, _MOST_MADE_UP = 100, 20_000
_PROBED_ROWS = 50_000
_TORCH_START_SECONDS = 5  # of a classifier's `train` and `probe` together
_ALL_ROWS: dict[str, Any] = dict.fromkeys(("held_out", "calibration", "conformal", "final"))
_NO_CURVES = Evaluation(_SAMPLE_DRAWS, curve_draws=2, curve_every=2**31, curve_rows=1)


class _Stopwatch(Monitor):
    """Starts at the first report, which leaves out compiling and setting up."""

    def __init__(self) -> None:
        self.reports: list[tuple[float, float]] = []

    def report(
        self, done: int, total: int, loss: float, snapshot: Callable[[], Arrays] | None = None
    ) -> None:
        self.reports.append((done / total, time.perf_counter()))


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


@cache
def _start_seconds() -> float:
    """Time Python's start and its imports, for a training job and its scoring job."""
    command = [sys.executable, "-c", "import netCDF4, numba, scipy.special"]
    return 2 * _seconds(lambda: subprocess.run(command, check=True))


@cache
def _sample(dataset: Dataset) -> tuple[Prepared, Size]:
    """Return rows to time. Public sets get made-up ones, so that nothing is downloaded."""
    if not isinstance(dataset, UciDataset | SuiteDataset | LabelledDataset):
        data = kind_of(dataset).prepare(build(dataset, Path()), dataset, 0)
        rows = sum(len(split.y) for split in data.splits.values())
        return data, Size(len(data.splits["train"].y), rows, data.splits["train"].x.shape[1])
    size, target = kind_of(dataset).size(dataset), target_of(dataset)
    rows = min(size.train_rows, _MOST_MADE_UP)
    x: np.ndarray = np.random.default_rng(0).standard_normal((rows, size.inputs), np.float32)
    if isinstance(dataset, UciDataset):
        return Prepared({"train": Split(x.astype(float), np.sin(x).sum(axis=1))}, {}, target), size
    if isinstance(dataset, SuiteDataset):
        y = np.sin(x).sum(axis=1)
        y = y.argsort().argsort() * len(dataset.classes) // rows if dataset.classes else y
        return Prepared({"train": Split(x.astype(float), y)}, {}, target), size
    x = (20 * np.abs(x)).astype(np.int32) if dataset.benchmark == "imdb" else np.abs(x) / 4
    return Prepared({"train": Split(x, np.arange(rows) % 2)}, {}, target), size


def _fit(spec: RunSpec, rows: int, device: str) -> tuple[float, Runner]:
    """Time a fit to the first rows: by its reports, if it gives any."""
    data, runner, watch = _sample(spec.dataset)[0], runner_for(spec), _Stopwatch()
    few = data._replace(
        splits={"train": Split(*(v[:rows] for v in data.splits["train"]))}, ties=None
    )
    with np.errstate(all="ignore"):
        seconds = _seconds(lambda: train(runner, spec, few, Context(device, monitor=watch)))
    if ("training" in runner.reads or runner.brief) and len(watch.reports) > 1:
        (first, start), (last, end) = watch.reports[0], watch.reports[-1]
        seconds = (end - start) / (last - first)
    return seconds, runner


def _time_epochs(spec: RunSpec, size: Size, at_hand: int, device: str) -> tuple[float, Runner]:
    training, step = spec.training, runner_for(spec).cost(spec, size).step_multiplications
    batches = max(1, int(_SAMPLE_MULTIPLICATIONS / max(step, 1)))
    rows, epochs = min(at_hand, batches * training.batch_size), 2
    is_warm = False  # the first fit loads or compiles what the method needs
    while True:
        # The estimate is wanted even for a rate at which the real run will diverge.
        brief = replace(training, epochs=epochs, learning_rate=min(training.learning_rate, 0.01))
        seconds, runner = _fit(replace(spec, training=brief), rows, device)
        if is_warm and (seconds > _SAMPLE_SECONDS / 2 or epochs >= training.epochs):
            return seconds / epochs * training.epochs * size.train_rows / rows, runner
        epochs = max(2, min(training.epochs, int(epochs * _SAMPLE_SECONDS / seconds)))
        is_warm = True


def _time_rows(spec: RunSpec, size: Size, at_hand: int, device: str) -> tuple[float, Runner]:
    """Fit ever more rows while that is quick, and carry on the growth that is seen."""
    wanted = min(size.train_rows, runner_for(spec).cost(spec, size).rows)
    rows, most, power = min(_FIRST_ROWS, at_hand), int(min(wanted, at_hand)), 1.0
    seconds, runner = _fit(spec, rows, device)  # this also loads what the method needs
    if seconds < 25 * _SAMPLE_SECONDS:
        seconds, runner = _fit(spec, rows, device)
    while rows < most and seconds < _SAMPLE_SECONDS:
        before, rows = (seconds, rows), min(3 * rows, most)
        seconds, runner = _fit(spec, rows, device)
        power = min(max(math.log(seconds / before[0]) / math.log(rows / before[1]), 1), 3)
    return seconds * max(wanted / rows, 1) ** power, runner


@cache
def _measure(spec: RunSpec, device: str) -> float:
    (data, size), reads = _sample(spec.dataset), runner_for(spec).reads
    brief, factor, x = replace(spec, evaluation=_NO_CURVES), 1.0, data.splits["train"].x
    if sampling := spec.sampling:
        half = _SAMPLE_TRANSITIONS // 2
        short = replace(sampling, chains=2, warmup=half, samples=half, thinning=1)
        brief, factor = (
            replace(brief, sampling=short),
            sampling.chains * sampling.transitions / (4 * half),
        )
    if params := runner_for(spec).brief:
        brief = replace(brief, params=Params(spec.params | params))
        whole, part = (runner_for(each).cost(each, size).flops for each in (spec, brief))
        if part:
            factor *= whole / part
        else:  # nothing tells how much longer the whole run is
            brief = replace(brief, params=spec.params)
    timer = _time_epochs if "training" in reads else _time_rows
    seconds, runner = timer(brief, size, len(x), device)
    x, evaluation = x[: CHUNK_ROWS // (16 if spec.is_probed else 1)], spec.evaluation
    few = more = _seconds(lambda: runner.predict_chunk(x, 0)) / len(x)
    if spec.is_probed:
        return seconds + few * _PROBED_ROWS + _TORCH_START_SECONDS + _start_seconds()
    if "evaluation" in reads and runner.keeps_state:
        doubled = replace(brief, evaluation=replace(_NO_CURVES, draws=2 * _SAMPLE_DRAWS))
        runner.restore(runner.state(), FitContext(device, spec=doubled, inputs=size.inputs))
        more = _seconds(lambda: runner.predict_chunk(x, 0)) / len(x)
    draws = max(evaluation.draws - _SAMPLE_DRAWS, 0)
    seconds = factor * seconds + size.rows * (few + max(more - few, 0) * draws / _SAMPLE_DRAWS)
    if "training" in reads and "evaluation" in reads:
        curve_rows = 2 * min(size.train_rows, evaluation.curve_rows)
        seconds += spec.training.epochs / evaluation.curve_every * curve_rows * few
    return seconds + _start_seconds()


def _one_fit(spec: RunSpec) -> RunSpec:
    """Return a run on a made-up table that takes about as long as an experiment's usual fit."""
    rows, _, inputs = kind_of(spec.dataset).size(spec.dataset)
    shape = max(3 * rows // 4, _FIRST_ROWS), inputs
    dataset = SuiteDataset(0, True, shape, classes=class_labels(spec.dataset) or None)
    parts = spec.candidates and tuple(replace(each, dataset=dataset) for each in spec.candidates)
    return replace(
        spec, dataset=dataset, candidates=parts, params=Params() if parts else spec.params
    )


def run_seconds(spec: RunSpec, device: str) -> float:
    """Estimate a whole run's time on one thread. The seed and a fixed σ make no difference."""
    if spec.fits:  # as if each fit were on half the rows of the largest
        return spec.fits * (run_seconds(_one_fit(spec), device) - _start_seconds())
    if spec.candidates:  # as if the slowest were chosen
        if spec.params.get("pseudo_rows"):  # its parts are runs of their own
            return _start_seconds()
        each = sorted(run_seconds(candidate, device) for candidate in spec.candidates)
        return sum(each[-spec.most_chosen :])
    sigma = Sigma(1.0) if spec.sigma.value else spec.sigma
    whole = _measure(replace(spec, seed=0, sigma=sigma, **_ALL_ROWS), device)
    return whole * (1 - (spec.held_out or 0)) * (1 - (spec.calibration or 0))
