"""The one definition of training that both engines run.

Networks train side by side but independently. Network j's loss on a batch is

    Σ_rows [ misfit(y, f_j(x)) + Σ_i penalty_ji (θ_ji − anchor_ji)² ],

with the likelihood's misfit, and penalty_ji = T σ² / (N prior_var_i). For a Gaussian at the
temperature T = 1, an epoch's losses then sum to N times the objective of Pearce et al. (2020).

Under dropout, hidden units are each dropped at the network's rate, for each row anew, and otherwise
divided by 1 − rate.

Parameters are one float32 array of shape (networks, weights).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec
from bnnbench.engines.schedule import Schedule, adam_state
from bnnbench.models.likelihoods import Likelihood
from bnnbench.models.networks import Network

ADAM_BETAS = (0.9, 0.999)
# Each use of the seed has a stream of its own. The context's hold-outs have stream 4.
ANCHORS, STARTS, ROW_OFFSETS, PREDICTION_MASKS = 1, 2, 3, 5


@dataclass(frozen=True)
class Recipe:
    """What sets one kind of ensemble apart from another."""

    likelihood: Likelihood
    members: int = 1
    # What the penalty pulls each member toward: its own draw from the prior, zero, or nothing.
    pull: Literal["anchor", "zero"] | None = None
    start: Literal["prior", "anchor", "fan-in"] = "prior"
    per_batch: bool = False  # the penalty has the batch size in place of N
    dropout_rates: tuple[float, ...] = (0.0,)  # to choose among
    temperature: float = 1.0


@dataclass(frozen=True)
class Problem:
    """One whole model for each candidate setting, all trained at once from the same start."""

    x: np.ndarray
    y: np.ndarray
    spec: RunSpec
    recipe: Recipe
    penalty_sigmas: np.ndarray  # the σ in each candidate's penalty
    dropout_rates: np.ndarray  # likewise
    only: int | None = None  # narrows the problem to this one of its networks

    @property
    def networks(self) -> np.ndarray:
        """Each candidate's members in turn."""
        every = np.arange(len(self.dropout_rates) * self.recipe.members)
        return every if self.only is None else every[[self.only]]

    @property
    def _candidates(self) -> np.ndarray:
        return self.networks // self.recipe.members

    @property
    def _members(self) -> np.ndarray:
        return self.networks % self.recipe.members

    @cached_property
    def network(self) -> Network:
        return Network.of(self.spec, self.x.shape[1], self.recipe.likelihood.outputs)

    @property
    def schedule(self) -> Schedule:
        return Schedule(len(self.y), self.spec.training, ADAM_BETAS)

    @property
    def rates(self) -> np.ndarray:
        """Each network's dropout rate."""
        return self.dropout_rates[self._candidates]

    def _draws(self, stream: int, variances: np.ndarray) -> np.ndarray:
        """A member's draw depends on its number alone, so a small ensemble starts a larger one."""
        draws, sd = np.empty((len(self.networks), len(variances)), np.float32), np.sqrt(variances)
        for row, member in zip(draws, self._members, strict=True):
            row[:] = np.random.default_rng([self.spec.seed, stream, member]).normal(0, sd)
        return draws

    def row_offsets(self) -> np.ndarray:
        """Where a batch names row i, a network takes row (i + its offset) mod N.

        One shuffle then gives each member batches of its own. With the same batches, their gradient
        noise would be a shared error that their spread cannot show.
        """
        random = np.random.default_rng([self.spec.seed, ROW_OFFSETS])
        return random.integers(len(self.y), size=self.recipe.members)[self._members]

    def is_weight(self) -> np.ndarray:
        """False for the biases that the prior leaves out, which stay at zero."""
        return self.network.prior_variances() > 0

    def anchors(self) -> np.ndarray:
        return self._draws(ANCHORS, self.network.prior_variances() * (self.recipe.pull == "anchor"))

    def penalties(self) -> np.ndarray:
        variances = self.network.prior_variances()
        precisions = np.zeros_like(variances)
        if self.recipe.pull:
            np.divide(1, variances, out=precisions, where=variances > 0)
        rows = self.schedule.batch_size if self.recipe.per_batch else len(self.y)
        variances = self.recipe.temperature * self.penalty_sigmas[self._candidates] ** 2
        return np.outer(variances, precisions / rows)

    def initial_state(self) -> Arrays:
        if self.recipe.start == "fan-in":
            variances = self.network.fan_in_variances() * self.is_weight()
            return adam_state(self._draws(STARTS, variances))
        stream = ANCHORS if self.recipe.start == "anchor" else STARTS
        return adam_state(self._draws(stream, self.network.prior_variances()))
