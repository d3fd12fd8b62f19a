"""How long a run will take, from a small piece of it that is timed on this device."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from bnnbench.config.study import Study
from bnnbench.core.specs import Dataset, Evaluation, RunSpec, Sigma, UciDataset
from bnnbench.core.splits import Split
from bnnbench.datasets.sources import build, prepare
from bnnbench.methods.interface import Arrays, Context, Monitor, Posterior, TrainingData
from bnnbench.methods.prediction import CHUNK_ROWS, predict
from bnnbench.methods.registry import METHODS
from bnnbench.planning.sizes import dataset_size, row_multiplications

_SAMPLE_SECONDS = 0.4
_SAMPLE_MULTIPLICATIONS = 5e8  # bounds the rows of a timed epoch
_SAMPLE_KERNEL_ROWS = 1500
_SAMPLE_TRANSITIONS = 20
_SAMPLE_DRAWS = 10
_PROBED_ROWS = 50_000
_TORCH_START_SECONDS = 5  # of `train` and `probe` together
_REPORT_SECONDS_A_DATASET = 6
_NO_CURVES = Evaluation(curve_draws=2, curve_every=2**31, curve_rows=1)


class _Stopwatch(Monitor):
    """Starts at the first report, which leaves out compiling and setting up."""

    def __init__(self) -> None:
        self._reports: list[tuple[float, float]] = []

    def report(self, done: int, total: int, loss: float, snapshot: Callable[[], Arrays]) -> None:
        self._reports.append((done / total, time.perf_counter()))

    def whole_seconds(self) -> float:
        (first, start), (last, end) = self._reports[0], self._reports[-1]
        return (end - start) / (last - first)


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


@cache
def _start_seconds() -> float:
    """Python's start and its imports, for a training job and its scoring job."""
    command = [sys.executable, "-c", "import netCDF4, numba, scipy.special"]
    return 2 * _seconds(lambda: subprocess.run(command, check=True))


@cache
def _training_rows(dataset: Dataset) -> tuple[Split, int]:
    """The training rows, and how many rows there are in all. Nothing is downloaded for this."""
    if isinstance(dataset, UciDataset):
        size = dataset_size(dataset)
        x = np.random.default_rng(0).normal(size=(size.train_rows, size.inputs))
        return Split(x, np.sin(x).sum(axis=1)), size.rows
    with tempfile.TemporaryDirectory() as folder:
        build(dataset, Path(folder), Path(folder, "dataset.nc"))
        splits, scale, *_ = prepare(Path(folder, "dataset.nc"), dataset, 0)
    x, y = splits["train"]
    return Split(x, (y - scale.mean) / scale.sd), sum(len(split.y) for split in splits.values())


def _fit(spec: RunSpec, train: Split, rows: int, context: Context) -> Posterior:
    data = TrainingData(Split(train.x[:rows], train.y[:rows]))
    with np.errstate(all="ignore"):
        return METHODS[spec.method].load().fit(data, spec, context).posterior


def _time_epochs(spec: RunSpec, train: Split, device: str) -> tuple[float, Posterior]:
    training = spec.training
    batch_work = row_multiplications(spec) * training.particles * training.batch_size
    batches = max(1, int(_SAMPLE_MULTIPLICATIONS / batch_work))
    rows, epochs = min(len(train.y), batches * training.batch_size), 2
    is_warm = False  # the first fit loads or compiles what the method needs
    while True:
        stopwatch = _Stopwatch()
        # The estimate is wanted even for a rate at which the real run will diverge.
        brief = replace(training, epochs=epochs, learning_rate=min(training.learning_rate, 0.01))
        sample = replace(spec, training=brief, evaluation=_NO_CURVES)
        posterior = _fit(sample, train, rows, Context(device, monitor=stopwatch))
        seconds = stopwatch.whole_seconds()
        if is_warm and (seconds > _SAMPLE_SECONDS / 2 or epochs >= training.epochs):
            return seconds / epochs * training.epochs * len(train.y) / rows, posterior
        epochs = max(2, min(training.epochs, int(epochs * _SAMPLE_SECONDS / seconds)))
        is_warm = True


