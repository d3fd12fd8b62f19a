"""The training likelihood of a trained network, along one weight at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnnbench.core.splits import Split
from bnnbench.datasets.sources import prepare
from bnnbench.methods.ensembles.method import restore, restore_classifier
from bnnbench.methods.interface import Context
from bnnbench.methods.prediction import predict
from bnnbench.store.runs import Run

_POINTS = 61
_FIRST_REACH, _WIDEST_REACH = 2.0**-8, 16
_DROP = 5  # a slice ends where the log-likelihood has fallen by this much


class Slice(NamedTuple):
    weight: int
    trained: float
    values: np.ndarray
    log_likelihoods: np.ndarray


def _log_likelihood(run: Run, parameters: np.ndarray, train: Split) -> float:
    arrays = run.posterior | {"parameters": parameters}
    if run.spec.classifies:
        (beliefs,) = restore_classifier(arrays, run.spec, Context()).log_probabilities(train.x)
        return float(beliefs[np.arange(len(train.y)), train.y].sum(dtype=np.float64))
    posterior = restore(arrays, run.spec, Context())
    return float(predict(posterior, train.x, 1, train.y)["log_density"].sum())


def _reach(at: Callable[[float], float], direction: int) -> float:
    reach, floor = _FIRST_REACH, at(0) - _DROP
    while reach < _WIDEST_REACH and at(direction * reach) > floor:
        reach *= 2
    return direction * reach


def likelihood_slices(run: Run, dataset: Path, count: int) -> Iterator[Slice]:
    """Of an ensemble's first member, along weights that the run's seed picks."""
    splits, scale, *_ = prepare(dataset, run.spec.dataset, run.spec.seed)
    x, y = splits["train"]
    train = Split(x, y if run.spec.classifies else (y - scale.mean) / scale.sd)
    trained = run.posterior["parameters"][:1]
    for weight in np.random.default_rng(run.spec.seed).permutation(trained.size)[:count]:

        def at(shift: float, weight: int = weight) -> float:
            moved = trained.copy()
            moved[0, weight] += shift
            return _log_likelihood(run, moved, train)

        shifts, centre = np.linspace(_reach(at, -1), _reach(at, 1), _POINTS), trained[0, weight]
        yield Slice(weight, centre, centre + shifts, np.array([at(shift) for shift in shifts]))
