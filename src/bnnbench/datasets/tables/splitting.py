"""Dividing a table's rows into splits, and encoding them by the training rows alone."""

from collections.abc import Mapping

import numpy as np

from bnnbench.core.specs import TableDataset
from bnnbench.core.splits import Split, Splits
from bnnbench.datasets.tables.encoding import Encoding
from bnnbench.datasets.tables.names import find
from bnnbench.datasets.tables.table import Table, TableError


def split_table(table: Table, spec: TableDataset, seed: int) -> tuple[Splits, Encoding]:
    """`train`, `in_domain` and, for a gap split, `out_of_domain`, each in the file's order."""
    in_gap = middle_third(table, spec.gap, spec.path) if spec.gap else np.zeros(len(table.y), bool)
    is_test = table.is_test
    if is_test is None:
        groups = np.arange(len(table.y)) if table.groups is None else table.groups
        is_test = np.zeros_like(in_gap)
        is_test[~in_gap] = _draw_groups(groups[~in_gap], spec.test_fraction, seed)
    masks = {"train": ~is_test & ~in_gap, "in_domain": is_test & ~in_gap}
    if spec.gap:
        masks["out_of_domain"] = in_gap
    if np.unique(table.y[masks["train"]]).size < 2:
        raise TableError(
            f"{spec.path}, column {table.target!r}: the target is the same in all training rows of "
            f"seed {seed}, so there is nothing to learn. Lower `test_fraction`, or add rows."
        )
    rows = {name: np.flatnonzero(mask) for name, mask in masks.items()}
    return encode_splits(table, rows, fills_missing=spec.missing == "median")


def encode_splits(
    table: Table, rows: Mapping[str, np.ndarray], fills_missing: bool
) -> tuple[Splits, Encoding]:
    encoding = Encoding.fit(table, rows["train"], fills_missing)
    x = encoding.encode(table.features)
    return {name: Split(x[chosen], table.y[chosen]) for name, chosen in rows.items()}, encoding


def middle_third(table: Table, feature: str, source: str) -> np.ndarray:
    """The gap of Foong et al. (2019), widened so that equal values stay on one side of its edge."""
    features = {candidate.name: candidate for candidate in table.features}
    values = features[find(feature, list(features), source)].values
    ordered, third = np.sort(values), len(values) // 3
    low, high = ordered[third], ordered[-third - 1]
    if low == ordered[0] or high == ordered[-1]:
        raise TableError(
            f"{source}, column {feature!r}: so many values are equal that its middle third does "
            "not have rows on both sides. Set `gap` to another feature."
        )
    return (low <= values) & (values <= high)


def _draw_groups(groups: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Mark random whole groups that come nearest to `fraction` of the rows: some, but not all."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # NumPy keeps the legacy generator's stream fixed, so a seed is the same split everywhere.
    order = np.random.RandomState(seed).permutation(len(sizes))
    totals = np.cumsum(sizes[order])[:-1]
    drawn = order[: 1 + np.abs(totals - fraction * len(groups)).argmin()]
    return np.isin(members, drawn)
