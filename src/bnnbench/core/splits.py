"""A dataset in memory."""

from typing import Any, NamedTuple

import numpy as np

Scores = dict[str, dict[str, float]]  # split -> metric -> value
WHOLE_RUN = ""  # the split under which metrics of the run as a whole are kept
STANDARD_SETTINGS = ("dataset", "method", "architecture", "sigma_spec")
FIXED_COLUMNS = ("model", *STANDARD_SETTINGS, "seed", "split", "metric", "value")  # of metrics.csv


class Split(NamedTuple):
    x: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,)


Splits = dict[str, Split]


class Column(NamedTuple):
    """One column of a table, and the inputs that a method gets for it."""

    name: str
    kind: str  # "number", "date" or "category"
    inputs: slice
    fill: float | None = None  # the input that a missing number gets


class ReadySplits(NamedTuple):
    """A dataset that comes split, as opposed to a table that each seed splits anew."""

    splits: Splits
    encoding: dict[str, Any] | None = None
