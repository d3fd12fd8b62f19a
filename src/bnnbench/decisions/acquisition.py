"""Choosing a batch of rows to measure next, from joint draws of the model's function.

The rows are chosen one after another, each for what it adds to those before it. To find the best
value, that is the batch's expected improvement. To learn, it is how much the variance of the other
candidates would fall (Cohn 1996). Joint draws are dear, so they are made only for a shortlist.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

import numpy as np

from bnnbench.core.arrays import TINY
from bnnbench.fitting.model import Model

Goal = Literal["maximize", "minimize", "learn"]
Choices = Iterator[tuple[int, float]]  # each row's number, with its acquisition value

SHORTLIST, DRAWS = 2000, 256
_OPTIMISMS = (0, 1, 2, 4)  # in epistemic SDs: the shortlist has the best rows by each
_UNSURE_SHARE = 0.25  # of a shortlist for learning is its least sure rows, and the rest random
_NEAR = 0.05  # of the usual distance between two candidates: nearer rows are near-copies


class _Open:
    """The rows that can still be chosen. A chosen row's near-copies wait until no other is left."""

    def __init__(self, inputs: np.ndarray) -> None:
        self._inputs, self._is_left = np.nan_to_num(inputs), np.ones(len(inputs), bool)
        self._near, self.marks = _NEAR**2 * 2 * self._inputs.var(axis=0).sum(), self._is_left.copy()

    def take_best(self, values: np.ndarray) -> int:
        row = int(np.where(self.marks, values, -np.inf).argmax())
        self._is_left[row] = False
        self.marks &= ((self._inputs - self._inputs[row]) ** 2).sum(axis=1) > self._near
        self.marks = self.marks if self.marks.any() else self._is_left.copy()
        return row


def improving(draws: np.ndarray, best: float, inputs: np.ndarray) -> Choices:
    """Yield the row that adds the most to the expected maximum of (draws, rows) and `best`."""
    rows, bars = _Open(inputs), np.full((len(draws), 1), np.inf)
    while rows.marks.any():
        gains = np.maximum(draws - bars, 0).mean(axis=0)
        if not gains[rows.marks].any():
            # No draw expects more, as when noise lifted the best measurement, or draws are few.
            # Then the rows that are left compete afresh, against the best of their own means.
            bars[:] = min(best, draws.mean(axis=0)[rows.marks].max())
            gains = np.maximum(draws - bars, 0).mean(axis=0)
        row = rows.take_best(gains)
        yield row, float(np.maximum(draws[:, row] - np.maximum(bars[:, 0], best), 0).mean())
        bars = np.maximum(bars, draws[:, [row]])


def informative(
    draws: np.ndarray, noise_variances: np.ndarray, inputs: np.ndarray, is_judged: np.ndarray
) -> Choices:
    """Yield the row whose measurement lowers the mean variance of the judged rows the most."""
    rows, roots = _Open(inputs), (draws - draws.mean(axis=0)) / np.sqrt(max(len(draws) - 1, 1))
    while rows.marks.any():
        totals = np.maximum((roots**2).sum(axis=0) + noise_variances, TINY)
        spread = roots[:, is_judged] @ roots[:, is_judged].T / is_judged.sum()
        gains = (roots * (spread @ roots)).sum(axis=0) / totals
        row = rows.take_best(gains)
        yield row, float(gains[row])
        # Condition a square root of the covariance on that row (Potter's update).
        own, total = roots[:, row], totals[row]
        roots = roots - np.outer(own, own @ roots) / (total + np.sqrt(total * noise_variances[row]))


def _outlook(model: Model, inputs: np.ndarray, label: int | None) -> np.ndarray:
    """Return each row's mean, epistemic SD and noise variance, and the class that they are of."""
    found = []
    for chunk in model.chunks(inputs):
        if chunk.mean.ndim == 1:
            epistemic, noise = chunk.sd_parts or (chunk.sd, chunk.sd)
            found.append([chunk.mean, epistemic, noise**2, 0 * noise])
            continue
        beliefs: Any = chunk
        classes = beliefs.mean.argmax(axis=1) if label is None else np.full(len(chunk), label)
        shares = np.exp(beliefs.members[:, np.arange(len(chunk)), classes])
        noise = (shares * (1 - shares)).mean(axis=0)
        # A stack keeps no members, so its doubt is taken to be a share of the whole.
        epistemic = shares.std(axis=0) if len(shares) > 1 else np.sqrt(noise) / 4
        found.append([shares.mean(axis=0), epistemic, noise, classes])
    return np.hstack(found)


def choose(
    model: Model, inputs: np.ndarray, n: int, goal: Goal, label: int | None = None, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of n encoded rows, best first, and their acquisition values.

    For classes, `label` is the position of the class whose probability is the value.
    """
    mean, epistemic, noise, classes = _outlook(model, inputs, label)
    sign, size = -1 if goal == "minimize" else 1, max(SHORTLIST, 2 * n)
    if goal == "learn":
        usual = np.random.default_rng(seed).permutation(len(inputs))
        usual = usual[: round(size * (1 - _UNSURE_SHARE))]
        orders = np.append(usual, np.argsort(-epistemic, kind="stable"))
    else:
        hopes = sign * mean + np.multiply.outer(_OPTIMISMS, epistemic)
        orders = np.argsort(-hopes, kind="stable").T.ravel()
    short = np.sort(orders[np.sort(np.unique(orders, return_index=True)[1])[:size]])
    draws = model.functions_at(inputs[short], DRAWS, seed)
    if draws.ndim == 3:
        draws = draws[:, np.arange(len(short)), classes[short].astype(int)]
    if goal == "learn":
        choices = informative(draws, noise[short], inputs[short], np.isin(short, usual))
    else:
        # No probability has been measured, so a batch has to beat the usual candidate's.
        known = model.run.predictions["train"]["y"] if label is None else np.median(mean)
        choices = improving(sign * draws, float(np.max(sign * known)), inputs[short])
    rows, values = zip(*islice(choices, n), strict=True)
    return short[list(rows)], np.array(values)
