"""How far each method's predictions are from those of a long run of the same model's posterior.

The distance is Wasserstein-1 between two distributions of a test row's target, ∫ |F − G| dy,
averaged over the rows. A second long run shows how much of it the reference's own error explains.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bnnbench.distributions.base import Predictive
from bnnbench.distributions.storage import from_stored
from bnnbench.papers.leaderboard.standings import nll_plot
from bnnbench.report.page.contents import Addition
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.across import plain_table
from bnnbench.report.text.numbers import number

_REFERENCE = "reference"  # its name under `methods`
_NODES = np.linspace(-7, 7, 281)  # before sinh spreads them into the tails
_COLUMNS = ["dataset", "model", "seed", "distance", "epistemic_sd_ratio"]


def wasserstein(first: Predictive, second: Predictive) -> np.ndarray:
    """Return the distance for each row."""
    unit = np.minimum(first.sd, second.sd) + np.abs(first.mean - second.mean)
    places = (first.mean + unit * np.sinh(t) for t in _NODES)
    gaps = np.array([np.abs(first.cdf(y) - second.cdf(y)) for y in places])
    return unit * (np.cosh(_NODES) @ gaps) * (_NODES[1] - _NODES[0])


def _measured(found: Predictive, exact: Predictive) -> tuple[float, float]:
    """Return the distance in the reference's mean SD, and the median ratio of epistemic SDs."""
    ours, theirs = (each.sd_parts[0] if each.sd_parts else np.nan for each in (found, exact))
    return wasserstein(exact, found).mean() / exact.sd.mean(), float(np.median(ours / theirs))


def _distances(results: StudyResults) -> pd.DataFrame:
    """Measure each model against the reference on its dataset, for each seed that both have."""
    rows = []
    for reference in (m for m in results.models if m.coordinates["method"] == _REFERENCE):
        exact = dict(zip(reference.runs, map(from_stored, reference.predictions()), strict=True))
        for model in (m for m in results.by_dataset[reference.dataset] if m is not reference):
            for seed, found in zip(model.runs, map(from_stored, model.predictions()), strict=True):
                if seed in exact:
                    rows.append((model.dataset, model.name, seed, *_measured(found, exact[seed])))
    return pd.DataFrame(rows, columns=_COLUMNS)


def fidelity_items(results: StudyResults) -> Iterator[Addition]:
    """Yield the distances, and their figure and tables if there is anything to measure."""
    yield {"fidelity.csv": (rows := _distances(results)).to_csv(index=False)}
    if (means := rows.groupby("model")[_COLUMNS[3:]].mean()).empty:
        return
    distance, ratio = means.distance, means.epistemic_sd_ratio
    yield nll_plot(
        results,
        "fidelity",
        "A method far to the right approximates the posterior poorly, or has another model. One "
        "below the reference predicts better than that posterior.",
        "Distance from the reference",
        {model: distance[model.name] for model in results.models if model.name in distance},
    )
    yield plain_table(
        results,
        "fidelity",
        "Wasserstein-1 distance from the reference's distribution of a test target, in its mean "
        "predictive SD. The second reference's is the least that can be told from 0.",
        {"": lambda model: number(distance.get(model.name, np.nan), 2)},
    )
    yield plain_table(
        results,
        "epistemic-sd",
        "The median, over the test rows, of the epistemic SD divided by the reference's.",
        {"": lambda model: number(ratio.get(model.name, np.nan), 2)},
    )
