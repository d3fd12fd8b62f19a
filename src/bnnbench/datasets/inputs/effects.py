"""What each of a column's many categories adds to the target, as a few inputs in place of many.

The effects come from an additive model of all columns, so that the other columns' share of the
target is not taken for noise. Each is shrunk by the column's own ratio of noise to signal.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnbench.datasets.tables.table import Feature

_MOST_ONE_HOT = 1000
_FOLDS, _SWEEPS, _BINS = 5, 4, 16


class Effects(NamedTuple):
    """What each bin or category of a column adds to the target, and how many rows it has."""

    values: np.ndarray  # (bins, outputs)
    rows: np.ndarray  # (bins,)


def has_many_levels(feature: Feature, one_hot_up_to: int | None) -> bool:
    """Say whether a column has too many levels for one-hot, and so is encoded by its effects."""
    return len(feature.levels) > min(one_hot_up_to or _MOST_ONE_HOT, _MOST_ONE_HOT)


def _bins(feature: Feature) -> tuple[np.ndarray, int]:
    """Return each row's bin, and the number of bins. Missing values have the last."""
    if feature.kind == "category":
        return feature.values % (len(feature.levels) + 1), len(feature.levels) + 1
    present = feature.values[~feature.missing]
    edges = np.quantile(present, np.arange(1, _BINS) / _BINS) if present.size else np.zeros(0)
    return np.where(feature.missing, _BINS, np.searchsorted(edges, feature.values)), _BINS + 1


def _shrunk_means(bins: np.ndarray, count: int, residuals: np.ndarray) -> Effects:
    """Return the posterior means of a random-effects model, with variances from moments."""
    rows = np.bincount(bins, minlength=count)[:, None]
    sums = np.column_stack([np.bincount(bins, column, count) for column in residuals.T])
    used, between = np.count_nonzero(rows), (sums**2 / np.maximum(rows, 1)).sum(axis=0)
    noise = np.maximum((residuals**2).sum(axis=0) - between, 0) / max(len(bins) - used, 1)
    signal = np.maximum(between - used * noise, 0) / len(bins)
    return Effects(signal * sums / np.maximum(signal * rows + noise, 1e-12), rows[:, 0])


def _backfit(columns: Sequence[tuple[np.ndarray, int]], targets: np.ndarray) -> list[Effects]:
    residuals = targets - targets.mean(axis=0)
    found = [Effects(np.zeros((count, targets.shape[1])), np.zeros(count)) for _, count in columns]
    for _ in range(_SWEEPS):
        for index, (bins, count) in enumerate(columns):
            residuals += found[index].values[bins]
            found[index] = _shrunk_means(bins, count, residuals)
            residuals -= found[index].values[bins]
    return found


def as_inputs(effects: Effects) -> np.ndarray:
    """Return each bin's effects, then how little is known of them, which is 1 for no rows."""
    return np.column_stack([effects.values, 1 / np.sqrt(1 + effects.rows)])


def fit_effects(
    features: Sequence[Feature], targets: np.ndarray, groups: np.ndarray, wanted: list[int]
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return each wanted column's inputs by category, and its inputs for these training rows.

    A training row's come from the other folds' groups, or its input would give away its target.
    """
    targets = targets / np.where(targets.std(axis=0) > 0, targets.std(axis=0), 1)
    columns = [_bins(feature) for feature in features]
    members = np.unique(groups, return_inverse=True)[1]
    folds = np.random.RandomState(0).permutation(members.max() + 1)[members] % _FOLDS
    own = {index: np.tile(np.eye(targets.shape[1] + 1)[-1], (len(targets), 1)) for index in wanted}
    for is_held in (folds == fold for fold in range(_FOLDS)):
        if not is_held.all():
            others = _backfit([(bins[~is_held], n) for bins, n in columns], targets[~is_held])
            for index in wanted:
                own[index][is_held] = as_inputs(others[index])[columns[index][0][is_held]]
    whole = _backfit(columns, targets)
    return {index: (as_inputs(whole[index]), own[index]) for index in wanted}
