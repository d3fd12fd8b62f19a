"""The loop around every trainer that works in epochs: curves, divergence and checkpoints."""

import math
import time
from collections.abc import Callable

import numpy as np

from bnnbench.core.context import Monitor
from bnnbench.core.errors import DivergedError
from bnnbench.core.predictive import Draws, Probabilities
from bnnbench.core.specs import RunSpec
from bnnbench.core.splits import Arrays, Split
from bnnbench.engines.schedule import Trainer
from bnnbench.methods.context import FitContext
from bnnbench.methods.interface import Fit, Posterior, TrainingData
from bnnbench.methods.runner import Predictor, in_chunks

_SECONDS_BETWEEN_REPORTS = 0.5
_CURVES = "curves."


def _scores(predict: Predictor, x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Apart from `metrics`, so that a change to the metrics retrains nothing."""
    chunks = [chunk for _, chunk in in_chunks(predict, x)]
    if isinstance(chunks[0], Probabilities):
        logs = np.concatenate([chunk.logs for chunk in chunks])  # type: ignore[attr-defined]
        accuracy = np.mean(logs.argmax(axis=1) == y)
        return {"accuracy": accuracy, "log_likelihood": logs[np.arange(len(y)), y].mean()}
    squares = (y - np.concatenate([chunk.mean for chunk in chunks])) ** 2
    variance = np.concatenate([chunk.sd for chunk in chunks]) ** 2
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


def fit_in_epochs(
    make_trainer: Callable[[Arrays | None], Trainer],
    make_predictor: Callable[[Arrays], Predictor],
    train: Split,
    context: FitContext,
    epochs: int | None = None,
) -> tuple[Arrays, Arrays]:
    """The trainer's last state and its curves, after the grid's epochs unless others are given.

    `make_trainer` gets a saved state, or None at the start. `make_predictor` gets a state.
    """
    spec, monitor = context.spec, context.monitor
    splits = {"train": train, "validation": context.validation}
    saved = monitor.resume() or {}
    curves = {
        name.removeprefix(_CURVES): saved.pop(name).tolist()
        for name in list(saved)
        if name.startswith(_CURVES)
    }
    trainer = make_trainer(saved or None)
    losses = curves.setdefault("loss", [])
    total, every, stride = epochs or spec.training.epochs, spec.evaluation.curve_every, 1

    def snapshot() -> Arrays:
        return trainer.state() | {_CURVES + name: np.array(row) for name, row in curves.items()}

    while (done := len(losses)) < total:
        next_evaluation = min(total, (done // every + 1) * every)
        span = range(done, min(next_evaluation, done + stride))
        started = time.perf_counter()
        new_losses = trainer.run(span)
        seconds_an_epoch = (time.perf_counter() - started) / len(span)
        stride = max(1, int(_SECONDS_BETWEEN_REPORTS / seconds_an_epoch))
        _require_finite(new_losses, span)
        losses.extend(new_losses.tolist())
        if span.stop == next_evaluation:
            predict, shown = make_predictor(trainer.state()), slice(spec.evaluation.curve_rows)
            curves.setdefault("evaluated_epoch", []).append(span.stop)
            for name, split in splits.items():
                scores = _scores(predict, split.x[shown], split.y[shown]) if split else {}
                for metric, value in scores.items():
                    curves.setdefault(f"{name}_{metric}", []).append(value)
        monitor.report(span.stop, total, losses[-1], snapshot)
    return trainer.state(), {name: np.array(row) for name, row in curves.items()}


def train(
    make_trainer: Callable[[Arrays | None], Trainer],
    make_posterior: Callable[[Arrays], Posterior],
    data: TrainingData,
    spec: RunSpec,
    monitor: Monitor,
) -> Fit:
    """`fit_in_epochs`, for a method in the module form of `interface`."""

    def predictor(state: Arrays) -> Predictor:
        posterior, draws = make_posterior(state), spec.evaluation.curve_draws
        return lambda x, first_row: Draws(*posterior.mixture(x, draws, first_row))

    inputs = data.train.x.shape[1]
    context = FitContext(monitor=monitor, spec=spec, inputs=inputs, validation=data.validation)
    state, curves = fit_in_epochs(make_trainer, predictor, data.train, context)
    return Fit(make_posterior(state), curves)
