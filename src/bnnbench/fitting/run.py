"""All that is kept of a fit, as plain data. A run file holds exactly this."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec
from bnnbench.targets import Target


@dataclass(frozen=True)
class Run:
    """Summaries, curves and predictions are in the target's own units."""

    spec: RunSpec
    target: Target
    posterior: Arrays = field(default_factory=dict)  # the method's state; empty if it keeps none
    summary: dict[str, float] = field(default_factory=dict)
    curves: Arrays = field(default_factory=dict)
    # By split: `y`, `table_row`, and the arrays of `Predictive.stored`.
    predictions: dict[str, Arrays] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)  # versions, device and timing
    encoding: dict[str, Any] | None = None  # how raw columns, or words, became inputs
    notes: dict[str, Any] | None = None  # what was done to each column of a table
    # Where any part has a `transform`, the target through which each part's predictions come back.
    transformed: tuple[Target, ...] = ()

    @property
    def part_targets(self) -> tuple[Target, ...]:
        """The targets that decode the predictions of this run's `parts`, one for each."""
        return self.transformed or (self.target,) * len(self.parts)

    @cached_property
    def parts(self) -> list[tuple[RunSpec, float, Arrays]]:
        """The settings, weight and state of each method that predicts: one, but for a stack."""
        if not self.spec.candidates:
            return [(self.spec, 1.0, self.posterior)]
        weights, parts = self.posterior["weights"], []
        for index in np.flatnonzero(weights):
            prefix, state = f"{index}.", self.posterior.items()
            own = {name.removeprefix(prefix): v for name, v in state if name.startswith(prefix)}
            parts.append((self.spec.candidates[index], float(weights[index]), own))
        return parts
