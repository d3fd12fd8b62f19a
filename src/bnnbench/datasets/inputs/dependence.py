"""Finding how a table's rows depend on each other: by an identifier, by time, or as copies.

A random split puts such rows on both sides. A model then scores well by remembering them, and its
intervals are too narrow for a new patient or a later day.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from bnnbench.core.holdouts import Ties
from bnnbench.core.wording import count
from bnnbench.datasets.tables.table import Feature, Table

FEWEST_GROUPS = 8  # an identifier with fewer values is a category
_FEWEST_MOMENTS, _FEWEST_ENTITIES = 10, 20
_BEYOND_CHANCE = 3.0  # in standard errors of a correlation
_SMOOTH = 0.5  # the correlation of neighbouring rows in a series
_MOST_ROWS, _MOST_COLUMNS = 20_000, 50  # that a fit of the target looks at
_ENTITY = (
    "patient|subject|subj|participant|person|individual|respondent|user|customer|client|household|"
    "cluster|animal|student|employee|account|device|session|mrn"
)
_IDENTIFIER = (
    rf"(.* )?(id|uuid|guid)|id .*|({_ENTITY})( ?(id|no|nr|num|number|code|key|name))?|[ps]id"
)
_TIME = (
    r"(.* )?(?<!to )(date|datetime|timestamp)|(date|timestamp) .*|"
    r"(t|ds|time|year|yr|quarter|month|week|day|period|step)( ?(index|idx|no|number|step))?"
)


class Dependence(NamedTuple):
    role: Literal["group", "time"]
    values: np.ndarray  # each row's group, or its time
    column: str | None  # None for copies, and for the rows' own order
    remark: str = ""  # how it was found, if no setting states it


def tied(table: Table, found: Dependence | None) -> Table:
    """Return the table with the groups or the times of a dependence, if there is one."""
    if found is None:
        return table
    if found.role == "group":
        return replace(table, groups=found.values)
    return replace(table, times=found.values)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def names_an_identifier(name: str) -> bool:
    """Whether a column's name is like `patient_id` or `Subject`."""
    return bool(re.fullmatch(_IDENTIFIER, _words(name)))


def names_a_time(name: str) -> bool:
    """Whether a column's name is like `order_date` or `Year`."""
    return bool(re.fullmatch(_TIME, _words(name)))


def _as_groups(labels: Feature) -> np.ndarray:
    """Return the labels' codes. A row without one is a group of its own."""
    return np.where(labels.missing, len(labels.levels) + labels.missing.cumsum(), labels.values)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return standardised ranks, on which no one value can decide a correlation."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[inverse]
    return (ranks - ranks.mean()) / (ranks.std() or 1)


def _likeness(ranks: np.ndarray, *keys: np.ndarray) -> float:
    """Return the correlation of rows that are neighbours when sorted by the keys, last first."""
    ordered = ranks[np.lexsort(keys)] if keys else ranks
    return float(ordered[1:] @ ordered[:-1]) / len(ranks)


