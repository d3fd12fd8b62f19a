"""A dataset in memory."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    x: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,)


Splits = dict[str, Split]
