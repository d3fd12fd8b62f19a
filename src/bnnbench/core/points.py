"""Predictive distributions as the plain arrays that a run file holds for each split, and back.

The moments and the log density of each target are kept exactly. So are a distribution's
components, under `predictive.`, unless they are too many draws: those are merged into a few
components with the same mean and variance, and each target's exact `cdf` is kept beside them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from statistics import NormalDist

import numpy as np

from bnnbench.core.errors import UndefinedError
from bnnbench.core.predictive import (
    Conformal,
    Draws,
    Mixture,
    Normal,
    Predictive,
    Probabilities,
    Samples,
    StudentDraws,
)
from bnnbench.core.splits import Arrays, TargetScale

FORM = "predictive."
SCORES = f"{FORM}scores"  # of conformal intervals or sets
_MOST_NUMBERS = 2**16  # draws × rows of a split that is kept whole
_STUDENT_SLOWDOWN = 10  # of its distribution function, which scores call hundreds of times
# The shares of the sorted draws at which groups end. They are narrower in the tails, which decide
# an interval's coverage.
_EDGES = np.array([NormalDist().cdf(z) for z in np.linspace(-1.8, 1.8, 7)])


def _merged(draws: Draws) -> Arrays:
    count, rows = draws.shape
    starts = np.unique([0, *np.clip(np.round(_EDGES * count).astype(int), 1, count - 1)])
    sizes = np.diff([*starts, count])
    offsets = (draws.means - draws.mean.astype(draws.means.dtype)).T.astype(np.float32, order="C")
    order = offsets.argsort(axis=1) if len(draws.parts[0]) > 1 else np.arange(count)
    order = order + count * np.arange(rows)[:, None]
    offsets, variances = offsets.take(order), draws.variances.T.astype(np.float32, "C").take(order)
    averaging = np.repeat(np.diag(1 / sizes), sizes, axis=0).astype(np.float32)
    centres = offsets @ averaging
    spreads = (variances + (offsets - np.repeat(centres, sizes, axis=1)) ** 2) @ averaging
    return {"offsets": centres.T, "scales": np.sqrt(spreads.T), "weights": sizes[:, None] / count}


def _merged_students(draws: StudentDraws) -> Arrays:
    """All share one tail: that of the mean of 1 / df."""
    df = 1 / np.mean(1 / draws.draws_df, keepdims=True)
    shrink = (df - 2) / df  # from a variance to a squared scale
    form = _merged(Draws(draws.means, 0.0, draws.scales**2 / shrink))
    return form | {"scales": form["scales"] * np.sqrt(shrink, dtype=np.float32), "df": df}


def _form(predictive: Predictive, total_rows: int) -> Arrays:
    """Locations are kept as offsets from the mean, for which single precision is enough."""
    if isinstance(predictive, Samples):
        return {"samples": predictive.values - predictive.mean}
    assert isinstance(predictive, Mixture)
    count = len(predictive.means)
    is_large = count > len(_EDGES) + 1 and count * total_rows > _MOST_NUMBERS
    if is_large and isinstance(predictive, Draws):
        return _merged(predictive)
    is_large = count > len(_EDGES) + 1 and count * total_rows > _MOST_NUMBERS / _STUDENT_SLOWDOWN
    if is_large and isinstance(predictive, StudentDraws):
        return _merged_students(predictive)
    form = {"offsets": predictive.means - predictive.mean, "scales": predictive.scales}
    form["weights"] = predictive.weights
    return form if predictive.df is None else form | {"df": predictive.df}


def moments(predictive: Predictive) -> Arrays:
    """`mean`, and `epistemic_sd` with `noise_sd` or else `total_sd`; or `log_probabilities`."""
    if isinstance(predictive, Probabilities):
        return {"log_probabilities": predictive.members.transpose(1, 0, 2)}
    if predictive.epistemic_sd is None or predictive.noise_sd is None:
        return {"mean": predictive.mean, "total_sd": predictive.sd}
    parts = {"epistemic_sd": predictive.epistemic_sd, "noise_sd": predictive.noise_sd}
    return {"mean": predictive.mean} | parts


def to_points(predictive: Predictive, y: np.ndarray | None, total_rows: int) -> Arrays:
    """All that scores need, rows first, for a chunk of a split that has `total_rows`."""
    points = moments(predictive)
    with suppress(UndefinedError):
        points |= {} if y is None else {"log_density": predictive.log_density(y).astype(float)}
    if not isinstance(predictive, Probabilities):
        form = _form(predictive, total_rows)
        if (
            y is not None
            and isinstance(predictive, Draws | StudentDraws)
            and len(form["scales"]) < predictive.shape[0]
        ):
            points["cdf"] = predictive.cdf(y.astype(predictive.means.dtype))
        for name, values in form.items():
            points[FORM + name] = np.broadcast_to(values, (len(values), len(predictive))).T
    return points


def _is_shared(name: str, values: np.ndarray) -> bool:
    return name.startswith(FORM) and bool((values == values[0]).all())


def join(chunks: Iterable[Arrays]) -> Arrays:
    """One split from its chunks. Components that are the same in every row are kept once."""
    pieces = defaultdict(list)
    for chunk in chunks:
        for name, values in chunk.items():
            is_shared = _is_shared(name, values)  # then one row's memory will do meanwhile
            pieces[name].append(
                np.broadcast_to(values[0].copy(), values.shape) if is_shared else values
            )
    points = {}
    for name in list(pieces):
        every = pieces.pop(name)
        is_shared = all(_is_shared(name, v) and np.array_equal(v[0], every[0][0]) for v in every)
        points[name] = every[0][:1].copy() if is_shared else np.concatenate(every)
    return points


def total_sd(points: Arrays) -> np.ndarray:
    """The predictive SD, which is stored either whole or as its two parts."""
    if "total_sd" in points:
        return points["total_sd"]
    return np.hypot(points["epistemic_sd"], points["noise_sd"])


def has_form(points: Arrays) -> bool:
    """Runs of format 1 kept a Gaussian's moments and the log density, but no components."""
    return any(name.startswith(FORM) for name in points)


