"""Learning curves, and figures that check predictions against the test rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from bnnbench.distributions.base import FORM, stored_sd
from bnnbench.distributions.storage import from_stored
from bnnbench.metrics.intervals import DECILES, MAIN_PERCENT
from bnnbench.metrics.regression import CALIBRATION_LEVELS, coverage, mixture_coverage
from bnnbench.metrics.significance import LEVEL
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.palette import styles
from bnnbench.report.plot import (
    COLOURS,
    COLUMN,
    WIDTH,
    Page,
    Plot,
    legend_below,
    log_axis,
    pages,
    panels,
    wrapped,
)
from bnnbench.report.results import SPLIT_TITLES, StudyResults
from bnnbench.report.scores import headline, likelihood_sign
from bnnbench.report.tables import ranked
from bnnbench.store.runs import Run

_MOST_POINTS = 300
_HALF_WIDTH_90 = 1.645
IDEAL: dict[str, Any] = {"color": "0.2", "linewidth": 0.8, "linestyle": ":"}
_TITLES = {
    "loss": "Loss",
    "train_rmse": "Train RMSE",
    "validation_rmse": "Validation RMSE",
    "train_accuracy": "Train accuracy",
    "validation_accuracy": "Validation accuracy",
    "train_log_likelihood": "Train log-likelihood",
    "validation_log_likelihood": "Validation log-likelihood",
}


def ranked_pages(results: StudyResults, dataset: str) -> Iterator[Page]:
    """If there are several, the first has the best models."""
    models = results.study.models_on(dataset)
    return pages(ranked(results, dataset) if len(models) > len(COLOURS) else models)


def _coverage_curve(run: Run, split: str, is_full: bool) -> np.ndarray:
    points = run.predictions[split]
    if is_full:
        return mixture_coverage(from_stored(points), points["y"], CALIBRATION_LEVELS)
    if not np.isfinite(stored_sd(points)).all():
        return np.full(len(CALIBRATION_LEVELS), np.nan)
    moments = {name: values for name, values in points.items() if not name.startswith(FORM)}
    return coverage(from_stored(moments), points["y"], CALIBRATION_LEVELS)


def calibration_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """The share of the targets that each central interval covers, for each test split."""
    is_full = headline(results, results.study.models_on(dataset)).is_full
    style = styles(results.study, dataset)
    for page in ranked_pages(results, dataset):
        splits = [split for split in results.splits(page.models[0]) if split != "train"]
        figure, grid = panels(len(splits), len(splits), 2.3, width=WIDTH if splits[1:] else COLUMN)
        for model in page.models:
            runs = results.runs(model, *splits)
            seeds = [[_coverage_curve(run, split, is_full) for split in splits] for run in runs]
            for axes, covered in zip(grid, np.mean(seeds, axis=0), strict=True):
                label = wrapped(model.label, 40)
                axes.plot(CALIBRATION_LEVELS, covered, label=label, **style[model.name])
        for axes, split in zip(grid, splits, strict=True):
            axes.plot([0, 1], [0, 1], **IDEAL)
            title = SPLIT_TITLES[split] if splits[1:] else ""
            axes.set(title=title, xlabel="Interval's level", ylabel="Share covered")
        legend_below(figure, grid)
        yield Plot(
            f"calibration-{dataset}{page.suffix}",
            f"Calibration on {results.label(dataset)}, averaged across seeds. A curve under the "
            f"diagonal is overconfident. {captions.budget(results, page.models)}{page.note}",
            figure,
        )


def decile_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """Whether the intervals hold both where a model is sure and where it is not."""
    metric = headline(results, results.study.models_on(dataset)).coverage
    style, level = styles(results.study, dataset), MAIN_PERCENT / 100
    for page in ranked_pages(results, dataset):
        models = [
            m for m in page.models if len(results.values(m, f"{metric}_decile_1", "in_domain"))
        ]
        if not models:
            continue
        figure, (axes,) = panels(1, 1, 2.3, width=COLUMN)
        for model in models:
            shares = [results.mean(model, f"{metric}_decile_{n}", "in_domain") for n in DECILES]
            axes.plot(
                DECILES, shares, marker=".", label=wrapped(model.label, 40), **style[model.name]
            )
        rows = min(results.estimate(model, metric).effective_rows for model in models) / len(
            DECILES
        )
        reach = -ndtri(LEVEL / 2) * np.sqrt(level * (1 - level) / rows)
        axes.axhspan(max(level - reach, 0), min(level + reach, 1), color="0.92", linewidth=0)
        axes.axhline(level, **IDEAL)
        axes.set(xticks=DECILES, xlabel="Decile of predicted SD", ylabel="Share covered")
        legend_below(figure, [axes])
        yield Plot(
            f"deciles-{dataset}{page.suffix}",
            f"Coverage of the {MAIN_PERCENT}% intervals on {results.label(dataset)}, from the test "
            "rows of which a model is surest to those of which it is least sure. About 95% of a "
            "calibrated model's points lie in the grey band. "
            f"{captions.budget(results, models)}{page.note}",
            figure,
        )


def _against_observed(
    results: StudyResults, models: Sequence[StudyModel], name: str, note: str = ""
) -> Plot:
    dataset, columns = models[0].dataset, min(len(models), 4)
    width, height = (WIDTH, 2.0) if models[1:] else (COLUMN, 2.7)
    figure, grid = panels(len(models), columns, height, share=True, width=width)
    style = styles(results.study, dataset)
    for axes, model in zip(grid, models, strict=True):
        run, colour = results.first_run(model, "in_domain"), style[model.name]["color"]
        points = run.predictions["in_domain"]
        shown = slice(None, None, -(-len(points["y"]) // _MOST_POINTS))
        y, mean, sd = points["y"][shown], points["mean"][shown], stored_sd(points)[shown]
        reach = _HALF_WIDTH_90 * sd
        axes.vlines(y, mean - reach, mean + reach, color=colour, alpha=0.2, linewidth=0.5)
        axes.plot(y, mean, ".", color=colour, markersize=2)
        axes.plot([y.min(), y.max()], [y.min(), y.max()], **IDEAL)
        axes.set_title(wrapped(model.label, int(14 * width / columns)))
    observed = wrapped(f"Observed {run.target.name}", int(13 * width))
    if models[1:]:
        figure.supxlabel(observed, fontsize="medium")
        figure.supylabel("Predicted", fontsize="medium")
    else:
        grid[0].set(xlabel=observed, ylabel="Predicted")
    return Plot(
        name,
        f"Predicted against observed {run.target.name} on {results.label(dataset)}, with 90% "
        f"intervals: up to {_MOST_POINTS} test rows of the first seed.{note}",
        figure,
    )


def prediction_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """Predicted against observed, with a panel for each model."""
    for page in ranked_pages(results, dataset):
        name = f"predictions-{dataset}{page.suffix}"
        yield _against_observed(results, page.models, name, page.note)


def best_predictions_plot(results: StudyResults, dataset: str) -> Plot:
    """The same for the best model alone."""
    return _against_observed(results, ranked(results, dataset)[:1], f"best-{dataset}")


def _draw(
    axes: Axes, seeds: list[dict[str, np.ndarray]], name: str, style: dict[str, Any], sign: int
) -> np.ndarray:
    """Draws the mean and its band, and returns the mean."""
    length = min(len(curves[name]) for curves in seeds)  # a method may stop early
    values = sign * np.array([curves[name][:length] for curves in seeds])
    epochs = np.arange(1, length + 1) if name == "loss" else seeds[0]["evaluated_epoch"][:length]
    mean = values.mean(axis=0)
    axes.plot(epochs, mean, marker="." if len(epochs) == 1 else "", **style)
    if len(seeds) > 1:
        spread = 2 * values.std(axis=0, ddof=1)
        axes.fill_between(
            epochs, mean - spread, mean + spread, color=style["color"], alpha=0.2, linewidth=0
        )
    return mean


def _has_curves(results: StudyResults, model: StudyModel) -> bool:
    """An ensemble that is part of a larger one has none of its own."""
    runs = results.runs(model, "curves")
    return all("loss" in run.curves and run.spec.params == model.spec.params for run in runs)


def curve_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """Of the models that have curves, and the scores that they all have."""
    trained = [model for model in results.study.models_on(dataset) if _has_curves(results, model)]
    style, sign = styles(results.study, dataset), likelihood_sign(results)
    for page in pages(trained):
        curves = [[run.curves for run in results.runs(model, "curves")] for model in page.models]
        names = [name for name in _TITLES if all(name in seeds[0] for seeds in curves)]
        rows = [["loss", "legend"], *([*names, "."][i : i + 2] for i in range(1, len(names), 2))]
        figure = Figure(figsize=(WIDTH, 2.2 * len(rows)))
        panels = figure.subplot_mosaic(rows)  # type: ignore[arg-type]
        legend = panels.pop("legend")
        for name, axes in panels.items():
            is_nll = sign < 0 and name.endswith("log_likelihood")
            means = [
                _draw(axes, seeds, name, style[model.name], -1 if is_nll else 1)
                for seeds, model in zip(curves, page.models, strict=True)
            ]
            log_axis(axes, "y", np.concatenate(means))
            title = _TITLES[name].replace("log-likelihood", "NLL") if is_nll else _TITLES[name]
            axes.set(title=title, xlabel="Epoch")
        legend.legend(
            panels["loss"].lines, [wrapped(m.label, 45) for m in page.models], loc="center"
        )
        legend.set_axis_off()
        yield Plot(
            f"curves-{dataset}{page.suffix}",
            f"Learning curves on {results.label(dataset)}: mean ± 2 SD across seeds, on log or "
            f"symmetric log axes. {captions.budget(results, page.models)}{page.note}",
            figure,
        )