def _unexplained(y: np.ndarray, features: Sequence[Feature]) -> np.ndarray:
    """Return the ranks of what a linear fit leaves, where strong inputs cannot hide a likeness."""
    numbers = [f for f in features if f.kind == "number" and not f.missing.all()]
    filled = [np.where(f.missing, np.nanmean(f.values), f.values) for f in numbers[:_MOST_COLUMNS]]
    if len(filled) > len(y) / 5:
        return _ranks(y)
    x = np.column_stack([np.ones(len(y)), *((v - v.mean()) / (v.std() or 1) for v in filled)])
    some = slice(None, None, 1 + len(y) // _MOST_ROWS)
    return _ranks(y - x @ np.linalg.lstsq(x[some], y[some])[0])


def _one_way(values: np.ndarray) -> float:
    """Return the share of the changes from row to row that go the commoner way."""
    rises, falls = (np.diff(values) > 0).sum(), (np.diff(values) < 0).sum()
    return max(rises, falls) / max(rises + falls, 1)


def _is_entity(labels: Feature, features: Sequence[Feature]) -> bool:
    """Whether labels name people or things: some measurement, like a height, is fixed by each."""
    levels = len(labels.levels)
    if not _FEWEST_ENTITIES <= levels <= len(labels.values) / 2:
        return False
    first = np.zeros(levels + 1, int)
    first[labels.values] = np.arange(len(labels.values))
    return any(
        np.array_equal(f.values, f.values[first[labels.values]], equal_nan=True)
        and len(np.unique(f.values)) > levels / 2
        for f in features
        if f.kind == "number"
    )


def _is_series(y: np.ndarray, features: Sequence[Feature]) -> bool:
    """Whether the target and an input drift from row to row, and not because rows were sorted."""
    if not all(_one_way(v) < 0.75 for v in (y, *(feature.values for feature in features))):
        return False
    if any((np.diff(v) == 0).mean() > 0.5 for v in (y, *(f.values for f in features))):
        return False
    numbers = (_ranks(f.values) for f in features if f.kind == "number")
    return _likeness(_ranks(y)) > _SMOOTH and any(_likeness(v) > _SMOOTH for v in numbers)


def find_dependence(
    y: np.ndarray,
    features: Sequence[Feature],
    others: Sequence[Feature] = (),
    chosen: Collection[str | None] = (),
) -> Dependence | None:
    """Return what the rows must be split by, if anything.

    `others` are the identifiers and dates that are no features. A column that the user has `chosen`
    as a feature is not taken for an identifier.
    """
    rows, every = len(y), [*features, *others]
    labels = [f for f in others if f.kind == "category"]
    labels += [f for f in features if f.name not in chosen and _is_entity(f, features)]
    groups = {f.name: _as_groups(f) for f in labels if len(f.levels) >= FEWEST_GROUPS}
    groups = {name: codes for name, codes in groups.items() if len(set(codes)) <= 0.95 * rows}
    times = [f for f in every if f.kind == "date" or (f.kind == "number" and names_a_time(f.name))]
    if len(features) == 1 and np.array_equal(np.diff(features[0].values), np.ones(rows - 1)):
        times = times or list(features)  # a series has only its index
    times = [f for f in times if not f.missing.any() and len(set(f.values)) >= _FEWEST_MOMENTS]
    series = [_ranks(y), _unexplained(y, features)]
    shuffled = np.random.default_rng(0).permutation(rows)  # so that the file's order breaks no tie

    def evidence(*keys: np.ndarray) -> float:
        return max(_likeness(ranks, shuffled, *keys) for ranks in series) * np.sqrt(rows)

    def is_in_order(time: Feature) -> bool:
        """A log is in the order of its dates. Dates of birth are in no order, and tie nothing."""
        if time.kind == "number":  # "time" may as well be a duration, and "month" a season
            steps = np.sign(np.diff(time.values))
            return (
                abs(steps.sum()) == np.abs(steps).sum() and evidence(time.values) > _BEYOND_CHANCE
            )
        panels = [f.values for f in features if f.kind == "category"][:_MOST_COLUMNS]
        within = (evidence(time.values, p) - max(evidence(p), 0) for p in panels)
        return _one_way(time.values) > 0.8 or max([evidence(time.values), *within]) > _BEYOND_CHANCE

    group = max(groups, key=lambda name: evidence(groups[name]), default=None)
    times = sorted(
        filter(is_in_order, times), key=lambda f: (f.kind != "date", -len(set(f.values)))
    )
    if group and (not times or evidence(groups[group]) > min(evidence(times[0].values), 3)):
        return Dependence("group", groups[group], group, f"the identifier {group!r} repeats")
    if times:
        return Dependence(
            "time", times[0].values, times[0].name, f"{times[0].name!r} puts them in order"
        )
    if _is_series(y, features) and _likeness(series[1]) > _SMOOTH:
        return Dependence("time", np.arange(rows, dtype=float), None, "each is like the one before")
    ties = Ties([feature.values for feature in features], y)
    if copies := rows - ties.unit_count:
        return Dependence("group", ties.units, None, f"they include {count(copies, 'copied row')}")
    return None
