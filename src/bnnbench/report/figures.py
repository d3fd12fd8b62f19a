"""Learning curves, and figures that check predictions against the test rows."""

import textwrap
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnnbench.core.points import FORM, from_points, total_sd
from bnnbench.metrics.regression import CALIBRATION_LEVELS, coverage
from bnnbench.planning.study import Model
from bnnbench.report import captions
from bnnbench.report.plot import COLOURS, WIDTH, Plot, log_axis, pages, panels, plain
from bnnbench.report.results import SPLIT_TITLES, StudyResults
from bnnbench.store.runs import Run

_MOST_POINTS = 300
_HALF_WIDTH_90 = 1.645
_DIAGONAL = {"color": "0.5", "linewidth": 0.6, "linestyle": "--"}
_TITLES = {
    "loss": "Loss",
    "train_rmse": "Train RMSE",
    "validation_rmse": "Validation RMSE",
    "train_accuracy": "Train accuracy",
    "validation_accuracy": "Validation accuracy",
    "train_log_likelihood": "Train log-likelihood",
    "validation_log_likelihood": "Validation log-likelihood",
}


def _coverage_curve(run: Run, split: str) -> np.ndarray:
    points = run.predictions[split]
    if not np.isfinite(total_sd(points)).all():
        return np.full(len(CALIBRATION_LEVELS), np.nan)
    moments = {name: values for name, values in points.items() if not name.startswith(FORM)}
    return coverage(from_points(moments), points["y"], CALIBRATION_LEVELS)


def calibration_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """The share of the targets that each central interval covers, for each test split."""
    for page in pages(results.study.models_on(dataset)):
        splits = [split for split in results.splits(page.models[0]) if split != "train"]
        figure, (*grid, legend) = panels(len(splits) + 1, len(splits) + 1, 2.6)
        for model, colour in zip(page.models, COLOURS, strict=False):
            seeds = [[_coverage_curve(r, s) for s in splits] for r in results.runs(model, *splits)]
            for axes, covered in zip(grid, np.mean(seeds, axis=0), strict=True):
                axes.plot(CALIBRATION_LEVELS, covered, color=colour, label=plain(model.title))
        for axes, split in zip(grid, splits, strict=True):
            axes.plot([0, 1], [0, 1], **_DIAGONAL)  # type: ignore[arg-type]
            axes.set(title=SPLIT_TITLES[split], xlabel="Interval's level", ylabel="Share covered")
        legend.legend(*grid[0].get_legend_handles_labels(), loc="center")
        legend.set_axis_off()
        yield Plot(
            f"calibration-{dataset}{page.suffix}",
            f"Calibration on {results.label(dataset)}, averaged across seeds. A curve under the "
            f"diagonal is overconfident. {captions.budget(results, page.models)}{page.note}",
            figure,
        )


def prediction_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """Predicted against observed, with a panel for each model."""
    for page in pages(results.study.models_on(dataset)):
        figure, grid = panels(len(page.models), min(len(page.models), 4), 2.1, share=True)
        for axes, model, colour in zip(grid, page.models, COLOURS, strict=False):
            run = results.first_run(model, "in_domain")
            points = run.predictions["in_domain"]
            shown = slice(None, None, -(-len(points["y"]) // _MOST_POINTS))
            y, mean, sd = points["y"][shown], points["mean"][shown], total_sd(points)[shown]
            reach = _HALF_WIDTH_90 * sd
            axes.vlines(y, mean - reach, mean + reach, color=colour, alpha=0.2, linewidth=0.5)
            axes.plot(y, mean, ".", color=colour, markersize=2)
            axes.plot([y.min(), y.max()], [y.min(), y.max()], **_DIAGONAL)  # type: ignore[arg-type]
            axes.set_title(textwrap.fill(plain(model.title), 30), fontsize=7)
        figure.supxlabel(f"Observed {plain(run.target)}", fontsize="medium")
        figure.supylabel("Predicted", fontsize="medium")
        yield Plot(
            f"predictions-{dataset}{page.suffix}",
            f"Predicted against observed {run.target} on {results.label(dataset)}, with 90% "
            f"intervals: up to {_MOST_POINTS} test rows, for each model's first seed.{page.note}",
            figure,
        )


def _draw(axes: Axes, seeds: list[dict[str, np.ndarray]], name: str, colour: str) -> np.ndarray:
    """Draws the mean and its band, and returns the mean."""
    length = min(len(curves[name]) for curves in seeds)  # a method may stop early
    values = np.array([curves[name][:length] for curves in seeds])
    epochs = np.arange(1, length + 1) if name == "loss" else seeds[0]["evaluated_epoch"][:length]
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
    return all("loss" in run.curves and run.spec.params == model.spec.params for run in runs)


def curve_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """Of the models that have curves, and the scores that they all have."""
    trained = [model for model in results.study.models_on(dataset) if _has_curves(results, model)]
    for page in pages(trained):
        curves = [[run.curves for run in results.runs(model, "curves")] for model in page.models]
        names = [name for name in _TITLES if all(name in seeds[0] for seeds in curves)]
        rows = [["loss", "legend"], *([*names, "."][i : i + 2] for i in range(1, len(names), 2))]
        figure = Figure(figsize=(WIDTH, 2.2 * len(rows)))
        panels = figure.subplot_mosaic(rows)  # type: ignore[arg-type]
        legend = panels.pop("legend")
        for name, axes in panels.items():
            means = [_draw(axes, s, name, c) for s, c in zip(curves, COLOURS, strict=False)]
            log_axis(axes, "y", np.concatenate(means))
            axes.set(title=_TITLES[name], xlabel="Epoch")
        legend.legend(panels["loss"].lines, [plain(m.title) for m in page.models], loc="center")
        legend.set_axis_off()
        yield Plot(
            f"curves-{dataset}{page.suffix}",
            f"Learning curves on {results.label(dataset)}: mean ± 2 SD across seeds, on log or "
            f"symmetric log axes. {captions.budget(results, page.models)}{page.note}",
            figure,
        )
