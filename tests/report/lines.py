"""A method and datasets that cost nothing, for studies whose right answers are known."""

from dataclasses import dataclass

import numpy as np

import bnnbench


@dataclass
class Line:
    """Least squares, moved off by `shift` and by a seed's own `jitter`."""

    shift: float = 0.0
    jitter: float = 0.0
    fans_out: bool = False  # its SD grows with the last input

    def fit(self, x, y, context):
        self.weights, (squares,), *_ = np.linalg.lstsq(x, y)
        self.sd = np.sqrt(squares / len(y))
        self.offset = self.shift + self.jitter * np.random.default_rng(context.seed).normal()

    def predict(self, x):
        sd = self.sd * np.exp(0.3 * self.fans_out * x[:, -1])
        return bnnbench.Normal(x @ self.weights + self.offset, sd)


def rows(seed, draws="anew", size=100):
    """`draws` is `anew` for each seed, `once`, or once and then `resplit` by each seed."""
    random = np.random.default_rng(seed if draws == "anew" else size)
    x = random.normal(size=(size, 2))
    y = x.sum(axis=1) + random.normal(size=size)
    order = np.random.default_rng(seed if draws == "resplit" else 0).permutation(size)
    test, train = np.split(order, [size // 4])
    return {"train": (x[train], y[train]), "in_domain": (x[test], y[test])}


def worst(predictive, y):
    return np.abs(y - predictive.mean).max()


@dataclass
class Humps:
    """Two narrow components, at ± the targets' mean size, or else their samples or moments."""

    gives: str = "mixture"

    def fit(self, x, y):
        self.size, self.width = np.abs(y).mean(), np.abs(y).std()

    def predict(self, x):
        humps = bnnbench.Mixture(np.outer([-self.size, self.size], np.ones(len(x))), self.width)
        if self.gives == "samples":
            return bnnbench.Samples(humps.sample(100))
        return humps if self.gives == "mixture" else bnnbench.Normal(humps.mean, 0.98 * humps.sd)


def two_humps(seed):
    """Targets near −3 and 3 in turn, whatever the input."""
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(400, 1)), np.tile([-3, 3], 200) + random.normal(0, 0.3, 400)
    return {"train": (x[:200], y[:200]), "in_domain": (x[200:], y[200:])}
