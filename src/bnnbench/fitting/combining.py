"""`select` and `stack`: one model made of candidates, weighted by rows that none trained on.

`select` takes the best candidate by a metric. `stack` takes the mixture under which those rows are
likeliest (Yao et al. 2018).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bnnbench.core.arrays import TINY, Arrays, log_sum_exp
from bnnbench.core.errors import UndefinedError, UserError
from bnnbench.core.specs import OwnMetric, Params, RunSpec
from bnnbench.distributions.base import BLOCK_ROWS, JOINT
from bnnbench.distributions.composite import blend
from bnnbench.distributions.storage import from_stored, join, take_rows
from bnnbench.fitting.model import Model
from bnnbench.fitting.run import Run
from bnnbench.targets.scoring import metrics_for, score

_MOST_ITERATIONS = 20_000
_WARNING_SIGNS = {"r_hat": max, "rows_used": min, "sigma_at_bound": max}  # and the worst of each
_LEAST_OF_EVEN_SHARE, _ENOUGH_ROWS = 0.16, 150  # under a prior. Fewer rows drop fewer candidates
_MOST_HEDGED_ROWS, _LEVELS = 2000, (np.arange(20) + 0.5) / 20
_TOLERANCE = 1e-7  # nats a row, by which the weights may fall short of the best


def stacking_weights(log_densities: np.ndarray, pseudo_rows: float = 0) -> np.ndarray:
    """Return the w that maximises Σ_rows log Σ_k w_k p_k, given log p as (candidates, rows).

    The problem is concave, so EM finds its maximum, and the largest slope bounds the gap to it.
    `pseudo_rows` is a Dirichlet prior on the weights, worth this many rows a candidate.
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
    return weights


def crps_weights(quantiles: np.ndarray, y: np.ndarray, pseudo_rows: float = 0) -> np.ndarray:
    """Return the weights with the least CRPS, given (candidates, evenly spaced levels, rows).

    A mixture's CRPS is Σ w_k E|X_k − y| − ½ ΣΣ w_j w_k E|X_j − X_k|. Its logarithm stands in for a
    row's log score, so that `pseudo_rows` weighs as it does there.
    """
    from scipy.optimize import minimize
    from scipy.special import softmax

    errors = np.abs(quantiles - y).mean(axis=(1, 2))
    gaps = np.array([[np.abs(a[:, None] - b).mean() for b in quantiles] for a in quantiles])

    def loss(logits: np.ndarray) -> float:
        w = softmax(logits)
        crps = max(w @ errors - w @ gaps @ w / 2, TINY)
        return len(y) * np.log(crps) - pseudo_rows * np.log(w).sum()

    bounds = [(-10, 10)] * len(errors)
    # Rounded, since the search magnifies last digits, which differ once arrays have been stored.
    return softmax(minimize(loss, np.zeros(len(errors)), bounds=bounds).x.round(2))


def _stacked(params: Params, held: Sequence[Arrays]) -> np.ndarray:
    """Return a stack's weights, from its candidates' predictions of the held-out rows."""
    pseudo_rows, (count, rows) = params.get("pseudo_rows", 0), (len(held), len(held[0]["y"]))
    weights = stacking_weights(np.array([each["log_density"] for each in held]), pseudo_rows)
    if hedged := held[: params.get("hedge", 0)]:
        # The log score would give all to the sharpest spike, however badly its mass is placed.
        some = slice(None, None, math.ceil(rows / _MOST_HEDGED_ROWS))
        with suppress(UndefinedError):
            each = [from_stored(take_rows(own, some)).quantile(_LEVELS) for own in hedged]
            theirs = weights[: len(hedged)]
            theirs += theirs.sum() * crps_weights(np.array(each), held[0]["y"][some], pseudo_rows)
            theirs /= 2
    # A candidate that accounts for a twentieth of one row is not worth training again. Nor is one
    # that the prior keeps barely alive, since it would slow every prediction.
    least = _LEAST_OF_EVEN_SHARE / count * min(rows / _ENOUGH_ROWS, 1)
    least = least if pseudo_rows else min(1e-3, 0.05 / rows)
    weights[weights < least] = 0
    return weights / weights.sum()


