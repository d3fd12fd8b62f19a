"""Predicting pairs of test rows jointly, for the dyadic log-likelihood of Osband et al. (2022).

A batch is ten rows drawn with replacement from a pair. Its likelihood is the mean, over a method's
draws, of the product of the rows' likelihoods under that draw. Each array here is the logarithm of
such a mean, so a stack's are the weighted means of its parts'.
"""

from collections.abc import Iterable

import numpy as np

from bnnbench.core.arrays import Arrays, log_sum_exp
from bnnbench.distributions.base import JOINT, JOINT_BATCH, Predictive


def dyadic_logs(draws: Iterable[Predictive], y: np.ndarray, seeds: list[int]) -> Arrays:
    """Pair the rows at random, and return the likelihoods that `JOINT` names for each row."""
    logs, random = np.array([draw.log_density(y) for draw in draws]), np.random.default_rng(seeds)
    order, partners, counts = random.permutation(len(y)), *np.empty((2, len(y)), int)
    partners[order] = order[::-1]  # an odd row out is its own partner
    counts[order] = random.binomial(JOINT_BATCH, 0.5, len(y))
    counts = np.where(np.arange(len(y)) < partners, counts, JOINT_BATCH - counts[partners])
    counts[partners == np.arange(len(y))] = JOINT_BATCH // 2
    own = counts * logs
    each = own, own[:, partners], own + own[:, partners]
    return {n: log_sum_exp(v) - np.log(len(logs)) for n, v in zip(JOINT, each, strict=True)}
