"""How well a score tells two sets of points apart."""

import numpy as np


def auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with a tie counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, side="left")
    not_above = np.searchsorted(ordered, positives, side="right")
    return float(np.mean(below + not_above) / (2 * len(negatives)))
