"""What every trainer shares: its interface, batches, learning rates and Adam's step sizes."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import Training

ADAM_EPSILON = 1e-8
ADAM_STATE = ("parameters", "first_moment", "second_moment")
DECAY_START = 0.7  # the share of the run at the full learning rate
DECAY_FLOOR = 0.02
DECAY_RATE_STEPS = 20  # `decay_rate` applies once in this many steps


class Trainer(Protocol):
    def run(self, epochs: range) -> np.ndarray:
        """Train for these epochs and return the loss of each.

        Random numbers depend on the seed and the epoch alone, so the result does not depend on
        how a run is cut into ranges.
        """

    def state(self) -> Arrays:
        """All that is needed to continue."""


@dataclass(frozen=True)
class Schedule:
    rows: int
    training: Training
    betas: tuple[float, float]

    @property
    def batch_size(self) -> int:
        return min(self.training.batch_size, self.rows)

    @property
    def batches(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    def _steps(self, epochs: range) -> np.ndarray:
        return np.arange(epochs.start * self.batches, epochs.stop * self.batches)

    def learning_rates(self, epochs: range) -> np.ndarray:
        """The learning rate of each step."""
        if rate := self.training.decay_rate:
            return self.training.learning_rate * rate ** (self._steps(epochs) // DECAY_RATE_STEPS)
        progress = self._steps(epochs) / max(self.training.epochs * self.batches - 1, 1)
        floor = DECAY_FLOOR if self.training.decay else 1
        return self.training.learning_rate * np.interp(progress, [DECAY_START, 1], [1, floor])

    def adam_steps(self, epochs: range) -> np.ndarray:
        """(size, ε) for each step, with the bias corrections folded in: θ −= size m / (√v + ε)."""
        count = self._steps(epochs) + 1
        first, second = (1 - beta**count for beta in self.betas)
        size = self.learning_rates(epochs) * np.sqrt(second) / first
        return np.column_stack([size, ADAM_EPSILON * np.sqrt(second)])


def adam_state(parameters: np.ndarray) -> Arrays:
    """A trainer's state before its first step."""
    parameters = parameters.astype(np.float32, copy=False)
    return {
        "parameters": parameters,
        "first_moment": np.zeros_like(parameters),
        "second_moment": np.zeros_like(parameters),
    }
