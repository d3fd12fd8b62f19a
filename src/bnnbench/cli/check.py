"""`bnnbench check`: the contract that every method must keep, on a small made-up problem."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.cli.project import key_values
from bnnbench.config.load import load_settings
from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context, Monitor
from bnnbench.core.errors import UserCodeError, UserError
from bnnbench.core.specs import (
    Architecture,
    Evaluation,
    LabelledDataset,
    RunSpec,
    Sampling,
    Sigma,
    Size,
    SyntheticDataset,
    Training,
)
from bnnbench.core.splits import ReadySplits, Split
from bnnbench.datasets.kinds import rows_of
from bnnbench.distributions.storage import join
from bnnbench.fitting.fit import fit
from bnnbench.fitting.model import Model
from bnnbench.methods.registry import runner_for
from bnnbench.planning.entries import Entries
from bnnbench.store.runs import read_run, write_run
from bnnbench.targets import target_of

_TRAIN_ROWS, _TEST_ROWS, _INPUTS = 60, 7, 3
_DRAWS, _MOST_RATIO = 32, 2
_BRIEF: dict[str, Any] = {
    "architecture": Architecture(2, 8),
    "training": Training(epochs=4, batch_size=32),
    "evaluation": Evaluation(draws=8, curve_draws=2, curve_every=2),
    "sampling": Sampling(chains=2, warmup=6, samples=4, max_tree_depth=3),
}


@dataclass
class _Recorder(Monitor):
    """Keeps every snapshot, and may resume from one."""

    saved: Arrays | None = None
    snapshots: list[Arrays] = field(default_factory=list)

    def resume(self) -> Arrays | None:
        return self.saved

    def report(
        self, done: int, total: int, loss: float, snapshot: Callable[[], Arrays] | None = None
    ) -> None:
        if snapshot:
            self.snapshots.append({name: array.copy() for name, array in snapshot().items()})


def _problem(spec: RunSpec) -> tuple[ReadySplits, np.ndarray]:
    """Make up rows for a spec's dataset, and a few more inputs as the method sees them."""
    random, rows = np.random.default_rng(0), _TRAIN_ROWS + _TEST_ROWS
    x: np.ndarray
    y: np.ndarray
    if spec.is_probed:
        x = random.integers(256, size=(rows, 28 * 28), dtype=np.uint8)
        y = np.arange(rows) % len(target_of(spec.dataset).classes)
    else:
        x = random.standard_normal((rows, _INPUTS))
        y = np.sin(x[:, 0]) + 0.6 * x[:, 1] + 0.3 * random.standard_normal(rows)
    parts = {"train": slice(_TRAIN_ROWS), "validation": slice(_TRAIN_ROWS, None)}
    content = ReadySplits({name: Split(x[part], y[part]) for name, part in parts.items()})
    return content, rows_of(spec, content).splits["validation"].x


def _predicted(model: Model, x: np.ndarray) -> Arrays:
    return join(chunk.moments() for chunk in model.chunks(x))


def _require_alike(first: Arrays, second: Arrays, fault: str) -> None:
    for name, values in first.items():
        other = second.get(name, np.nan)
        if not np.allclose(values, other, rtol=1e-6, atol=1e-9):
            gap = np.max(np.abs(values - other))
            raise UserCodeError(fault.format(gap=f"its {name} differs by up to {gap:.3g}"))


def _check_draws(model: Model, x: np.ndarray) -> None:
    runner, twice = model.runners[0], np.concatenate([x, x[::-1]])
    draws, again = (np.array([d.mean for d in runner.draws(twice, _DRAWS, 1)]) for _ in range(2))
    own, mirrored = draws[:, : len(x)], draws[:, : len(x) - 1 : -1]
    if not np.allclose(own, mirrored, rtol=1e-3, atol=1e-3):
        raise UserCodeError(
            "In one joint draw, two equal rows have different values. Draw the function once, such "
            "as its weights, and apply it to all the rows."
        )
    fault = "Joint draws with the same seed differ: {gap}. Use the `seed` that they are given."
    _require_alike({"draw": draws}, {"draw": again}, fault)
    found, spread = runner.predict_chunk(x, 0), own.std(axis=0)
    # A brief run predicts from few draws of its own, so only a gross difference shows.
    if np.median(np.abs(own.mean(axis=0) - found.mean) - 2 * spread) > 1e-3:
        raise UserCodeError("The joint draws do not lie around the mean that predict gives.")
    if found.epistemic_sd is not None:
        ratio = np.median((spread + 1e-3) / (found.epistemic_sd + 1e-3))
        if not 1 / _MOST_RATIO < ratio < _MOST_RATIO:
            raise UserCodeError(
                f"The joint draws vary {ratio:.2g} times as much as predict's epistemic SD says. "
                "Draw the mean function alone, without the noise."
            )


