"""Figures that check a table's predicted classes against its test rows."""

from collections.abc import Iterator

import numpy as np

from bnnbench.distributions.storage import from_stored
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.figures import IDEAL, ranked_pages
from bnnbench.report.palette import styles
from bnnbench.report.plot import COLUMN, WIDTH, Plot, clipped, legend_below, panels, wrapped
from bnnbench.report.results import StudyResults

_MOST_BINS, _ROWS_A_BIN = 10, 40
_MOST_IN_A_COLUMN, _MOST_DRAWN = 6, 20  # classes


def _tested(results: StudyResults, model: StudyModel) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and the classes of every seed's test rows."""
    seeds = [run.predictions["in_domain"] for run in results.runs(model, "in_domain")]
    probabilities = np.concatenate([from_stored(points).mean for points in seeds])
    return probabilities, np.concatenate([points["y"] for points in seeds])


def reliability(probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mean confidence and accuracy, in bins of about equally many rows. Ties share a bin."""
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    count = np.clip(len(y) // _ROWS_A_BIN, 2, _MOST_BINS)
    bins = np.searchsorted(np.quantile(confidence, np.arange(1, count) / count), confidence)
    return np.array(
        [[v[bins == b].mean() for b in np.unique(bins)] for v in (confidence, is_right)]
    )


def reliability_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """How often each model is right, against how sure it is."""
    style = styles(results.study, dataset)
    for page in ranked_pages(results, dataset):
        figure, (axes,) = panels(1, 1, 2.3, width=COLUMN)
        for model in page.models:
            curve = reliability(*_tested(results, model))
            axes.plot(*curve, marker=".", label=wrapped(model.label, 40), **style[model.name])
        axes.plot(*[[1 / len(page.models[0].spec.classes), 1]] * 2, **IDEAL)
        axes.set(xlabel="Probability of the predicted class", ylabel="Share that is right")
        legend_below(figure, [axes])
        yield Plot(
            f"calibration-{dataset}{page.suffix}",
            f"Calibration on {results.label(dataset)}, with the test rows of all seeds pooled in "
            "bins of equal size. A curve under the diagonal is overconfident. "
            f"{captions.budget(results, page.models)}{page.note}",
            figure,
        )


def confusion_plot(results: StudyResults, model: StudyModel) -> Plot:
    """Predicted against observed, for the commonest classes."""
    (probabilities, y), classes = _tested(results, model), model.spec.classes
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (probabilities.argmax(axis=1), y), 1)
    drawn = np.sort(np.argsort(-counts.sum(axis=0), kind="stable")[:_MOST_DRAWN])
    shares = (counts / np.maximum(counts.sum(axis=0), 1))[np.ix_(drawn, drawn)]
    width = COLUMN if len(drawn) <= _MOST_IN_A_COLUMN else WIDTH
    figure, (axes,) = panels(1, 1, 0.85 * width, width=width)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, origin="lower", aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.005:
            colour = "white" if share > 0.6 else "black"
            axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, size=7)
    labels, target = [clipped(classes[i]) for i in drawn], results.first_run(model).target
    axes.set_xticks(range(len(drawn)), labels, rotation=30, ha="right")
    axes.set_yticks(range(len(drawn)), labels)
    axes.set(xlabel=wrapped(f"Observed {target}", int(11 * width)), ylabel="Predicted")
    note = f" The commonest {len(drawn)} of {len(classes)} are drawn." * (len(drawn) < len(classes))
    return Plot(
        f"best-{model.dataset}",
        f"What “{model.label}” predicts for each class of {target} on "
        f"{results.label(model.dataset)}, as shares of that class's test rows of all seeds.{note}",
        figure,
    )
