"""Figures that check predicted distributions of numbers against the test rows."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from bnnbench.distributions.base import Predictive
from bnnbench.distributions.storage import from_stored, take_rows
from bnnbench.metrics.intervals import CALIBRATION_LEVELS, DECILES, MAIN_PERCENT, coverage
from bnnbench.metrics.significance import LEVEL
from bnnbench.report.figures.plot import IDEAL, Plot, colour_of, line_of, paged, wrapped
from bnnbench.report.figures.scales import is_skewed, target_axis
from bnnbench.report.results.model import SPLIT_TITLES, ModelResults, Models
from bnnbench.report.results.scores import general
from bnnbench.targets.scoring import TEST_SPLITS

_MOST_POINTS = 300
_SHARE = MAIN_PERCENT / 100
_ENDS = [(1 - _SHARE) / 2, (1 + _SHARE) / 2]
_PLACES = (0.02, 0.2, 0.4, 0.6, 0.8, 0.98)  # among the predictions, of the rows that are drawn
_BINS = 50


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
    every, shown = next(models[0].predictions())["y"], []
    plot = Plot(
        f"{name}-{models[0].dataset}",
        f"Predicted against observed {target} on {models[0].dataset_label}, with {MAIN_PERCENT}% "
        f"intervals: up to {_MOST_POINTS} test rows of the first seed"
        f"{', on log axes' * is_skewed(every)}.",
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
        ends = predictive.quantile(_ENDS)
        axes.vlines(y, *ends, color=colour, alpha=0.2, linewidth=0.5)
        axes.plot(y, predictive.mean, ".", color=colour, markersize=2)
        axes.plot(np.sort(y), np.sort(y), **IDEAL)  # it bends if the two axes differ
        axes.set_title(wrapped(model.label, int(14 * width / columns)))
        shown += [y, predictive.mean]
    target_axis(plot.axes, "x", every, shown[0], 3 if models[2:] else 6)
    target_axis(plot.axes, "y", every, np.concatenate(shown))
    plot.figure.supxlabel(wrapped(f"Observed {target}", int(13 * width)), fontsize="medium")
    plot.label_left("Predicted")
    return plot


def rows_plot(model: ModelResults) -> Plot:
    """Draw the whole predicted distribution of a few test rows, from low predictions to high."""
    stored, target = next(model.predictions()), model.outlines[0].target
    order = np.argsort(stored["mean"], kind="stable")
    rows = order[np.unique((np.array(_PLACES) * len(order)).astype(int))]
    predictive, y = from_stored(take_rows(stored, rows)), stored["y"]
    plot = Plot(
        f"rows-{model.dataset}",
        f"What “{model.label}” expects for {len(rows)} test rows of {model.dataset_label}, from a "
        "low prediction to a high one: the chance that the value lies in each bar"
        f"{', on a log axis' * is_skewed(y)}.",
        panels=len(rows),
        height=1.4,
        share=True,
    )
    reach = predictive.quantile([0.01, 0.99])
    reach = reach[np.isfinite(reach)].clip(y.min() if is_skewed(y) else None, np.inf)
    target_axis(plot.axes, "x", y, reach := np.append(reach, y[rows]))
    scale = plot.axes.xaxis.get_transform()
    low, high = scale.transform(np.array([reach.min(), reach.max()]))
    edges = scale.inverted().transform(np.linspace(low, high, _BINS + 1))
    edges[[0, -1]] += np.array([-1e-6, 1e-6]) * (edges[1] - edges[0])  # a bound may have a mass
    if step := target.support.step:  # or some bars would hold more whole values than others
        edges = target.support.low + step * (np.unique((edges - target.support.low) // step) + 0.5)
        edges = np.append(edges, edges[-1] + step)
    chances = np.diff([predictive.cdf(np.full(len(rows), edge)) for edge in edges], axis=0)
    for axes, own, row, mean in zip(plot.panels, chances.T, rows, predictive.mean, strict=True):
        axes.stairs(own, edges, fill=True, color=colour_of(model), alpha=0.5)
        axes.axvline(mean, **IDEAL, label="Prediction")
        axes.axvline(y[row], color="black", label="Observed")
    for axes in plot.panels[-3:]:
        axes.set_xlabel(wrapped(target.name, 32))
    plot.label_left("Chance")
    return plot.with_legend()


def draw_effect(
    axes: Axes,
    x: np.ndarray,
    along: Sequence[Predictive],
    y: np.ndarray,
    model: ModelResults,
    line: str,
) -> str:
    """Draw the mean prediction and interval along a column, and return the y axis's label."""
    each = [[own.mean, *own.quantile(_ENDS)] for own in along]
    (mean, *ends), colour = np.mean(each, axis=2).T, colour_of(model)
    band = axes.fill_between if line else partial(axes.vlines, linewidth=6)
    band(x, *ends, color=colour, alpha=0.25, label=f"{MAIN_PERCENT}% interval")
    axes.plot(x, mean, f"o{line}", color=colour, ms=3, label="Prediction")
    return model.outlines[0].target.name
