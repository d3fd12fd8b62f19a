"""The loop around every trainer that works in epochs: curves, divergence and checkpoints."""

import math
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import Evaluation, RunSpec
from bnnbench.core.splits import Split
from bnnbench.methods.interface import Arrays, Fit, Monitor, Posterior, TrainingData
from bnnbench.methods.prediction import predict

_SECONDS_BETWEEN_REPORTS = 0.5
_CURVES = "curves."

Model = TypeVar("Model")


class Trainer(Protocol):
    def run(self, epochs: range) -> np.ndarray:
        """Train for these epochs and return the loss of each.

        Random numbers depend on the seed and the epoch alone, so the result does not depend on
        how a run is cut into ranges.
        """

    def state(self) -> Arrays:
        """All that is needed to continue."""


def _scores(posterior: Posterior, split: Split, evaluation: Evaluation) -> dict[str, float]:
    """Apart from `metrics`, so that a change to the metrics retrains nothing."""
    x, y = split.x[: evaluation.curve_rows], split.y[: evaluation.curve_rows]
    prediction = predict(posterior, x, evaluation.curve_draws)
    squares = (y - prediction["mean"]) ** 2
    variance = prediction["epistemic_sd"] ** 2 + prediction["noise_sd"] ** 2
    return {
        "rmse": math.sqrt(squares.mean()),
        "log_likelihood": -0.5 * np.mean(squares / variance + np.log(2 * math.pi * variance)),
    }


def _require_finite(losses: np.ndarray, epochs: range) -> None:
    if not np.isfinite(losses).all():
        epoch = epochs[int(np.argmin(np.isfinite(losses)))] + 1
        raise DivergedError(
            f"the loss is not finite in epoch {epoch}. Lower training.learning_rate, or raise σ "
            "if it is tiny beside the targets."
        )


def train_epochs(
    make_trainer: Callable[[Arrays | None], Trainer],
    make_model: Callable[[Arrays], Model],
    score: Callable[[Model, Split, Evaluation], dict[str, float]],
    data: TrainingData,
    spec: RunSpec,
    monitor: Monitor,
) -> tuple[Model, Arrays]:
    """The trained model and its curves.

    `make_trainer` gets a saved state, or None at the start; `make_model` gets a state.
    """
    saved = monitor.resume() or {}
    curves = {
        name.removeprefix(_CURVES): saved.pop(name).tolist()
        for name in list(saved)
        if name.startswith(_CURVES)
    }
    trainer = make_trainer(saved or None)
    losses = curves.setdefault("loss", [])
    total, every, stride = spec.training.epochs, spec.evaluation.curve_every, 1

    def snapshot() -> Arrays:
        return trainer.state() | {_CURVES + name: np.array(row) for name, row in curves.items()}

    while (done := len(losses)) < total:
        next_evaluation = min(total, (done // every + 1) * every)
        epochs = range(done, min(next_evaluation, done + stride))
        started = time.perf_counter()
        new_losses = trainer.run(epochs)
        seconds_an_epoch = (time.perf_counter() - started) / len(epochs)
        stride = max(1, int(_SECONDS_BETWEEN_REPORTS / seconds_an_epoch))
        _require_finite(new_losses, epochs)
        losses.extend(new_losses.tolist())
        if epochs.stop == next_evaluation:
            model = make_model(trainer.state())
            curves.setdefault("evaluated_epoch", []).append(epochs.stop)
            for name, split in data._asdict().items():
                if split is not None:
                    for metric, value in score(model, split, spec.evaluation).items():
                        curves.setdefault(f"{name}_{metric}", []).append(value)
        monitor.report(epochs.stop, total, losses[-1], snapshot)
    return make_model(trainer.state()), {name: np.array(row) for name, row in curves.items()}


def train(
    make_trainer: Callable[[Arrays | None], Trainer],
    make_posterior: Callable[[Arrays], Posterior],
    data: TrainingData,
    spec: RunSpec,
    monitor: Monitor,
) -> Fit:
    """`train_epochs` for regression."""
    return Fit(*train_epochs(make_trainer, make_posterior, _scores, data, spec, monitor))