def from_points(points: Arrays) -> Predictive:
    """The distribution of a stored split."""
    if "log_probabilities" in points:
        beliefs = Probabilities(points["log_probabilities"].transpose(1, 0, 2), logs=True)
        beliefs.scores = points[SCORES][0] if SCORES in points else None
        return beliefs
    form = {n.removeprefix(FORM): v.T for n, v in points.items() if n.startswith(FORM)}
    mean, sd = points["mean"], total_sd(points)
    if "samples" in form:
        return Samples(mean + form["samples"])
    if "scores" in form:
        return Conformal(mean, form["scales"][0], form["scores"][:, 0])
    mixture: Mixture = (
        Mixture(mean + form["offsets"], form["scales"], form["weights"], form.get("df"))
        if form
        else Normal(mean, sd)
    )
    mixture.known = points
    parts = [points[name] for name in ("epistemic_sd", "noise_sd") if name in points]
    return mixture.with_moments(mean, sd, parts)


def in_target_units(values: Arrays, scale: TargetScale) -> Arrays:
    """Undo the scaling of points, curves or a summary. The loss stays as it was minimised."""

    def convert(name: str, value: np.ndarray) -> np.ndarray:
        if name in ("mean", "components"):
            return scale.mean + scale.sd * value
        spreads = ("epistemic_sd", "noise_sd", "total_sd", "sigma", "sigma_sd", "rmse")
        if name.endswith(spreads) or name in (
            f"{FORM}{n}" for n in ("offsets", "scales", "samples")
        ):
            return scale.sd * value
        if name.endswith(("log_density", "log_likelihood")):
            return value - math.log(scale.sd)
        return value

    return {name: convert(name, value) for name, value in values.items()}
