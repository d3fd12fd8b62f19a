"""How a dataset's seeds draw its rows, which decides what their spread can and cannot show.

It is read from the stored targets, since a user's function may do any of the three.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import UndefinedError
from bnnbench.datasets.tables.table import Table
from bnnbench.distributions.storage import from_stored
from bnnbench.metrics.metric import Metric
from bnnbench.planning.study import StudyModel
from bnnbench.report.results import StudyResults
from bnnbench.store.runs import read_probe, read_run

RESAMPLED, INDEPENDENT, SHARED = "resampled", "independent", "shared"
# Rows are scored again for this many seeds. Leaving the others out can only widen an interval.
_RESCORED_SEEDS = 5


class Design(NamedTuple):
    kind: str
    rows: float  # of the split, for one seed
    overlap: float = 0.0  # test rows / training rows, where the seeds resample one table

    def effective_rows(self, seeds: int) -> float:
        """As many independent rows would give a mean the variance that these seeds give it."""
        return self.rows if self.kind == SHARED else self.rows / (1 / seeds + self.overlap)


def _stored(
    results: StudyResults, model: StudyModel, stem: str, *splits: str
) -> Mapping[str, Arrays]:
    if not model.probing:
        return read_run(results.folder.run(stem), splits).predictions
    sets = read_probe(results.folder.probe(model.probe(stem)), model.members)
    return {  # rows first, as a run has them
        name: arrays | {"log_probabilities": arrays["log_probabilities"].transpose(1, 0, 2)}
        for name, arrays in sets.items()
    }


def design_of(results: StudyResults, dataset: str, split: str) -> Design:
    """One seed counts as a shared split: only its rows can show any noise."""
    models = results.study.models_on(dataset)
    runs = {seed: (model, stem) for model in models for seed, stem in model.runs.items()}
    # A few classes say little of which rows they are from.
    key = "table_row" if models[0].spec.classifies and not models[0].probing else "y"
    seeds = [
        {name: points[key] for name, points in stored.items() if key in points}
        for stored in (_stored(results, *run, "train", split) for run in runs.values())
    ]
    first, rows = seeds[0], float(np.mean([len(seed[split]) for seed in seeds]))
    if all(np.array_equal(seed[split], first[split]) for seed in seeds):
        return Design(SHARED, rows)
    known = np.concatenate(list(first.values()))
    # Targets of few values recur even in fresh rows, which errs on the side of wide intervals.
    if np.isin(np.concatenate([seed[split] for seed in seeds[1:]]), known).mean() < 0.5:
        return Design(INDEPENDENT, rows)
    return Design(RESAMPLED, rows, rows / float(np.mean([len(seed["train"]) for seed in seeds])))


def table_rows(table: Table, points: Arrays) -> np.ndarray:
    """Where stored test rows are in their table. A test file numbers its rows anew."""
    rows = np.arange(len(table.y)) if table.is_test is None else np.flatnonzero(table.is_test)
    return rows[np.searchsorted(table.file_rows[rows], points["table_row"])]


def _groups(results: StudyResults, model: StudyModel, points: Arrays) -> np.ndarray:
    """A number from 0 for each row, which is the same for rows that are not independent."""
    if getattr(model.spec.dataset, "group", None) and "table_row" in points:
        table = results.content(model)
        assert isinstance(table, Table) and table.groups is not None
        return np.unique(table.groups[table_rows(table, points)], return_inverse=True)[1]
    return np.arange(len(points["y"]))


def row_terms(
    results: StudyResults, model: StudyModel, split: str, metrics: Mapping[str, Metric]
) -> Iterator[tuple[str, np.ndarray]]:
    """On a shared split: what each row, or group of rows, adds to each score's error."""
    stems = list(model.runs.values())[:_RESCORED_SEEDS]
    seeds = [_stored(results, model, stem, split)[split] for stem in stems]
    groups = _groups(results, model, seeds[0])
    found = defaultdict(list)
    for points in seeds:
        predictive = from_stored(points)
        for name, metric in metrics.items():
            if metric.terms and len(results.values(model, name, split)):
                with suppress(UndefinedError):
                    found[name].append(metric.terms(predictive, points["y"]))
    for name, each in found.items():
        terms = np.mean(each, axis=0)
        sums = np.bincount(groups, terms - terms.mean())
        yield name, sums * len(sums) / len(terms)
