"""The problems of the experiments that fit a method many times, as a kind of dataset.

The Neural Testbed's (Osband et al. 2022) are random classifiers, whose truth is known. Those of
optimisation are test functions, and UCI sets whose rows are a pool to choose from.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.specs import OptimisationProblem, Size, TestbedProblems, UciDataset
from bnnbench.core.splits import ReadySplits
from bnnbench.datasets import uci
from bnnbench.datasets.download import uci_path
from bnnbench.datasets.prepared import Prepared, Withheld, unscaled
from bnnbench.datasets.tables.table import Table
from bnnbench.targets import target_of

Problems = OptimisationProblem | TestbedProblems
Function = Callable[[np.ndarray], np.ndarray]

FIRST_ROWS = 10  # that an optimisation measures before it has a model
_TRUE_WIDTH, _TRUNCATION = 50, 2
# Hartmann's function is a sum of four Gaussian wells, with these depths, steepnesses and places.
_DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
_STEEPNESSES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_PLACES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def _branin(u: np.ndarray) -> np.ndarray:
    a, b = 15 * u[:, 0] - 5, 15 * u[:, 1]
    valley = b - 5.1 * a**2 / (4 * math.pi**2) + 5 * a / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * np.cos(a) + 10


def _hartmann(u: np.ndarray) -> np.ndarray:
    return -np.exp(-(_STEEPNESSES * (u[:, None] - _PLACES) ** 2).sum(axis=2)) @ _DEPTHS


def _ackley(u: np.ndarray) -> np.ndarray:
    x = 32.768 * (2 * u - 1)
    funnel = 20 * np.exp(-0.2 * np.sqrt((x**2).mean(axis=1)))
    return 20 + math.e - funnel - np.exp(np.cos(2 * math.pi * x).mean(axis=1))


# Each is minimised over the unit cube: the function, its inputs, and its least value.
FUNCTIONS: dict[str, tuple[Function, int, float]] = {
    "branin": (_branin, 2, 5 / (4 * math.pi)),
    "hartmann6": (_hartmann, 6, -3.322368),
    "ackley10": (_ackley, 10, 0.0),
}


def true_classifier(inputs: int, temperature: float, random: np.random.Generator) -> Function:
    """Draw a 2x50 ReLU network. Return the function from rows to their two log probabilities."""
    from scipy.stats import truncnorm

    def weights(rows: int, columns: int) -> np.ndarray:
        bounds = -_TRUNCATION, _TRUNCATION
        return truncnorm.rvs(*bounds, size=(rows, columns), random_state=random) / math.sqrt(rows)

    first, biases = weights(inputs, _TRUE_WIDTH), random.normal(0, inputs**-0.5, _TRUE_WIDTH)
    hidden, last = weights(_TRUE_WIDTH, _TRUE_WIDTH), weights(_TRUE_WIDTH, 2)

    def log_probabilities(x: np.ndarray) -> np.ndarray:
        logits = np.maximum(np.maximum(x @ first + biases, 0) @ hidden, 0) @ last / temperature
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)

    return log_probabilities


def downloads(spec: Problems, data_dir: Path) -> list[Path]:
    """Return the file of a pool."""
    name = getattr(spec, "problem", "")
    return [uci_path(name, data_dir)] if name in uci.UCI_SETS else []


def size(spec: Problems) -> Size:
    """Return the size of an experiment's largest fit, with the rows that it then predicts."""
    if isinstance(spec, TestbedProblems):
        return Size(max(spec.rows), max(spec.rows) + 10_000, spec.dimensions)
    name, rows = spec.problem, FIRST_ROWS + spec.rounds * spec.batch
    return Size(rows, 4000, FUNCTIONS[name][1] if name in FUNCTIONS else uci.UCI_SETS[name].inputs)


def build(spec: Problems, data_dir: Path, seed: int) -> Table | ReadySplits:
    """Read a pool. The other problems have no rows until an experiment draws them."""
    name: Any = getattr(spec, "problem", "")
    return uci.build(UciDataset(name), data_dir, seed) if name in uci.UCI_SETS else ReadySplits({})


def prepare(
    content: ReadySplits, spec: Problems, seed: int, shares: Withheld = Withheld()
) -> Prepared:
    """Return the rows that an experiment drew, as they are."""
    return unscaled(content.splits, target_of(spec), seed, shares)
