"""Figures that check predicted classes against the test rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from bnnbench.core.wording import listing
from bnnbench.distributions.base import Predictive
from bnnbench.metrics.classification import precisions
from bnnbench.report.figures.palette import COLOURS
from bnnbench.report.figures.plot import IDEAL, Plot, clipped, line_of, wrapped
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.tested import pooled_classes, rarest_first
from bnnbench.report.text.captions import only_the_first

_MOST_BINS, _ROWS_A_BIN = 10, 40
_MOST_IN_A_COLUMN, _MOST_DRAWN = 6, 20  # classes
_THRESHOLDS = (0.5, 0.2, 0.05)


def reliability(probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return mean confidence and accuracy, in bins of about equal size. Ties share a bin."""
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    count = np.clip(len(y) // _ROWS_A_BIN, 2, _MOST_BINS)
    bins = np.searchsorted(np.quantile(confidence, np.arange(1, count) / count), confidence)
    return np.array(
        [[v[bins == b].mean() for b in np.unique(bins)] for v in (confidence, is_right)]
    )


def reliability_plot(models: Models) -> Plot:
    """Draw how often each model is right, against how sure it is."""
    plot = Plot(
        f"calibration-{models[0].dataset}",
        f"Calibration on {models[0].dataset_label}, with the test rows of all seeds pooled in bins "
        "of equal size. A curve under the diagonal is overconfident.",
        models,
    )
    for model in models:
        plot.axes.plot(*reliability(*pooled_classes(model)), marker=".", **line_of(model))
    plot.axes.plot(*[[1 / len(models[0].target.classes), 1]] * 2, **IDEAL)
    plot.axes.set(xlabel="Probability of the predicted class", ylabel="Share that is right")
    return plot.with_legend()


def confusion_plot(model: ModelResults) -> Plot:
    """Draw predicted against observed, for the commonest classes."""
    (probabilities, y), target = pooled_classes(model), model.outlines[0].target
    counts = np.zeros((len(target.classes), len(target.classes)))
    np.add.at(counts, (probabilities.argmax(axis=1), y), 1)
    drawn = np.sort(np.argsort(-counts.sum(axis=0), kind="stable")[:_MOST_DRAWN])
    shares = (counts / np.maximum(counts.sum(axis=0), 1))[np.ix_(drawn, drawn)]
    is_wide = len(drawn) > _MOST_IN_A_COLUMN
    plot = Plot(
        f"best-{model.dataset}",
        f"What “{model.label}” predicts for each class of {model.dataset_label}, as shares of that "
        f"class's test rows of all seeds.{only_the_first(len(drawn), len(counts), 'commonest')}",
        height=6 if is_wide else 2.8,
        is_wide=is_wide,
    )
    axes, labels = plot.axes, [clipped(target.classes[index]) for index in drawn]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, origin="lower", aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.005:
            colour = "white" if share > 0.6 else "black"
            axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, size=7)
    axes.set_xticks(range(len(drawn)), labels, rotation=30, ha="right")
    axes.set_yticks(range(len(drawn)), labels)
    axes.set(xlabel=wrapped(f"Observed {target.name}", 36), ylabel="Predicted")
    return plot


def precision_recall_plot(model: ModelResults) -> Iterator[Plot]:
    """Draw what finding more of a class costs in false alarms, for the rarest classes."""
    (probabilities, y), labels = pooled_classes(model), model.target.classes
    if not np.ptp(y) or not np.ptp(probabilities, axis=0).any():
        return
    drawn = (every := rarest_first(y))[:_MOST_IN_A_COLUMN]
    marked = _THRESHOLDS if len(drawn) == 1 else _THRESHOLDS[:1]
    plot = Plot(
        f"precision-recall-{model.dataset}",
        f"What finding more of a class costs “{model.label}” on {model.dataset_label}, over all "
        f"seeds' test rows. Points mark a threshold of {listing(marked, 'or')} on its probability, "
        f"and a dotted line is guessing.{only_the_first(len(drawn), len(every), 'rarest')}",
        height=2.6,
    )
    for index, colour in zip(drawn, COLOURS, strict=False):
        chances, is_own = probabilities[:, index], y == index
        curve = precisions(chances[~is_own], chances[is_own])
        steps = np.linspace(0, 1, len(curve) + 1), np.append(curve[0], curve)
        plot.axes.step(*steps, color=colour, label=f" {clipped(labels[index], 24)}")
        plot.axes.axhline(is_own.mean(), **IDEAL | {"color": colour})
        for threshold in (each for each in marked if chances.max() >= each):
            found = is_own[chances >= threshold]
            point = found.sum() / is_own.sum(), found.mean()
            plot.axes.plot(*point, "o", color=colour, ms=3.5)
            text = str(threshold) * (len(marked) > 1)
            plot.axes.annotate(text, point, (3, 2), textcoords="offset points", size=7)
    plot.axes.set(xlabel="Share of the class found (recall)", xlim=(0, 1.08), ylim=(0, 1.08))
    plot.axes.set_ylabel("Share of answers right (precision)")
    yield plot.with_legend()


def draw_effect(
    axes: Axes,
    x: np.ndarray,
    along: Sequence[Predictive],
    y: np.ndarray,
    model: ModelResults,
    line: str,
) -> str:
    """Draw the rarest classes' mean probabilities along a column, and return the y axis's label."""
    means = np.array([each.mean.mean(axis=0) for each in along])
    for index, colour in zip(rarest_first(y)[:_MOST_IN_A_COLUMN], COLOURS, strict=False):
        label = f" {clipped(model.target.classes[index], 24)}"  # one that starts with _ would hide
        axes.plot(x, means[:, index], f"o{line}", color=colour, ms=3, label=label)
    return "Probability"
