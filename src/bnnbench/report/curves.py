"""Learning curves: the thesis's figures 5.1 to 5.6."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnnbench.config.study import Model
from bnnbench.report import captions
from bnnbench.report.plot import COLOURS, WIDTH, Plot, log_axis, pages
from bnnbench.report.results import StudyResults

_TITLES = {
    "loss": "Loss",
    "train_rmse": "Train RMSE",
    "validation_rmse": "Validation RMSE",
    "train_accuracy": "Train accuracy",
    "validation_accuracy": "Validation accuracy",
    "train_log_likelihood": "Train log-likelihood",
    "validation_log_likelihood": "Validation log-likelihood",
}


def _draw(axes: Axes, seeds: list[dict[str, np.ndarray]], name: str, colour: str) -> np.ndarray:
    """Draws the mean and its band, and returns the mean."""
    values = np.array([curves[name] for curves in seeds])
    epochs = np.arange(1, values.shape[1] + 1) if name == "loss" else seeds[0]["evaluated_epoch"]
    mean = values.mean(axis=0)
    axes.plot(epochs, mean, color=colour, marker="." if len(epochs) == 1 else "")
    if len(seeds) > 1:
        spread = 2 * values.std(axis=0, ddof=1)
        axes.fill_between(
            epochs, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0
        )
    return mean


def _has_curves(results: StudyResults, model: Model) -> bool:
    """An ensemble that is part of a larger one has none of its own."""
    runs = results.runs(model, "curves")
    return all("loss" in run.curves and run.spec.members == model.spec.members for run in runs)


def curve_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    trained = [model for model in results.study.models_on(dataset) if _has_curves(results, model)]
    for page in pages(trained):
        curves = [[run.curves for run in results.runs(model, "curves")] for model in page.models]
        names = [name for name in _TITLES if all(name in seeds[0] for seeds in curves)]
        rows = [["loss", "legend"], *(names[i : i + 2] for i in range(1, len(names) - 1, 2))]
        figure = Figure(figsize=(WIDTH, 2.2 * len(rows)))
        panels = figure.subplot_mosaic(rows)  # type: ignore[arg-type]
        legend = panels.pop("legend")
        for name, axes in panels.items():
            means = [_draw(axes, s, name, c) for s, c in zip(curves, COLOURS, strict=False)]
            log_axis(axes, "y", np.concatenate(means))
            axes.set(title=_TITLES[name], xlabel="Epoch")
        legend.legend(panels["loss"].lines, [model.name for model in page.models], loc="center")
        legend.set_axis_off()
        yield Plot(
            f"curves-{dataset}{page.suffix}",
            f"Learning curves on {dataset}: mean ± 2 SD across seeds, on log or symmetric log "
            f"axes. {captions.budget(page.models)}{page.note}",
            figure,
        )
