"""One run from start to end: fit the method, then predict every split in the target's units."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.core.errors import DivergedError, UserCodeError
from bnnbench.core.specs import RunSpec, Sigma
from bnnbench.core.splits import Prepared, Split, TargetScale
from bnnbench.distributions.storage import from_stored, join
from bnnbench.methods.context import FitContext
from bnnbench.methods.runner import Runner
from bnnbench.targets import Target, target_of


class Outcome(NamedTuple):
    posterior: Arrays  # the method's state
    summary: dict[str, float]
    curves: Arrays
    predictions: dict[str, Arrays]  # by split


def as_modelled(spec: RunSpec, target_sd: float, scale: TargetScale) -> RunSpec:
    """Methods get a fixed σ in the units of the targets that they see."""
    if spec.candidates:
        candidates = tuple(as_modelled(each, target_sd, scale) for each in spec.candidates)
        return replace(spec, candidates=candidates)
    if spec.sigma.value is None:
        return spec
    unit = target_sd if spec.sigma.standardized else 1
    return replace(spec, sigma=Sigma(spec.sigma.value * (unit / scale.sd)))


def fit(runner: Runner, data: Prepared, spec: RunSpec, context: Context) -> None:
    """Fit to the training rows. A candidate is not shown the rows that it will be judged on."""
    x, y = data.splits["train"]
    given = None if spec.held_out else data.splits.get("validation")
    validation = given and Split(given.x, data.scale.apply(given.y))
    modelled = as_modelled(spec, float(y.std()), data.scale)
    full = FitContext(**vars(context), spec=modelled, inputs=x.shape[1], validation=validation)
    runner.fit(x, data.scale.apply(y), full)


def conformal_scores(target: Target, unseen: Arrays, kind: str) -> np.ndarray:
    """Return the sorted scores of stored predictions for rows that the method never saw."""
    return np.sort(target.conformal_scores(from_stored(unseen), unseen["y"], kind))


def calibrated(target: Target, splits: dict[str, Arrays], kind: str | None) -> dict[str, Arrays]:
    """Give every split conformal intervals from the split `calibration`, which is then dropped."""
    if not kind:
        return splits
    scores, found = conformal_scores(target, splits["calibration"], kind), dict[str, Arrays]()
    for name in (name for name in splits if name != "calibration"):
        own = splits[name]
        conformal = target.conformalised(from_stored(own), scores, kind)
        found[name] = {n: own[n] for n in ("y", "table_row", "x", "components") if n in own}
        found[name] |= join([conformal.stored(own["y"])])
    return found


def _predict(
    runner: Runner, name: str, data: Prepared, target: Target, is_built_in: bool
) -> Arrays:
    (x, y), chunks = data.splits[name], []
    for rows, predictive in runner.predict(x):
        predictive = target.decode(predictive)
        drawn = predictive.for_drawing(x[rows, 0]) if x.shape[1] == 1 else {}
        chunks.append(predictive.stored(y[rows], len(y)) | drawn)
    with runner.blamed(runner.method.predict):
        points = join(chunks)
        unbounded = ("total_sd", "predictive.df")  # infinite for some distributions
        if not all(np.isfinite(v).all() for n, v in points.items() if n not in unbounded):
            problem = f"the predictions for the {name} rows are not finite."
            if is_built_in:
                raise DivergedError(f"{problem} Lower training.learning_rate.")
            raise UserCodeError(problem)
    return {"y": y, "table_row": data.rows[name]} | points


def fit_and_predict(runner: Runner, data: Prepared, spec: RunSpec, context: Context) -> Outcome:
    """Predictions of images and text are left to the probes, unless it is a candidate."""
    splits = ["validation"] if spec.held_out else [] if spec.is_probed else list(data.splits)
    target = target_of(spec.dataset).with_scaling(*data.scale)
    # Overflow is reported once, and in plain words.
    with np.errstate(all="ignore"):
        fit(runner, data, spec, context)
        predictions = {name: _predict(runner, name, data, target, not spec.use) for name in splits}
    summary = target.decode_scores({k: np.array(v) for k, v in runner.summary().items()})
    return Outcome(
        {} if spec.held_out else runner.state(),  # what is chosen is trained again
        {name: float(value) for name, value in summary.items()},
        target.decode_scores(runner.curves()),
        calibrated(target, predictions, spec.conformal),
    )
