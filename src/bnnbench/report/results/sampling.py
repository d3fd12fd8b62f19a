"""How a dataset's seeds draw its rows, which decides what their spread can and cannot show.

It is read from the stored targets, since a user's function may draw them in several ways.
"""

from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import UserError
from bnnbench.core.specs import TableDataset
from bnnbench.datasets.tables.table import Table
from bnnbench.distributions.storage import from_stored
from bnnbench.metrics.significance import independent_blocks
from bnnbench.report.results.model import TEST, ModelResults, Models
from bnnbench.store.baselines import shipped, shipped_terms, targets_digest
from bnnbench.store.scores import read_terms
from bnnbench.targets.scoring import SEEDS_WITH_TERMS, TEST_SPLITS, row_terms

RESAMPLED, INDEPENDENT, SHARED, FORWARD = "resampled", "independent", "shared", "forward"


class Design(NamedTuple):
    kind: str
    rows: float  # of the split, for one seed
    overlap: float = 0.0  # test rows / training rows, where the seeds resample one table
    # Where errors come from the rows: for each row of a table, the unit that it counts in.
    units: np.ndarray | None = None
    windows: int = 1  # of a split by time

    @property
    def is_by_rows(self) -> bool:
        """Whether the seeds' spread would miss the noise of the test rows."""
        return self.kind in (SHARED, FORWARD)

    def effective_rows(self, seeds: int) -> float:
        """Return how many independent rows would give a mean the variance that these seeds do."""
        return (
            self.rows * self.windows if self.is_by_rows else self.rows / (1 / seeds + self.overlap)
        )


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


def _outcomes(stored: Arrays) -> np.ndarray:
    """Return the observed and the predicted values, or for classes those of the first class."""
    y, mean = stored["y"], from_stored(stored).mean
    return np.array([y, mean] if mean.ndim == 1 else [y == 0, mean[:, 0]])


def _blocks(table: Table, models: Models, split: str) -> np.ndarray:
    """Number stretches of time that are long enough for their test rows to be independent.

    The model whose errors persist least decides, since the others' persist for missing a signal.
    """
    moments, counts = np.unique(np.asarray(table.times), return_inverse=True)[1], []
    for model in models:
        seeds = list(islice(model.predictions(split), SEEDS_WITH_TERMS))
        at = moments[np.concatenate([table_rows(table, stored) for stored in seeds])]
        tested, places, sizes = np.unique(at, return_inverse=True, return_counts=True)
        series = (np.bincount(places, each) / sizes for each in np.hstack([*map(_outcomes, seeds)]))
        counts.append(independent_blocks(*series))
    return np.searchsorted(tested, moments) * max(counts) // len(tested)


def _with_ties(
    design: Design, models: Models, split: str, seeds: list[dict[str, Arrays]]
) -> Design:
    """Allow for a table's groups or times, which make several rows count as one."""
    if not isinstance(models[0].spec.dataset, TableDataset) or "table_row" not in seeds[0][split]:
        return design
    table = cast(Table, models[0].content())
    if table.times is None:
        return design._replace(units=table.groups)
    starts = {table.times[table_rows(table, seed[split])].min() for seed in seeds}
    kind, blocks = FORWARD if len(starts) > 1 else design.kind, _blocks(table, models, split)
    return Design(kind, design.rows, design.overlap * (kind == RESAMPLED), blocks, len(starts))


def _shipped_design(model: ModelResults, others: Models) -> Design:
    """Return the design of shipped scores, once the others are seen to have the same test rows."""
    rows = {seed: shipped()[settings] for seed, settings in model.runs.items()}
    for other in (other for other in others if not other.shipped):
        for seed, stored in zip(other.runs, other.predictions(), strict=True):
            if seed in rows and targets_digest(stored["y"]) != rows[seed]["targets"]:
                raise UserError(
                    f"The test rows of {model.dataset} for seed {seed} are not those that the "
                    "shipped scores were made on, so they do not compare. Set `baselines: train`."
                )
    tested = np.mean([float(row["rows"]) for row in rows.values()])
    overlap = float(tested / model.mean("training_rows"))
    return (
        Design(RESAMPLED, float(tested), overlap)
        if len(rows) > 1
        else Design(SHARED, float(tested))
    )


def designs(models: Models) -> dict[str, Design]:
    """Return the design of each test split of one dataset. With one seed, each is shared."""
    if models[0].spec.fits:
        return {TEST: Design(INDEPENDENT, 1)}
    if taken := [model for model in models if model.shipped]:
        return {TEST: _shipped_design(max(taken, key=lambda model: len(model.runs)), models)}
    owners = {seed: model for model in models for seed in model.runs}
    seeds = [_identities(model, seed) for seed, model in owners.items()]
    splits = (split for split in TEST_SPLITS if split in seeds[0])
    return {split: _with_ties(_design(seeds, split), models, split, seeds) for split in splits}


def table_rows(table: Table, stored: Arrays) -> np.ndarray:
    """Return where stored test rows are in their table. A test file numbers its rows anew."""
    rows = np.arange(len(table.y)) if table.is_test is None else np.flatnonzero(table.is_test)
    return rows[np.searchsorted(table.file_rows[rows], stored["table_row"])]


def _terms(model: ModelResults, seed: int, split: str) -> Arrays:
    """Return the terms that the run's score job cached, or else work them out again."""
    if model.shipped:
        return shipped_terms(model.runs[seed])
    scores = model.plan.folder.scores(
        model.scored(model.runs[seed]), model.plan.options.score_digest
    )
    cached = read_terms(scores, split)
    return cached or row_terms(model.target, model.read(seed, split).predictions[split])


def row_errors(model: ModelResults, split: str, design: Design) -> Arrays:
    """Return what each test row, or each of the design's units, adds to each score's error."""
    seeds = [_terms(model, seed, split) for seed in list(model.runs)[:SEEDS_WITH_TERMS]]
    return errors_of(seeds, model, split, design)


def errors_of(seeds: list[Arrays], model: ModelResults, split: str, design: Design) -> Arrays:
    """Return `row_errors` for any terms of the rows, given for the model's first seeds."""
    errors = {}
    if design.units is None:
        units = [np.arange(round(design.rows))] * len(seeds)
    else:
        table, stored = cast(Table, model.content()), model.predictions(split)
        units = [design.units[table_rows(table, next(stored))] for _ in seeds]
    known = np.unique(np.concatenate(units))
    for name in {name for seed in seeds for name in seed}:
        own = [(seed[name], at) for seed, at in zip(seeds, units, strict=True) if name in seed]
        mean = np.mean([terms.mean() for terms, _ in own])
        sums = [
            np.bincount(np.searchsorted(known, at), terms - mean, len(known)) / len(terms)
            for terms, at in own
        ]
        errors[name] = len(known) * np.mean(sums, axis=0)
    return errors
