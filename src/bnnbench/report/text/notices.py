"""What would make a table's scores mislead, as sentences that name the rows and the fix."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from bnnbench.core.specs import TableDataset
from bnnbench.core.splits import Splits
from bnnbench.core.wording import listing
from bnnbench.datasets.tables.names import name_rows
from bnnbench.datasets.tables.table import Feature, Table

_FEW_REPEATS = 0.01  # of the rows that can be tested: fewer hardly move a score
_SAMPLE = 5000
_FEW_VALUES = 10
_EXACT = 1e-3  # of the target's spread, which leaves room for rounded cells


def _hashes(columns: Iterable[np.ndarray], y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hash each row's inputs, and its target. The sum of the two stands for the row."""
    cells = pd.DataFrame({i: values + 0.0 for i, values in enumerate(columns)})  # no -0.0 then
    inputs = pd.util.hash_pandas_object(cells, index=False).to_numpy()
    return inputs, pd.util.hash_array(y + 0.0) * np.uint64(3)


def _beyond_chance(
    repeated: Callable[[np.ndarray], np.ndarray], inputs: np.ndarray, targets: np.ndarray, rows: int
) -> np.ndarray:
    """Mark repeated rows, if there are more of them than with the targets shuffled."""
    marked = repeated(inputs + targets)
    by_chance = repeated(inputs + np.random.default_rng(0).permuted(targets))
    return marked & (marked.sum() > max(_FEW_REPEATS * rows, 1.5 * by_chance.sum()))


def generated_notices(splits: Splits, reference: str) -> list[str]:
    """Return the notices about the splits that a function of the user's gave."""
    train, test = splits["train"], splits["in_domain"]
    hashes = _hashes(np.concatenate([train.x, test.x]).T, np.concatenate([train.y, test.y]))
    first = len(train.y)
    marked = _beyond_chance(lambda keys: np.isin(keys[first:], keys[:first]), *hashes, len(test.y))
    notice = (
        f"{marked.sum():,} of the {len(marked):,} `in_domain` rows of {reference} are also "
        "training rows, which makes the scores too good. Return other rows for testing."
    )
    return [notice] if marked.any() else []


