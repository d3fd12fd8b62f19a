"""The one definition of training that both engines run.

Networks train side by side but independently. Network j's loss on a batch is

    Σ_rows [ misfit(y, f_j(x)) + Σ_i penalty_ji (θ_ji − anchor_ji)² ].

The misfit is (y − f)², and penalty_ji = σ² / (N prior_var_i), so that an epoch's losses sum to N
times the objective of Pearce et al. (2020). Their code has the batch size in place of N.

A classifier's misfit is the cross-entropy, and its penalty has ½ in place of σ².

A deep ensemble (Lakshminarayanan et al. 2017) has no penalty. Its misfit is the Gaussian negative
log-likelihood, less its constant, and softplus of a second output is the variance.

Dropout (Gal and Ghahramani 2016) is a regularized network whose hidden units are each dropped at
its rate, for each row anew, and otherwise divided by 1 − rate.

Parameters are one float32 array of shape (networks, weights), laid out as `shapes` has them.
"""

from dataclasses import dataclass

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.engines.schedule import Schedule, adam_state
from bnnbench.methods.interface import Arrays
from bnnbench.models.networks import layer_shapes
from bnnbench.models.priors import prior_variances

ADAM_BETAS = (0.9, 0.999)
CLASSIFIER_SIGMA = 0.5**0.5
VARIANCE_FLOOR = 1e-6  # added to a deep ensemble's variances
# Each use of the seed has a stream of its own.
ANCHORS, STARTS, ROW_OFFSETS, HELD_OUT_ROWS, PREDICTION_MASKS = range(1, 6)


def predicts_variance(spec: RunSpec) -> bool:
    return spec.method == "deep-ensemble"


def member_count(spec: RunSpec) -> int:
    return 1 if spec.method == "dropout" else spec.members or 1


@dataclass(frozen=True)
class Problem:
    """One whole model for each candidate setting, all trained at once from the same start."""

    x: np.ndarray
    y: np.ndarray
    spec: RunSpec
    penalty_sigmas: np.ndarray  # the σ in each candidate's penalty
    dropout_rates: np.ndarray  # likewise
    only: int | None = None  # narrows the problem to this one of its networks

    @property
    def networks(self) -> np.ndarray:
        """Each candidate's members in turn."""
        every = np.arange(len(self.dropout_rates) * member_count(self.spec))
        return every if self.only is None else every[[self.only]]

    @property
    def _candidates(self) -> np.ndarray:
        return self.networks // member_count(self.spec)

    @property
    def _members(self) -> np.ndarray:
        return self.networks % member_count(self.spec)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return layer_shapes(self.spec, self.x.shape[1])

    @property
    def schedule(self) -> Schedule:
        return Schedule(len(self.y), self.spec.training, ADAM_BETAS)

    @property
    def rates(self) -> np.ndarray:
        """Each network's dropout rate."""
        return self.dropout_rates[self._candidates]

    def _fan_in_variances(self) -> np.ndarray:
        return np.concatenate([np.full(n * m, 1 / n) for n, m in self.shapes])

    def _variances(self) -> np.ndarray:
        if predicts_variance(self.spec):
            return self._fan_in_variances()
        return prior_variances(self.spec, self.x.shape[1])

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
        return random.integers(len(self.y), size=member_count(self.spec))[self._members]

    def is_weight(self) -> np.ndarray:
        """False for the biases that the prior leaves out, which stay at zero."""
        return self._variances() > 0

    def anchors(self) -> np.ndarray:
        return self._draws(ANCHORS, self._variances() * (self.spec.method == "anchored"))

    def penalties(self) -> np.ndarray:
        variances = self._variances()
        precisions = np.zeros_like(variances)
        if self.spec.method not in ("unconstrained", "deep-ensemble"):
            np.divide(1, variances, out=precisions, where=variances > 0)
        rows = self.schedule.batch_size if self.spec.anchoring == "code" else len(self.y)
        return np.outer(self.penalty_sigmas[self._candidates] ** 2, precisions / rows)

    def initial_state(self) -> Arrays:
        if self.spec.method == "dropout":
            return adam_state(self._draws(STARTS, self._fan_in_variances() * self.is_weight()))
        stream = ANCHORS if self.spec.anchoring == "code" else STARTS
        return adam_state(self._draws(stream, self._variances()))