def _time_fit(spec: RunSpec, train: Split, device: str) -> tuple[float, Posterior]:
    if "training" in METHODS[spec.method].settings:
        return _time_epochs(spec, train, device)
    rows, factor = len(train.y), 1.0
    if sampling := spec.sampling:
        transitions = sampling.chains * (sampling.warmup + sampling.samples * sampling.thinning)
        half = _SAMPLE_TRANSITIONS // 2
        spec = replace(
            spec, sampling=replace(sampling, chains=2, warmup=half, samples=half, thinning=1)
        )
        factor = transitions / (2 * _SAMPLE_TRANSITIONS)
    elif spec.max_rows:
        rows = min(rows, spec.max_rows, _SAMPLE_KERNEL_ROWS)
        factor = (min(len(train.y), spec.max_rows) / rows) ** 2.5  # part n², part n³
    _fit(spec, train, min(rows, 20), Context(device))  # loads what the method needs
    started = time.perf_counter()
    posterior = _fit(spec, train, rows, Context(device))
    return factor * (time.perf_counter() - started), posterior


def _measure_classifier(spec: RunSpec, device: str) -> float:
    """From one member, on made-up rows. A prediction is taken as a third of a training pass."""
    size, training = dataset_size(spec.dataset), spec.training
    brief = replace(spec, members=1, training=replace(training, epochs=2), evaluation=_NO_CURVES)
    batches = int(_SAMPLE_MULTIPLICATIONS / (row_multiplications(brief) * training.batch_size))
    rows = min(size.train_rows, max(1, batches) * training.batch_size)
    x = np.random.default_rng(0).random((rows, size.inputs), np.float32)
    x = (100 * x).astype(np.int32) if spec.architecture.name == "textnet" else x
    stopwatch, data = _Stopwatch(), TrainingData(Split(x, np.arange(rows) % 2))
    METHODS[spec.method].load_classifier().fit_classifier(
        data, brief, Context(device, 1, stopwatch)
    )
    passes = training.epochs * size.train_rows + _PROBED_ROWS / 3
    return stopwatch.whole_seconds() / (2 * rows) * passes * (spec.members or 1)


@cache
def _measure(spec: RunSpec, device: str) -> float:
    if spec.classifies:
        return _measure_classifier(spec, device) + _TORCH_START_SECONDS + _start_seconds()
    train, rows = _training_rows(spec.dataset)
    seconds, posterior = _time_fit(spec, train, device)
    x, evaluation = train.x[:CHUNK_ROWS], spec.evaluation
    few, more = (
        _seconds(lambda draws=draws: predict(posterior, x, draws)) / len(x)  # type: ignore[misc]
        for draws in (_SAMPLE_DRAWS, 2 * _SAMPLE_DRAWS)
    )
    a_draw = max(more - few, 0) / _SAMPLE_DRAWS
    seconds += rows * (few + a_draw * max(evaluation.draws - _SAMPLE_DRAWS, 0))
    if "training" in METHODS[spec.method].settings:
        curve_rows = 2 * min(len(train.y), evaluation.curve_rows)
        seconds += spec.training.epochs / evaluation.curve_every * curve_rows * few
    return seconds + _start_seconds()


def run_seconds(spec: RunSpec, device: str) -> float:
    """On one thread, from the start. Runs that differ only in seed or fixed σ cost the same."""
    is_alike = spec.sigma.value or spec.method == "mfvi"
    return _measure(replace(spec, seed=0, sigma=Sigma(1.0) if is_alike else spec.sigma), device)


def report_seconds(studies: Iterable[Study]) -> float:
    return _REPORT_SECONDS_A_DATASET * sum(len(study.datasets) for study in studies)
