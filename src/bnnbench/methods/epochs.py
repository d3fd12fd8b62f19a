"""Fitting with a trainer that works in epochs: its curves, and the check for divergence."""

import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import DivergedError
from bnnbench.core.splits import Split
from bnnbench.engines.schedule import Trainer
from bnnbench.engines.stages import Progress, Stage, run_stages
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
    make_trainer: Callable[[Arrays], Trainer],
    make_predictor: Callable[[Arrays], Predictor],
    train: Split,
    context: FitContext,
    epochs: int | None = None,
) -> tuple[Arrays, Arrays]:
    """Train for the grid's epochs, unless others are given. Returns the last state and the curves.

    `make_trainer` gets a saved state, which is empty at the start. `make_predictor` gets a state.
    """
    total, evaluation = epochs or context.spec.training.epochs, context.spec.evaluation
    splits = {"train": train} | ({"validation": context.validation} if context.validation else {})
    curves: dict[str, list[float]] = defaultdict(list)

    def load(saved: Arrays | None) -> Trainer:
        state = dict(saved or {})
        for name in [name for name in state if name.startswith(_CURVES)]:
            curves[name.removeprefix(_CURVES)] = state.pop(name).tolist()
        return make_trainer(state)

    def save(trainer: Trainer) -> Arrays:
        return trainer.state() | {_CURVES + name: np.array(row) for name, row in curves.items()}

    def evaluate(predict: Predictor) -> None:
        shown = slice(evaluation.curve_rows)
        for name, (x, y) in splits.items():
            chunks = [chunk for _, chunk in in_chunks(predict, x[shown])]
            for metric, value in context.target.curve_scores(chunks, y[shown]).items():
                curves[f"{name}_{metric}"].append(value)

    def run(trainer: Trainer, done: int) -> Progress:
        stride = 1
        while done < total:
            due = min(total, (done // evaluation.curve_every + 1) * evaluation.curve_every)
            span, started = range(done, min(due, done + stride)), time.perf_counter()
            losses = trainer.run(span)
            seconds_an_epoch = (time.perf_counter() - started) / len(span)
            stride = max(1, int(_SECONDS_BETWEEN_REPORTS / seconds_an_epoch))
            _require_finite(losses, span)
            curves["loss"] += losses.tolist()
            if (done := span.stop) == due:
                curves["evaluated_epoch"].append(done)
                evaluate(make_predictor(trainer.state()))
            yield done, losses[-1]

    trainer = run_stages([Stage(total, run)], load, save, context.monitor)
    return trainer.state(), {name: np.array(row) for name, row in curves.items()}
