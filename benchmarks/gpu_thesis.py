"""The thesis under `fused`: how long its 290 runs take, and whether the wide ones agree with print.

The presets, the metrics and the comparison need Pydantic, SciPy and pandas, so the little that is
used of them is repeated here. A test holds it to the originals.
"""

import csv
import io
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.pieces import Part, Paused, Row, Sitting, Stopwatch, fit
from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Monitor
from bnnbench.core.digests import PACKAGE
from bnnbench.core.files import write_atomically
from bnnbench.core.specs import (
    Architecture,
    Evaluation,
    Params,
    RunSpec,
    Sigma,
    SyntheticDataset,
    Training,
)
from bnnbench.core.splits import WHOLE_RUN, Scores, Splits
from bnnbench.datasets.synthetic import generate
from bnnbench.methods.runner import Runner

# Each dataset's architectures start with the baseline, which also has the extremes of σ.
_DATASETS = {
    "sin10": (SyntheticDataset("sin10", 10, 10_000, 2.0, 0.3), "3x256 2x128 1x64 linear"),
    "multisin10": (SyntheticDataset("multisin", 10, 10_000, 3.0, 0.5), "3x64 2x32 1x16 linear"),
    "multisin20": (SyntheticDataset("multisin", 20, 20_000, 3.0, 0.5), "3x512 2x256 1x128 linear"),
}
_SHARED = {
    "training": Training(10_000, 1e-4, False, 512, 10, engine="fused"),
    "evaluation": Evaluation(draws=1000),
    "params": Params(protocol="thesis"),
}


def _models() -> dict[str, tuple[RunSpec, int]]:
    """Return each model's first spec and its number of seeds, by its name in the thesis."""
    models = {}
    for name, (dataset, architectures) in _DATASETS.items():
        for place, architecture in enumerate(architectures.split()):
            extremes = () if place else (round(dataset.noise / 10, 2), dataset.noise * 10)
            for sigma in (*extremes, dataset.noise, None):
                spec = RunSpec(dataset, Architecture.parse(architecture), Sigma(sigma), **_SHARED)
                suffix = f"{sigma:g}".replace(".", "") if sigma else "l"
                seeds = 5 if sigma in extremes and name == "multisin20" else 10
                models[f"{name}-{architecture}-s{suffix}"] = spec, seeds
    return models


MODELS = _models()


def scores_of(runner: Runner, splits: Splits) -> Scores:
    scores = {WHOLE_RUN: runner.summary()}
    for name, (x, y) in splits.items():
        mean, sd = np.hstack([(chunk.mean, chunk.sd) for _, chunk in runner.predict(x)])
        scores[name] = {
            "rmse": np.sqrt(np.mean((y - mean) ** 2)),
            "mae": np.abs(y - mean).mean(),
            "log_likelihood": -0.5 * np.mean(((y - mean) / sd) ** 2 + np.log(2 * np.pi * sd * sd)),
        } | {f"predictive_sd_{how}": getattr(sd, how)() for how in ("mean", "min", "max")}
    return scores


def compare(model: str, scores: Scores) -> list[Row]:
    """Return a row for each published cell. One that is printed twice, unchanged, counts once."""
    with (PACKAGE / "papers/honsi2023/published.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["model"] == model]
    cells = {(r["split"], r["metric"], float(r["mean"]), float(r["two_sd"])): 0 for r in rows}
    return [
        {"split": split, "metric": metric, "ours": (ours := scores[split][metric])}
        | {"published": mean, "published_two_sd": two_sd}
        | {"agrees": bool(abs(ours - mean) <= two_sd + 0.01 + 0.03 * abs(mean))}
        for split, metric, mean, two_sd in cells
    ]


class _Checkpoints(Monitor):
    """Saves the fit and ends it, once time is up."""

    def __init__(self, path: Path, sitting: Sitting) -> None:
        self._path, self._sitting, self._started = path, sitting, time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def resume(self) -> Arrays | None:
        if not self._path.exists():
            return None
        with np.load(self._path) as file:
            saved = dict(file)
        self._started -= float(saved.pop("seconds"))
        return saved

    def report(self, done: int, total: int, loss: float, snapshot: Any = None) -> None:
        try:
            self._sitting.require_time()
        except Paused:
            np.savez(content := io.BytesIO(), seconds=self.seconds, **snapshot())
            write_atomically(self._path, content.getbuffer())
            print(f"paused at epoch {done:,} of {total:,}")
            raise


def train_and_compare(model: str, spec: RunSpec, sitting: Sitting) -> Row:
    splits, checkpoint = generate(spec.dataset), sitting.folder / f"{model}.npz"
    monitor = _Checkpoints(checkpoint, sitting)
    scores = scores_of(fit(spec, splits, sitting.device, monitor), splits)
    cells = compare(model, scores)
    lines = (",".join(map(str, line)) + "\n" for line in [cells[0], *map(dict.values, cells)])
    write_atomically(sitting.folder / f"{model}.csv", "".join(lines))
    checkpoint.unlink(missing_ok=True)
    row = {"minutes": monitor.seconds / 60, "test RMSE": float(scores["in_domain"]["rmse"])}
    for column, is_outside in (("cells that agree", False), ("out of domain", True)):
        agree = [c["agrees"] for c in cells if (c["split"] == "out_of_domain") == is_outside]
        row[column] = f"{sum(agree)} of {len(agree)}"
    return row


def estimate(spec: RunSpec, runs: int, sitting: Sitting) -> Row:
    """Extrapolate from a prediction, and the epochs between a curve's first and third points."""
    splits, watch, every = generate(spec.dataset), Stopwatch(), spec.evaluation.curve_every
    brief = replace(spec, training=replace(spec.training, epochs=3 * every))
    runner, started = fit(brief, splits, sitting.device, watch), time.perf_counter()
    scores_of(runner, splits)
    predicting, training = time.perf_counter() - started, watch.pace(every) * spec.training.epochs
    hours = runs * (training + predicting) / 3600
    return {"runs": runs, "training, s": training, "predicting, s": predicting, "hours": hours}


def _runs_like(spec: RunSpec) -> int:
    return sum(seeds for other, seeds in MODELS.values() if replace(other, sigma=Sigma()) == spec)


PRESET = Part(
    {
        model.removesuffix("-sl"): partial(estimate, spec, _runs_like(spec))
        for model, (spec, _) in MODELS.items()
        if spec.sigma.value is None
    },
    lambda rows: f"One after another, they take {sum(row['hours'] for row in rows):.1f} hours.",
)
WIDE = Part(
    {
        model: partial(train_and_compare, model, spec)
        for model, (spec, _) in MODELS.items()
        if spec.architecture.width >= 256
    }
)
