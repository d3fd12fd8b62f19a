"""How a dataset's seeds draw its rows, which decides what their spread can and cannot show.

It is read from the stored targets, since a user's function may draw them in any of three ways.
"""

from typing import NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.datasets.tables.table import Table
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.store.scores import read_terms
from bnnbench.targets.scoring import SEEDS_WITH_TERMS, TEST_SPLITS, row_terms

RESAMPLED, INDEPENDENT, SHARED = "resampled", "independent", "shared"


class Design(NamedTuple):
    kind: str
    rows: float  # of the split, for one seed
    overlap: float = 0.0  # test rows / training rows, where the seeds resample one table

    def effective_rows(self, seeds: int) -> float:
        """Return how many independent rows would give a mean the variance that these seeds do."""
        return self.rows if self.kind == SHARED else self.rows / (1 / seeds + self.overlap)


def _identities(model: ModelResults, seed: int) -> dict[str, Arrays]:
    """Return what tells each split's rows. A few classes alone say little of which they are."""
    splits = model.read(seed, "train", *TEST_SPLITS).predictions.items()
    return {split: {n: v[n] for n in ("y", "table_row") if n in v} for split, v in splits}


def _design(seeds: list[dict[str, Arrays]], split: str) -> Design:
    first, *others = tested = [seed[split] for seed in seeds]
    rows = float(np.mean([len(each["y"]) for each in tested]))
    if all(np.array_equal(each[n], first[n]) for each in others for n in each.keys() & first):
        return Design(SHARED, rows)
    known = np.concatenate([seeds[0]["train"]["y"], first["y"]])
    # Targets of few values recur even in fresh rows, which errs on the side of wide intervals.
    if np.isin(np.concatenate([each["y"] for each in others]), known).mean() < 0.5:
        return Design(INDEPENDENT, rows)
    return Design(RESAMPLED, rows, rows / float(np.mean([len(s["train"]["y"]) for s in seeds])))


def designs(models: Models) -> dict[str, Design]:
    """Return the design of each test split of one dataset. With one seed, each is shared."""
    owners = {seed: model for model in models for seed in model.runs}
    seeds = [_identities(model, seed) for seed, model in owners.items()]
    return {split: _design(seeds, split) for split in TEST_SPLITS if split in seeds[0]}


def table_rows(table: Table, stored: Arrays) -> np.ndarray:
    """Return where stored test rows are in their table. A test file numbers its rows anew."""
    rows = np.arange(len(table.y)) if table.is_test is None else np.flatnonzero(table.is_test)
    return rows[np.searchsorted(table.file_rows[rows], stored["table_row"])]


def _groups(model: ModelResults, split: str) -> np.ndarray | None:
    """Return a number from 0 for each row's group, if the rows have groups."""
    if not getattr(model.spec.dataset, "group", None):
        return None
    if "table_row" not in (stored := next(model.predictions(split))):
        return None
    table = model.content()
    assert isinstance(table, Table) and table.groups is not None
    return np.unique(table.groups[table_rows(table, stored)], return_inverse=True)[1]


def _terms(model: ModelResults, seed: int, split: str) -> Arrays:
    """Return the terms that the run's score job cached, or else work them out again."""
    scores = model.plan.folder.scores(
        model.scored(model.runs[seed]), model.plan.options.score_digest
    )
    cached = read_terms(scores, split)
    return cached or row_terms(model.target, model.read(seed, split).predictions[split])


def row_errors(model: ModelResults, split: str) -> Arrays:
    """Return what each row of a shared split, or each group of rows, adds to each score's error."""
    seeds = [_terms(model, seed, split) for seed in list(model.runs)[:SEEDS_WITH_TERMS]]
    groups, errors = _groups(model, split), {}
    for name in {name for seed in seeds for name in seed}:
        terms = np.mean([seed[name] for seed in seeds if name in seed], axis=0)
        sums = terms - terms.mean() if groups is None else np.bincount(groups, terms - terms.mean())
        errors[name] = sums * (len(sums) / len(terms))
    return errors
