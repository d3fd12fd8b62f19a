"""What a metric is."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

Better = Literal["lower", "higher"] | None
Terms = Callable[[Any, np.ndarray], np.ndarray]


class Metric(NamedTuple):
    function: Callable[[Any, np.ndarray], Any]  # of a distribution and the targets: one number
    better: Better = None
    # A number for each row, whose mean is the score. Their spread says how much the score owes to
    # the choice of test rows, which seeds that share those rows cannot show.
    terms: Terms | None = None
    is_share: bool = False  # of the rows
    is_signed: bool = False  # it can be negative


def averaged(terms: Terms, better: Better = None, **kind: bool) -> Metric:
    """A score that is a mean over the rows."""
    return Metric(lambda predictive, y: np.mean(terms(predictive, y)), better, terms, **kind)