def _weigh(
    spec: RunSpec, trials: Sequence[Run], own: Mapping[str, OwnMetric]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's score and weight. One that diverged has NaN and 0."""
    by = spec.params["by"]
    metric = metrics_for(trials[0].target, own)[by]
    held = {i: run.predictions["validation"] for i, run in enumerate(trials) if run.predictions}
    if not held:
        raise UserError("Every candidate diverged. Lower training.learning_rate.")
    scores, weights = np.full(len(trials), np.nan), np.zeros(len(trials))
    for index, stored in held.items():
        if not (found := score(from_stored(stored), stored["y"], {by: metric})):
            raise UserError(
                f"The candidate {trials[index].spec.method} has no {by}, as when it gives only "
                "samples. Leave it out, or `select` by a metric that it has, such as crps."
            )
        scores[index] = found[by]
    if spec.method == "stack":
        weights[list(held)] = _stacked(spec.params, list(held.values()))
    else:
        weights[np.nanargmax(scores if metric.better == "higher" else -scores)] = 1
    return scores, weights


def _blend_rows(parts: Sequence[Arrays], weights: np.ndarray, rows: slice) -> Arrays:
    """Blend some rows. The values at the targets come from each part's own exact ones."""
    each, y = [from_stored(take_rows(part, rows)) for part in parts], parts[0]["y"]
    stored = blend(each, weights).stored(None, len(y))
    with suppress(UndefinedError):
        stored["cdf"] = weights @ np.array([part.cdf(y[rows]) for part in each])
    densities = [part.log_density(y[rows]) for part in each]
    logs = {n: [p[n][rows] for p in parts] for n in JOINT if all(n in part for part in parts)}
    mixed = (logs | {"log_density": densities}).items()
    return stored | {name: log_sum_exp(each + np.log(weights)[:, None]) for name, each in mixed}


def blend_stored(parts: Sequence[Arrays], weights: np.ndarray) -> Arrays:
    """Mix several runs' stored predictions for one split."""
    first = parts[0]
    if len(parts) == 1 or "log_density" not in first:  # a final run's training rows have none
        return first
    starts = range(0, len(first["y"]), BLOCK_ROWS)
    blocks = (_blend_rows(parts, weights, slice(start, start + BLOCK_ROWS)) for start in starts)
    return join(blocks) | {name: first[name] for name in ("y", "table_row", "x") if name in first}


def _summary(parts: Sequence[Run], weights: np.ndarray) -> dict[str, float]:
    """Return the worst of the parts' warning signs, so that a table marks the stack for them."""
    if len(parts) == 1:
        return parts[0].summary
    found = {
        name: worst(values)
        for name, worst in _WARNING_SIGNS.items()
        if (values := [part.summary[name] for part in parts if name in part.summary])
    }
    # A mixture drifts no more than its parts do on average.
    if "r_hat" in found and all("drift" in p.summary for p in parts if "r_hat" in p.summary):
        found["drift"] = float(weights @ [part.summary.get("drift", 0) for part in parts])
    return found


def combine(
    spec: RunSpec,
    fit_candidates: Callable[[Sequence[RunSpec]], Sequence[Model]],
    metrics: Mapping[str, OwnMetric],
) -> Model:
    """Weigh the candidates by their trials, then fit the chosen ones to all the training rows."""
    trials = [model.run for model in fit_candidates(spec.trials)]
    scores, weights = _weigh(spec, trials, metrics)
    chosen = np.flatnonzero(weights).tolist()
    models = fit_candidates([(spec.candidates or ())[index] for index in chosen])
    parts, state = [model.run for model in models], {"scores": scores, "weights": weights}
    for index, part in zip(chosen, parts, strict=True):
        state |= {f"{index}.{name}": values for name, values in part.posterior.items()}
    predictions = {
        split: blend_stored([part.predictions[split] for part in parts], weights[chosen])
        for split in parts[0].predictions
    }
    times = {
        name: sum(run.provenance[name] for run in (*trials, *parts))
        for name in ("seconds", "core_seconds")
    }
    targets = tuple(part.part_targets[0] for part in parts)
    run = replace(
        parts[0],
        spec=spec,
        posterior=state,
        summary=_summary(parts, weights[chosen]),
        curves={},
        predictions=predictions,
        provenance=parts[0].provenance | times,
        transformed=targets if any(part.transformed for part in parts) else (),
    )
    is_fitted = all(model.runners for model in models)  # one from a store is restored on demand
    return Model(run, [model.runners[0] for model in models] if is_fitted else ())
