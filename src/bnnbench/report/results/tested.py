"""What a model did on its test rows, in terms that anyone can check: errors, hits and misses."""

from typing import NamedTuple, cast

import numpy as np
from scipy.special import ndtri

from bnnbench.core.arrays import Arrays
from bnnbench.datasets.tables.table import Table
from bnnbench.distributions.storage import from_stored
from bnnbench.metrics.significance import LEVEL, Noise, share_interval
from bnnbench.report.results.model import TEST, Estimate, ModelResults
from bnnbench.report.results.sampling import table_rows


class ClassResults(NamedTuple):
    """One class among the test rows of all seeds."""

    label: str
    rows: int  # each counted once, however many seeds tested it
    recall: float
    precision: float  # NaN if it was never predicted
    covered: Estimate  # by the 90% sets


def with_training(model: ModelResults) -> list[tuple[Arrays, np.ndarray]]:
    """Return each seed's test predictions, with the targets that it was trained on."""
    seeds = (model.read(seed, "train", TEST).predictions for seed in model.runs)
    return [(splits[TEST], splits["train"]["y"]) for splits in seeds]


def pooled_classes(model: ModelResults) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities and the classes of every seed's test rows."""
    seeds = [(from_stored(stored).mean, stored["y"]) for stored in model.predictions()]
    return np.concatenate([p for p, _ in seeds]), np.concatenate([y for _, y in seeds])


def rarest_first(y: np.ndarray) -> np.ndarray:
    """Return the classes to judge one against the rest. Of two, as in the metrics, the rarer."""
    present, rows = np.unique(y, return_counts=True)
    ordered = present[np.lexsort((-present, rows))]
    return ordered[:1] if len(ordered) == 2 else ordered


def by_class(model: ModelResults) -> list[ClassResults]:
    """Return the results of each class that a table's test rows have, with the rarest first."""
    seeds, table = list(model.predictions()), cast(Table, model.content())
    (probabilities, y), coverage = pooled_classes(model), model.target.coverage
    in_set = model.target.built_in_metrics()[coverage].function
    held = np.concatenate([in_set(from_stored(stored), stored["y"]) for stored in seeds])
    rows = np.concatenate([table_rows(table, stored) for stored in seeds])
    units, said = rows if table.groups is None else table.groups[rows], probabilities.argmax(axis=1)
    # Bonferroni's intervals are those of fewer rows. Else one of many classes would fail by chance.
    found, discount = [], (ndtri(LEVEL / 2) / ndtri(LEVEL / 2 / len(np.unique(y)))) ** 2
    for index in np.unique(y):
        own, share = y == index, held[y == index].mean()
        # A class has its share of what the test rows are worth, and a group counts once.
        worth = np.fmin(len(set(units[own])), model.estimate(coverage).effective_rows * own.mean())
        ends = share_interval(share, [Noise(np.array(0.0), np.array(1.0))], discount * worth)
        precision = own[said == index].mean() if index in said else np.nan
        hits = len(set(rows[own])), np.mean(said[own] == index), precision
        covered = Estimate(float(share), lower=float(ends[0]), upper=float(ends[1]))
        found.append(ClassResults(table.classes[index], *hits, covered))
    return sorted(found, key=lambda each: each.rows)
