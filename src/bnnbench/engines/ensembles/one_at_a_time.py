"""Training networks that are too large to train side by side."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.engines.ensembles.problem import EnsembleProblem
from bnnbench.engines.schedule import ADAM_STATE, Trainer

MakeEngine = Callable[[EnsembleProblem, Arrays], Trainer]

MOST_BATCHED_BYTES = 2**30
# The floats alive in a step, counting anchors, moments, gradients and temporaries.
_FLOATS_A_WEIGHT, _FLOATS_AN_ACTIVATION = 12, 3


def fits_batched(problem: EnsembleProblem) -> bool:
    """Whether the networks' steps together stay within a bound on memory."""
    floats = _FLOATS_A_WEIGHT * problem.network.weight_count
    floats += _FLOATS_AN_ACTIVATION * problem.network.unit_count * problem.schedule.batch_size
    return len(problem.networks) == 1 or 4 * floats * len(problem.networks) <= MOST_BATCHED_BYTES


class OneAtATime:
    """The networks take turns at each range of epochs, and end as they would have side by side."""

    def __init__(self, problem: EnsembleProblem, state: Arrays, make_engine: MakeEngine) -> None:
        self._problem, self._make_engine = problem, make_engine
        self._state = {name: state[name] for name in ADAM_STATE}

    def _train(self, network: int, epochs: range) -> np.ndarray:
        own = {name: values[network : network + 1] for name, values in self._state.items()}
        engine = self._make_engine(replace(self._problem, only=network), own)
        losses = engine.run(epochs)
        for name, values in engine.state().items():
            own[name][:] = values
        return losses

    def run(self, epochs: range) -> np.ndarray:
        return np.sum([self._train(network, epochs) for network in self._problem.networks], axis=0)

    def state(self) -> Arrays:
        """Return the arrays that the next `run` overwrites, as a copy would double the memory."""
        return self._state
