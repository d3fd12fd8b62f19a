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
from typing import Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.engines.schedule import TrainingProblem, adam_state

ADAM_BETAS = (0.9, 0.999)
# Each use of the seed has a stream of its own. The context's hold-outs have stream 4.
_ANCHORS, _STARTS, _ROW_OFFSETS, PREDICTION_MASKS = 1, 2, 3, 5


@dataclass(frozen=True)
class Recipe:
    """What sets one kind of ensemble apart from another."""

    members: int = 1
    # What the penalty pulls each member toward: its own draw from the prior, zero, or nothing.
    pull: Literal["anchor", "zero"] | None = None
    start: Literal["prior", "anchor", "fan-in"] = "prior"
    per_batch: bool = False  # the penalty has the batch size in place of N
    dropout_rates: tuple[float, ...] = (0.0,)  # to choose among


@dataclass(frozen=True, kw_only=True)
class EnsembleProblem(TrainingProblem):
    """One whole model for each candidate setting, all trained at once from the same start."""

    recipe: Recipe
    penalty_sigmas: np.ndarray  # the σ in each candidate's penalty
    dropout_rates: np.ndarray  # each candidate's rate
    only: int | None = None  # narrows the problem to this one of its networks

    betas = ADAM_BETAS

    @property
    def networks(self) -> np.ndarray:
        """The networks' numbers, which run through each candidate's members in turn."""
        every = np.arange(len(self.dropout_rates) * self.recipe.members)
        return every if self.only is None else every[[self.only]]

    @property
    def rates(self) -> np.ndarray:
        """Each network's dropout rate."""
        return self.dropout_rates[self.networks // self.recipe.members]

    def _draws(self, stream: int, sds: np.ndarray) -> np.ndarray:
        """A member's draw depends on its number alone, so a small ensemble starts a larger one."""
        draws = np.empty((len(self.networks), len(sds)), np.float32)
        for row, member in zip(draws, self.networks % self.recipe.members, strict=True):
            row[:] = np.random.default_rng([self.spec.seed, stream, member]).normal(0, sds)
        return draws

    def row_offsets(self) -> np.ndarray:
        """Return the offsets: where a batch names row i, a network takes row (i + offset) mod N.

        One shuffle then gives each member batches of its own. With the same batches, their gradient
        noise would be a shared error that their spread cannot show.
        """
        random, members = np.random.default_rng([self.spec.seed, _ROW_OFFSETS]), self.recipe.members
        return random.integers(len(self.y), size=members)[self.networks % members]

    def anchors(self) -> np.ndarray:
        return self._draws(_ANCHORS, self.prior_sds * (self.recipe.pull == "anchor"))

    def penalties(self) -> np.ndarray:
        rows = self.schedule.batch_size if self.recipe.per_batch else len(self.y)
        sigmas = self.penalty_sigmas[self.networks // self.recipe.members]
        precisions = self.prior_precisions() * bool(self.recipe.pull)
        return np.outer(self.temperature * sigmas**2, precisions / rows)

    def initial_state(self) -> Arrays:
        if self.recipe.start == "fan-in":
            sds = np.sqrt(self.network.fan_in_variances()) * self.is_weight
            return adam_state(self._draws(_STARTS, sds))
        stream = _ANCHORS if self.recipe.start == "anchor" else _STARTS
        return adam_state(self._draws(stream, self.prior_sds))
