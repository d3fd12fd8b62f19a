"""Learning curves."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from bnnbench.report.figures.plot import Plot, colour_of, line_of, paged
from bnnbench.report.figures.scales import log_axis
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.scores import score_of

_METRICS = ("rmse", "accuracy", "log_likelihood")


def _draw(axes: Axes, model: ModelResults, name: str, sign: int) -> np.ndarray:
    """Draw the mean of the seeds and its band, and return the mean."""
    seeds = [run.curves for run in model.outlines]
    length = min(len(curves[name]) for curves in seeds)  # a method may stop early
    values = sign * np.array([curves[name][:length] for curves in seeds])
    epochs = np.arange(1, length + 1) if name == "loss" else seeds[0]["evaluated_epoch"][:length]
    mean = values.mean(axis=0)
    axes.plot(epochs, mean, marker="." if length == 1 else "", **line_of(model))
    if len(seeds) > 1:
        spread, colour = 2 * values.std(axis=0, ddof=1), colour_of(model)
        axes.fill_between(epochs, mean - spread, mean + spread, color=colour, alpha=0.2, lw=0)
    return mean


def _plot(models: Models) -> Plot:
    """Draw the loss, and the scores that all these models recorded."""
    panels = {}
    for metric in _METRICS:
        # A curve of numbers takes the Gaussian of the moments, which is quick to score.
        is_full = metric == "log_likelihood" and not models[0].has(metric)
        score = score_of(models, f"mixture_{metric}" if is_full else metric)
        for split in ("train", "validation"):
            if all(f"{split}_{metric}" in model.outlines[0].curves for model in models):
                panels[f"{split}_{metric}"] = (f"{split.capitalize()} {score.name}", score.sign)
    panels["loss"] = ("Loss", 1)
    plot = Plot(
        f"curves-{models[0].dataset}",
        f"Learning curves on {models[0].dataset_label}: mean ± 2 SD across seeds, on log or "
        "symmetric log axes.",
        models,
        len(panels),
        columns=3 if len(panels) <= 3 else 2,
    )
    for axes, (name, (title, sign)) in zip(plot.panels, panels.items(), strict=True):
        log_axis(axes, "y", np.concatenate([_draw(axes, model, name, sign) for model in models]))
        axes.set(title=title, xlabel="Epoch")
    return plot.with_legend()


def _has_curves(model: ModelResults) -> bool:
    """An ensemble that is part of a larger one has no curves of its own."""
    return all("loss" in r.curves and r.spec.params == model.spec.params for r in model.outlines)


def curve_plots(models: Models) -> Iterator[Plot]:
    """Draw the curves of the models that have any."""
    return paged(_plot, list(filter(_has_curves, models)))
