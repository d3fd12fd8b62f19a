"""What every trainer of epochs shares: its interface, its problem, its batches and its rates."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import Training
from bnnbench.engines.adam import Betas, step_factors
from bnnbench.models.posterior import Posterior

ADAM_STATE = ("parameters", "first_moment", "second_moment")
_DECAY_START = 0.7  # the share of the run at the full learning rate
_DECAY_FLOOR = 0.02
_DECAY_RATE_STEPS = 20  # `decay_rate` applies once in this many steps


class Trainer(Protocol):
    def run(self, epochs: range) -> np.ndarray:
        """Train for these epochs and return the loss of each.

        Random numbers depend on the seed and the epoch alone, so the result does not depend on
        how a run is cut into ranges.
        """

    def state(self) -> Arrays:
        """Return the arrays that are needed to resume training."""


@dataclass(frozen=True)
class Schedule:
    rows: int
    training: Training
    betas: Betas

    @property
    def batch_size(self) -> int:
        return min(self.training.batch_size, self.rows)

    @property
    def batches(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    def _learning_rates(self, steps: np.ndarray) -> np.ndarray:
        if rate := self.training.decay_rate:
            return self.training.learning_rate * rate ** (steps // _DECAY_RATE_STEPS)
        progress = steps / max(self.training.epochs * self.batches - 1, 1)
        floor = _DECAY_FLOOR if self.training.decay else 1
        return self.training.learning_rate * np.interp(progress, [_DECAY_START, 1], [1, floor])

    def adam_steps(self, epochs: range) -> np.ndarray:
        """Return the size and the ε of each of Adam's steps, as (epochs, batches, 2)."""
        steps = np.array(epochs)[:, None] * self.batches + np.arange(self.batches)
        return np.stack(step_factors(self._learning_rates(steps), steps, self.betas), axis=-1)


@dataclass(frozen=True)
class TrainingProblem(Posterior):
    """A posterior that is approximated by Adam, under the grid's `training`."""

    betas: ClassVar[Betas]

    @property
    def schedule(self) -> Schedule:
        return Schedule(len(self.y), self.spec.training, self.betas)

    @cached_property
    def is_weight(self) -> np.ndarray:
        """False for the biases that the prior leaves out, which stay at zero."""
        return self.prior_sds > 0

    def prior_precisions(self) -> np.ndarray:
        """Return each weight's precision, or 0 for a bias that does not exist."""
        variances = self.network.prior_variances()
        return np.divide(1, variances, out=np.zeros_like(variances), where=self.is_weight)


def adam_state(parameters: np.ndarray) -> Arrays:
    """Return a trainer's state before its first step."""
    parameters = parameters.astype(np.float32, copy=False)
    moments = np.zeros_like(parameters), np.zeros_like(parameters)
    return dict(zip(ADAM_STATE, (parameters, *moments), strict=True))
