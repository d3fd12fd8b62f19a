"""A dataset and a metric of your own."""

import numpy as np


def friedman(seed, rows: int = 500, noise: float = 1.0):
    """Friedman's (1991) function of five inputs, with five more that play no part."""
    random = np.random.default_rng(seed)

    def observe(count):
        x = random.uniform(size=(count, 10))
        y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
        return x, y + 10 * x[:, 3] + 5 * x[:, 4] + random.normal(0, noise, count)

    return {"train": observe(rows), "in_domain": observe(1000)}


def pinball(predictive, y, level: float = 0.9):
    """The loss of one predicted quantile, in the target's units."""
    error = y - predictive.quantile(level)
    return np.mean(np.maximum(level * error, (level - 1) * error))