def clauses(spec: RunSpec) -> Iterator[str]:
    """Yield each clause of the contract that holds, and raise at the first that does not."""
    content, x = _problem(spec)

    def fitted(monitor: Monitor) -> Model:
        return fit(spec, content, Context(monitor=monitor))

    runner_for(spec).cost(spec, Size(_TRAIN_ROWS, _TRAIN_ROWS + _TEST_ROWS, x.shape[1]))  # warns
    model = fitted(recorder := _Recorder())
    expected = _predicted(model, x)
    yield "it fits, and predicts a finite distribution of the right shape"
    _predicted(model, x[:1])
    yield "it predicts a single row"
    _require_alike(
        expected,
        _predicted(fitted(Monitor()), x),
        "A second fit with the same seed predicts otherwise: {gap}. Give each random generator "
        "that it makes `context.seed`, and keep nothing from one fit to the next.",
    )
    yield "the same seed gives the same result"
    if model.runners[0].has_draws:
        _check_draws(model, x)
        yield "its joint draws give equal rows equal values, and agree with its predictions"
    if recorder.snapshots:
        resumed = fitted(_Recorder(recorder.snapshots[len(recorder.snapshots) // 2 - 1]))
        fault = (
            "A fit that resumes from a checkpoint predicts otherwise: {gap}. Save all its state."
        )
        _require_alike(expected, _predicted(resumed, x), fault)
        yield "it resumes from a checkpoint to the same result"
    if not model.runners[0].keeps_state:
        yield "it has no state() and restore(state), so its runs are scored but cannot be loaded"
        return
    with tempfile.TemporaryDirectory() as folder:
        write_run(Path(folder, "run.nc"), model.run)
        restored = Model(read_run(Path(folder, "run.nc")))
    fault = (
        "Restored from its state, it predicts otherwise: {gap}. Put all that predict uses in "
        "state()."
    )
    _require_alike(expected, _predicted(restored, x), fault)
    yield "restored from its state, it predicts alike"


def spec_to_check(method: str, params: dict[str, Any], classes: bool = False) -> RunSpec:
    """Return the settings of a brief run of a method, with params read as a config's are."""
    entries = Entries(load_settings({"methods": {"checked": {"use": method}}}))
    entry = entries.method("checked")
    if entry.signature:
        entry.signature.checked("--params", method, params)
    entry = replace(entry, name=method)
    (contender,) = entry.contenders("--params", [{"--params": params}])
    if brief := contender.runner.brief:
        (contender,) = entry.contenders("--params", [{"brief": brief, "--params": params}])
    if contender.use and contender.use.failure:
        raise UserCodeError(contender.use.failure)
    is_classifier = classes or "regression" not in contender.runner.tasks
    if is_classifier and "classes" not in contender.runner.tasks:
        raise UserError(f"{method} does not classify. Leave out --classes.")
    synthetic = SyntheticDataset("multisin", _INPUTS, _TRAIN_ROWS, 1.0, 0.3)
    read = {name: value for name, value in _BRIEF.items() if name in contender.runner.reads}
    spec = contender.spec(LabelledDataset("fashion") if is_classifier else synthetic, **read)
    if contender.runner.objection(spec) and "sigma" in contender.runner.reads:
        return replace(spec, sigma=Sigma(0.3))  # it may be one that cannot infer σ
    return spec


def main(method: str, params: list[str], classes: bool) -> None:
    """Print each clause that holds, and end with an error at the first that does not."""
    for clause in clauses(spec_to_check(method, key_values("--params", params), classes)):
        print(f"ok: {clause}", flush=True)
    print(f"{method} keeps the contract.")
