"""How far each method's predictions are from those of a long run of the same model's posterior.

The distance is Wasserstein-1 between two distributions of a test row's target, ∫ |F − G| dy,
averaged over the rows. A second long run shows how much of it the reference's own error explains.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bnnbench.distributions.base import Predictive
from bnnbench.distributions.storage import from_stored
from bnnbench.papers.leaderboard.record import METRIC
from bnnbench.papers.leaderboard.standings import MARKERS, methods_by_datasets
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.contents import Item
from bnnbench.report.palette import styles
from bnnbench.report.plot import Plot, fit_axis, legend_below, log_axis, panels, plain
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import score_of
from bnnbench.report.table import number
from bnnbench.store.runs import read_run

REFERENCE = "reference"  # its name under `methods`
_NODES = np.linspace(-7, 7, 281)  # before sinh spreads them into the tails
_COLUMNS = ["dataset", "model", "seed", "distance", "epistemic_sd_ratio"]


def wasserstein(first: Predictive, second: Predictive) -> np.ndarray:
    """For each row."""
    unit = np.minimum(first.sd, second.sd) + np.abs(first.mean - second.mean)
    places = (first.mean + unit * np.sinh(t) for t in _NODES)
    gaps = np.array([np.abs(first.cdf(y) - second.cdf(y)) for y in places])
    return unit * (np.cosh(_NODES) @ gaps) * (_NODES[1] - _NODES[0])


def _tested(results: StudyResults, stem: str) -> Predictive:
    return from_stored(read_run(results.folder.run(stem), ["in_domain"]).predictions["in_domain"])


def _epistemic_sd(found: Predictive) -> np.ndarray:
    return np.full(len(found), np.nan) if found.epistemic_sd is None else found.epistemic_sd


def distances(results: StudyResults) -> pd.DataFrame:
    """By model and seed, in the reference's mean predictive SD."""
    rows = []
    for reference in (m for m in results.study.models if m.coordinates["method"] == REFERENCE):
        for seed, stem in reference.runs.items():
            exact = _tested(results, stem)
            for model in results.study.models_on(reference.dataset):
                if model is not reference and seed in model.runs:
                    found = _tested(results, model.runs[seed])
                    distance = wasserstein(exact, found).mean() / exact.sd.mean()
                    ratio = np.median(_epistemic_sd(found) / _epistemic_sd(exact))
                    rows.append((model.dataset, model.name, seed, distance, ratio))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _plot(results: StudyResults, distance: pd.Series) -> Plot:
    study, score = results.study, score_of(results, METRIC)
    datasets = list(dict.fromkeys(m.dataset for m in study.models if m.name in distance))
    figure, grid = panels(len(datasets), min(len(datasets), 3), 2.4)
    for axes, dataset in zip(grid, datasets, strict=True):
        models, style = study.models_on(dataset), styles(study, dataset)
        for index, model in enumerate(models):
            nll, label = score.estimate(results, model).mean, plain(model.label)
            if model.name in distance:
                look = {"color": style[model.name]["color"], "markersize": 4, "label": label}
                axes.plot(distance[model.name], nll, MARKERS[index % len(MARKERS)], **look)
            else:
                axes.axhline(nll, color="black", linewidth=0.6, linestyle=":", label=label)
        log_axis(axes, "x", distance.filter([model.name for model in models]).to_numpy())
        fit_axis(axes, "y", [score.estimate(results, model) for model in models])
        axes.set(title=plain(results.label(dataset)), xlabel="Distance from the reference")
    grid[0].set_ylabel(f"Test {score.name}")
    legend_below(figure, grid)
    return Plot(
        "fidelity",
        "A method far to the right approximates the posterior poorly, or has another model. One "
        f"below the reference predicts better than that posterior. {captions.budget(results)}",
        figure,
    )


def fidelity_items(results: StudyResults) -> Iterator[Item]:
    """If the study has a reference, and something to set against it."""
    means = distances(results).groupby("model")[_COLUMNS[3:]].mean()
    if means.empty:
        return

    def cell(column: str, model: StudyModel) -> str:
        return number(means[column].get(model.name, np.nan), 2)

    yield _plot(results, means.distance)
    yield methods_by_datasets(
        results,
        "fidelity",
        "Wasserstein-1 distance from the reference's distribution of a test target, in its mean "
        "predictive SD. The second reference's is the least that can be told from 0.",
        lambda model: cell("distance", model),
    )
    yield methods_by_datasets(
        results,
        "epistemic-sd",
        "The median, over the test rows, of the epistemic SD divided by the reference's.",
        lambda model: cell("epistemic_sd_ratio", model),
    )
