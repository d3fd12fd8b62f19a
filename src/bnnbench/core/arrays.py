"""Small operations on NumPy arrays that several packages share."""

from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]

# An SD or a probability of 0 is taken as this, so that its scores are terrible and not NaN.
TINY = float(np.finfo(np.float32).tiny)


def as_array(values: Any) -> np.ndarray:
    """Convert an array, a list, or a tensor on any device."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def log_sum_exp(terms: np.ndarray) -> np.ndarray:
    """Return log Σ exp(terms) over the first dimension, without overflow."""
    peak = terms.max(axis=0)
    return peak + np.log(np.exp(terms - peak).sum(axis=0))
