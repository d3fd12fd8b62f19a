"""Figures that check predicted classes against the test rows."""

import numpy as np

from bnnbench.distributions.storage import from_stored
from bnnbench.report.figures.plot import IDEAL, Plot, clipped, line_of, wrapped
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.text.captions import only_the_first

_MOST_BINS, _ROWS_A_BIN = 10, 40
_MOST_IN_A_COLUMN, _MOST_DRAWN = 6, 20  # classes


def _tested(model: ModelResults) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities and the classes of every seed's test rows."""
    seeds = [(from_stored(stored).mean, stored["y"]) for stored in model.predictions()]
    return np.concatenate([p for p, _ in seeds]), np.concatenate([y for _, y in seeds])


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
        plot.axes.plot(*reliability(*_tested(model)), marker=".", **line_of(model))
    plot.axes.plot(*[[1 / len(models[0].target.classes), 1]] * 2, **IDEAL)
    plot.axes.set(xlabel="Probability of the predicted class", ylabel="Share that is right")
    return plot.with_legend()


def confusion_plot(model: ModelResults) -> Plot:
    """Draw predicted against observed, for the commonest classes."""
    (probabilities, y), target = _tested(model), model.outlines[0].target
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
