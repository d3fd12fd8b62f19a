"""What a metric is."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np


class Metric(NamedTuple):
    """A function of a distribution and the targets, with what a report needs to know of it."""

    function: Callable[[Any, np.ndarray], Any]
    better: Literal["lower", "higher"] | None = None
    # The function gives a term for each row, and the score is their mean. Their spread says how
    # much the score owes to the choice of test rows, which seeds that share those cannot show.
    has_terms: bool = True
    is_share: bool = False  # of the rows
    is_signed: bool = False  # it can be negative
    needs_targets: bool = True