def notices(table: Table, spec: TableDataset) -> list[str]:
    """Return sentences that name the rows or columns and the fix. An ordinary table has none."""
    inputs, targets = _hashes([feature.values for feature in table.features], table.y)
    distinct = np.flatnonzero(~pd.Index(inputs + targets).duplicated())
    found = [
        table.notes.get("split", ""),
        *table.notes.get("notices", ()),
        _repeats(table, spec, inputs, targets),
        _determined(table, distinct[:: max(1, len(distinct) // _SAMPLE)]),
        _few_values(table),
        *(_far(table, feature) for feature in table.features if feature.kind == "number"),
        "" if table.classes else _far(table, Feature(table.target, "number", table.y)),
    ]
    return [sentence for sentence in found if sentence]


def _where(table: Table, marked: np.ndarray) -> str:
    places = []
    in_test = np.zeros_like(marked) if table.is_test is None else table.is_test
    for file, own in zip(table.notes["files"], (~in_test, in_test), strict=False):
        if (rows := table.file_rows[marked & own]).size:
            first = None if table.positions is None else file.get("first_row")
            named = name_rows(rows + first) if first else name_rows(rows + 1, "data row")
            places.append(f"{named} of {file['name']}")
    return ", and ".join(places)


def _repeats(table: Table, spec: TableDataset, inputs: np.ndarray, targets: np.ndarray) -> str:
    is_test, keys = table.is_test, inputs + targets
    if is_test is not None and np.array_equal(np.sort(keys[is_test]), np.sort(keys[~is_test])):
        return (
            "The test file has the same rows as the training file, so the scores measure memory, "
            "not prediction. Set `test` to a file of other rows, or remove it."
        )
    if is_test is None and table.groups is None and not spec.split:
        return ""  # copies stay on one side of the split
    counts = np.ones(len(keys), bool) if is_test is None else is_test

    def repeated(keys: np.ndarray) -> np.ndarray:
        if is_test is not None:
            return counts & pd.Index(keys).isin(keys[~is_test])
        groups = pd.Series(np.arange(len(keys)) if table.groups is None else table.groups)
        return counts & (groups != groups.groupby(keys).transform("first")).to_numpy()

    if not (marked := _beyond_chance(repeated, inputs, targets, counts.sum())).any():
        return ""
    if is_test is not None:
        what, fix = "training rows", "Delete them from one of the files"
    elif table.groups is not None:
        what, fix = "rows of another group", "Delete the copies, or give them one group"
    else:
        what, fix = "earlier rows", "Delete the copies, or remove `split`"
    return (
        f"Copies of {what}, equal in every feature and the target, are in {_where(table, marked)}. "
        f"Test rows that were also trained on make the scores too good. {fix}."
    )


def _few_values(table: Table) -> str:
    values = np.unique(table.y)
    if table.classes or len(values) > min(_FEW_VALUES, len(table.y) / 4) or (values % 1).any():
        return ""
    shown = listing((f"{value:g}" for value in values), "or")
    return (
        f"The target {table.target!r} is only ever {shown}, and "
        "was predicted as a number. If they stand for classes, set `task` to classes, as "
        "`--task classes` does."
    )


def _determined(table: Table, rows: np.ndarray) -> str:
    y, features = table.y[rows], [feature.take(rows) for feature in table.features]
    alone = [f.name for f in features if _decides(f.values[~f.missing], y[~f.missing], f.kind)]
    numbers = [] if table.classes else [f for f in features if f.kind != "category"]
    names = alone or _linear_terms(numbers, y)
    return (
        f"The target {table.target!r} follows exactly from {listing(map(repr, names))}, so the "
        "scores say little about the methods. If a column was computed from the target, or is not "
        "known when predicting, list it under `drop`."
        if names
        else ""
    )


def _decides(x: np.ndarray, y: np.ndarray, kind: str) -> bool:
    """Whether y is a function of x that chance does not explain: a look-up, or a monotone one."""
    order = np.argsort(x)
    tied, steps = np.diff(x[order]) == 0, np.diff(y[order])
    if len(x) < 20 or steps[tied].any() or not steps.any():
        return False
    rises = np.sign(steps[~tied])
    return tied.mean() > 0.75 or (kind == "number" and abs(rises.sum()) == len(rises) >= 20)


def _linear_terms(features: list[Feature], y: np.ndarray) -> list[str]:
    """Return the features of which y is a weighted sum, if there are any."""
    features = [feature for feature in features if feature.missing.mean() < 0.5]
    x = np.column_stack([*(feature.values for feature in features), y])
    x = x[~np.isnan(x).any(axis=1)]
    if not features or len(x) < len(features) + 8:
        return []
    low, high = np.quantile(np.unique(y), [0.25, 0.75])  # one wild value would inflate the SD
    x, y = np.hsplit(x - x.mean(axis=0), [-1])
    x = x / np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    weights, tolerance = np.linalg.lstsq(x, y)[0], _EXACT * (high - low)
    if (y - x @ weights).std() >= tolerance:
        return []
    return [f.name for f, w in zip(features, weights[:, 0], strict=True) if abs(w) > tolerance]


def _far(table: Table, feature: Feature) -> str:
    values = feature.values
    distinct, counts = np.unique(values[~feature.missing], return_counts=True)
    marked = (values >= _edge(distinct, counts)) | (-values >= _edge(-distinct[::-1], counts[::-1]))
    if not marked.any():
        return ""
    rest = values[~marked & ~feature.missing]
    shown = [repr(value).removesuffix(".0") for value in np.unique(values[marked]).tolist()]
    return (
        f"Column {feature.name!r} has {listing(shown[:3] + ['others'] * (len(shown) > 3))} in "
        f"{_where(table, marked)}, far from its other values ({rest.min():.6g} to {rest.max():.6g})"
        ". That can decide the scores. List a code for a missing value under `missing_codes`, and "
        "correct a mistake."
    )


def _edge(values: np.ndarray, counts: np.ndarray) -> float:
    """Return the first far outlier among rising, distinct values, or infinity."""
    most = min(len(values) - 2, max(3, len(values) // 20))
    for start in range(max(2, len(values) - most), len(values))[-100:]:
        low, middle, high = (values[round(share * (start - 1))] for share in (0.25, 0.5, 0.75))
        # A long tail below the gap excuses a much wider one, which keeps skewed data quiet.
        usual = max(2 * (high - low), (values[start - 1] - middle) ** 2 / (high - low or np.inf))
        factor = 1000 if start < 8 else 3 if counts[start] > 2 and values[start] else 20
        factor = 3 if re.fullmatch(r"-?99+(\.9+)?", f"{values[start]:.12g}") else factor
        if values[start] - values[start - 1] > factor * usual > 0:
            return values[start]
    return np.inf
