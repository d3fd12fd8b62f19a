"""Figures that check predicted distributions of numbers against the test rows."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from bnnbench.distributions.storage import from_stored, take_rows
from bnnbench.metrics.intervals import CALIBRATION_LEVELS, DECILES, MAIN_PERCENT, coverage
from bnnbench.metrics.significance import LEVEL
from bnnbench.report.figures.plot import IDEAL, Plot, colour_of, line_of, paged, wrapped
from bnnbench.report.results.model import SPLIT_TITLES, Models
from bnnbench.report.results.scores import general
from bnnbench.targets.scoring import TEST_SPLITS

_MOST_POINTS = 300
_SHARE = MAIN_PERCENT / 100


def calibration_plot(models: Models) -> Plot:
    """Draw the share of the targets that each central interval covers, for each test split."""
    splits = [split for split in TEST_SPLITS if models[0].has(models[0].target.loss, split)]
    plot = Plot(
        f"calibration-{models[0].dataset}",
        f"Calibration on {models[0].dataset_label}, averaged across seeds. A curve under the "
        "diagonal is overconfident.",
        models,
        len(splits),
    )
    for axes, split in zip(plot.panels, splits, strict=True):
        for model in models:
            seeds = [coverage(from_stored(each), each["y"]) for each in model.predictions(split)]
            axes.plot(CALIBRATION_LEVELS, np.mean(seeds, axis=0), **line_of(model))
        axes.plot([0, 1], [0, 1], **IDEAL)
        title = SPLIT_TITLES[split] if splits[1:] else ""
        axes.set(title=title, xlabel="Interval's level", ylabel="Share covered")
    return plot.with_legend()


def decile_plots(models: Models) -> Iterator[Plot]:
    """Draw whether the intervals hold both where a model is sure and where it is not."""
    metric = general(models, models[0].target.coverage).metric

    def draw(models: Models) -> Plot:
        plot = Plot(
            f"deciles-{models[0].dataset}",
            f"Coverage of the {MAIN_PERCENT}% intervals on {models[0].dataset_label}, from the "
            "test rows of which a model is surest to those of which it is least sure. About 95% of "
            "a calibrated model's points lie in the grey band.",
            models,
        )
        for model in models:
            shares = [model.mean(f"{metric}_decile_{n}") for n in DECILES]
            plot.axes.plot(DECILES, shares, marker=".", **line_of(model))
        rows = min(model.estimate(metric).effective_rows for model in models) / len(DECILES)
        reach = -ndtri(LEVEL / 2) * np.sqrt(_SHARE * (1 - _SHARE) / rows)
        plot.axes.axhspan(max(_SHARE - reach, 0), min(_SHARE + reach, 1), color="0.92", linewidth=0)
        plot.axes.axhline(_SHARE, **IDEAL)
        plot.axes.set(xticks=DECILES, xlabel="Decile of predicted SD", ylabel="Share covered")
        return plot.with_legend()

    return paged(draw, [model for model in models if model.has(f"{metric}_decile_1")])


def predictions_plot(models: Models, name: str = "predictions") -> Plot:
    """Draw predicted against observed, with a panel for each model."""
    target, columns = models[0].outlines[0].target.name, min(len(models), 4)
    plot = Plot(
        f"{name}-{models[0].dataset}",
        f"Predicted against observed {target} on {models[0].dataset_label}, with {MAIN_PERCENT}% "
        f"intervals: up to {_MOST_POINTS} test rows of the first seed.",
        panels=len(models),
        height=2.0 if models[1:] else 2.7,
        columns=columns,
        share=True,
    )
    width = plot.figure.get_figwidth()
    for axes, model in zip(plot.panels, models, strict=True):
        stored, colour = next(model.predictions()), colour_of(model)
        stored = take_rows(stored, slice(None, None, -(-len(stored["y"]) // _MOST_POINTS)))
        y, predictive = stored["y"], from_stored(stored)
        ends = predictive.quantile([(1 - _SHARE) / 2, (1 + _SHARE) / 2])
        axes.vlines(y, *ends, color=colour, alpha=0.2, linewidth=0.5)
        axes.plot(y, predictive.mean, ".", color=colour, markersize=2)
        axes.plot([y.min(), y.max()], [y.min(), y.max()], **IDEAL)
        axes.set_title(wrapped(model.label, int(14 * width / columns)))
    plot.figure.supxlabel(wrapped(f"Observed {target}", int(13 * width)), fontsize="medium")
    plot.label_left("Predicted")
    return plot
