"""A dataset in memory."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    x: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,)


Splits = dict[str, Split]


class TargetScale(NamedTuple):
    """Methods see (y − mean) / sd. Synthetic data keeps its own units, as in the thesis."""

    mean: float = 0.0
    sd: float = 1.0
