"""The loop around every trainer that works in epochs: curves, divergence and checkpoints."""

import time
from collections.abc import Callable

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import DivergedError
from bnnbench.core.splits import Split
from bnnbench.engines.schedule import Trainer
from bnnbench.methods.context import FitContext
from bnnbench.methods.runner import Predictor, in_chunks

_SECONDS_BETWEEN_REPORTS = 0.5
_CURVES = "curves."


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
    splits = {"train": train} | ({"validation": context.validation} if context.validation else {})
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
                chunks = [chunk for _, chunk in in_chunks(predict, split.x[shown])]
                for metric, value in context.target.curve_scores(chunks, split.y[shown]).items():
                    curves.setdefault(f"{name}_{metric}", []).append(value)
        monitor.report(span.stop, total, losses[-1], snapshot)
    return trainer.state(), {name: np.array(row) for name, row in curves.items()}
