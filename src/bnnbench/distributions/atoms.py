"""Integrals over a distribution that has no closed form for them.

Its *atoms* are values with weights, each as (rows, atoms), that stand for it in any expectation.
They follow the distribution's own mass, so a narrow component is resolved as well as a wide one.
"""

from collections.abc import Callable

import numpy as np

Atoms = tuple[np.ndarray, np.ndarray]  # the values, and their weights, which sum to 1 in each row

ATOMS_A_ROW = 1024  # at least
_FEWEST_A_COMPONENT = 10  # they then lie 1.4 apart, which integrates a smooth function to 10⁻⁴
_REACH = 7.0  # in SDs
_ROWS_A_BLOCK = 64  # so that their atoms stay in cache
_GOLDEN = 0.6180339887498949


def normal_lattice(components: int = 1) -> Atoms:
    """Return evenly spaced atoms of a standard normal for each component, as (components, atoms).

    Each component's are shifted by another part of a step, so that together they fill the gaps.
    """
    count = max(-(-ATOMS_A_ROW // components), _FEWEST_A_COMPONENT)
    shifts = (0.5 + _GOLDEN * np.arange(components)[:, None]) % 1
    z = _REACH * (2 * (np.arange(count) + shifts) / count - 1)
    weights = np.exp(-0.5 * z * z)
    return z, weights / weights.sum(axis=1, keepdims=True)


def by_blocks(function: Callable[[slice], np.ndarray], rows: int) -> np.ndarray:
    """Call a function on a few rows at a time, and join its results along their last dimension."""
    blocks = (slice(start, start + _ROWS_A_BLOCK) for start in range(0, rows, _ROWS_A_BLOCK))
    return np.concatenate([function(block) for block in blocks], axis=-1)


def moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean and the SD, as (2, rows)."""
    mean = np.einsum("ij,ij->i", values, weights)
    errors = values - mean[:, None]
    return np.array([mean, np.sqrt(np.einsum("ij,ij,ij->i", errors, errors, weights))])


def _in_order(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort the atoms, and add the probability that lies below the middle of each."""
    order = values.argsort(axis=1)
    values, weights = (np.take_along_axis(each, order, axis=1) for each in (values, weights))
    return values, weights, weights.cumsum(axis=1) - weights / 2


def quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return approximate quantiles, as (levels, rows)."""
    values, _, below = _in_order(values, weights)
    return np.transpose([np.interp(levels, *row) for row in zip(below, values, strict=True)])


def crps(values: np.ndarray, weights: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each row's CRPS, as twice the mean of its quantiles' pinball losses."""
    values, weights, below = _in_order(values, weights)
    errors = values - y[:, None]
    return 2 * np.einsum("ij,ij,ij->i", errors, (errors > 0) - below, weights)
