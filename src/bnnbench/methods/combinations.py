"""`select` and `stack`: one method made of candidates, weighted by rows that none trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnnbench.core.arrays import Arrays, log_sum_exp
from bnnbench.core.errors import UserError
from bnnbench.distributions.base import BLOCK_ROWS, Predictive
from bnnbench.distributions.composite import blend
from bnnbench.distributions.storage import from_stored, join
from bnnbench.methods.context import FitContext
from bnnbench.methods.registry import runner_for
from bnnbench.methods.runner import Runner

_MOST_ITERATIONS = 20_000
_TOLERANCE = 1e-7  # nats a row, by which the weights may fall short of the best


def stacking_weights(log_densities: np.ndarray, pseudo_rows: float = 0) -> np.ndarray:
    """The w that maximises Σ_rows log Σ_k w_k p_k, for log p as (candidates, rows).

    The problem is concave, so EM finds its maximum, and the largest slope bounds the gap to it.
    Each candidate is given `pseudo_rows` that it alone explains, which keeps its weight above 0.
    """
    densities = np.exp(log_densities - log_densities.max(axis=0))
    count, rows = densities.shape
    weights = np.full(count, 1 / count)
    for _ in range(_MOST_ITERATIONS):
        slopes = densities @ (1 / (weights @ densities))
        slopes = (slopes + (pseudo_rows and pseudo_rows / weights)) / (rows + count * pseudo_rows)
        if slopes.max() - 1 < _TOLERANCE:
            break
        weights *= slopes
    if not pseudo_rows:
        # A candidate that accounts for a twentieth of one row is not worth training again.
        weights[weights < min(1e-3, 0.05 / rows, weights.max())] = 0
    return weights / weights.sum()


def _blend_rows(parts: Sequence[Arrays], weights: np.ndarray, rows: slice) -> Arrays:
    """What a part keeps once for all its rows is given whole."""
    chunks = [{n: v[rows] if len(v) > 1 else v for n, v in part.items()} for part in parts]
    each, y = [from_stored(chunk) for chunk in chunks], chunks[0]["y"]
    points = blend(each, weights).stored(None, len(y))
    points["cdf"] = weights @ np.array([part.cdf(y) for part in each])
    densities = np.array([part.log_density(y) for part in each])
    return points | {"log_density": log_sum_exp(densities + np.log(weights)[:, None])}


def blend_points(parts: Sequence[Arrays], weights: np.ndarray) -> Arrays:
    """`blend` for one stored split. The log density and the `cdf` of the targets stay exact."""
    first = parts[0]
    if len(parts) == 1:
        return first
    kept = {name: first[name] for name in ("y", "table_row", "x") if name in first}
    if "log_probabilities" in first:
        return kept | blend([from_stored(p) for p in parts], weights).stored(first["y"])
    starts = range(0, len(first["y"]), BLOCK_ROWS)
    points = join(_blend_rows(parts, weights, slice(s, s + BLOCK_ROWS)) for s in starts)
    return kept | points


def combined_state(scores: np.ndarray, weights: np.ndarray, states: dict[int, Arrays]) -> Arrays:
    """Every candidate's score and weight, and under its number the state of each chosen one."""
    parts = {f"{i}.{name}": values for i, state in states.items() for name, values in state.items()}
    return {"scores": scores, "weights": weights} | parts


@dataclass
class Select:
    """The best candidate by a metric of the held-out rows."""

    by: str
    validation_fraction: float
    metric: list[str] | None = None  # what identifies `by`, if it is the user's

    def most_chosen(self, candidates: int) -> int:
        return 1

    def weights(self, merits: np.ndarray, points: Sequence[Arrays]) -> np.ndarray:
        """From each candidate's score, signed so that higher is better, and its held-out rows."""
        return np.eye(1, len(merits), int(merits.argmax()))[0]

    def fit(self, x: np.ndarray, y: np.ndarray) -> None:
        raise UserError("Its candidates are jobs of their own, so only the pipeline can fit it.")

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._parts = state, list[Runner]()
        for index in np.flatnonzero(state["weights"]):
            spec, prefix = (context.spec.candidates or ())[index], f"{index}."
            own = {n.removeprefix(prefix): v for n, v in state.items() if n.startswith(prefix)}
            self._parts.append(runner_for(spec))
            self._parts[-1].restore(own, replace(context, spec=spec))

    def state(self) -> Arrays:
        return self._state

    def predict(self, x: np.ndarray, first_row: int = 0) -> Predictive:
        weights = self._state["weights"]
        parts = [part.predict_chunk(x, first_row) for part in self._parts]
        return blend(parts, weights[weights > 0])


@dataclass
class Stack(Select):
    """The mixture of the candidates that makes the held-out rows likeliest (Yao et al. 2018)."""

    pseudo_rows: float = 0

    def most_chosen(self, candidates: int) -> int:
        return candidates

    def weights(self, merits: np.ndarray, points: Sequence[Arrays]) -> np.ndarray:
        return stacking_weights(
            np.array([each["log_density"] for each in points]), self.pseudo_rows
        )
