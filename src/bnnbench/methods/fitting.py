"""One run from start to end: fit the method, then predict every split in the target's units."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnnbench.core.conformal import calibrated
from bnnbench.core.context import Context
from bnnbench.core.errors import DivergedError, UserCodeError
from bnnbench.core.points import in_target_units, join, to_points
from bnnbench.core.predictive import Mixture, Predictive, Probabilities
from bnnbench.core.specs import RunSpec, Sigma
from bnnbench.core.splits import Arrays, Prepared, Split, TargetScale
from bnnbench.methods.context import FitContext
from bnnbench.methods.runner import Runner

_DRAWN_COMPONENTS = 10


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


def _for_drawing(predictive: Predictive, x: np.ndarray) -> Arrays:
    """With one input, this is enough to draw the fit and an ensemble's members."""
    means = predictive.means if isinstance(predictive, Mixture) else predictive.mean[None]
    return {"x": x[:, 0], "components": means[:: -(-len(means) // _DRAWN_COMPONENTS)].T}


def _predict(runner: Runner, name: str, data: Prepared, is_built_in: bool) -> Arrays:
    (x, y), chunks = data.splits[name], []
    for rows, predictive in runner.predict(x):
        is_drawn = x.shape[1] == 1
        if isinstance(predictive, Probabilities):  # its members would be most of a run's file
            predictive, is_drawn = Probabilities(predictive.logs, logs=True), False
        points = to_points(predictive, data.scale.apply(y[rows]), len(y))
        chunks.append(points | (_for_drawing(predictive, x[rows]) if is_drawn else {}))
    with runner.blamed(runner.method.predict):
        points = join(chunks)
        unbounded = ("total_sd", "predictive.df")  # infinite for some distributions
        if not all(np.isfinite(v).all() for n, v in points.items() if n not in unbounded):
            problem = f"the predictions for the {name} rows are not finite."
            if is_built_in:
                raise DivergedError(f"{problem} Lower training.learning_rate.")
            raise UserCodeError(problem)
    return {"y": y, "table_row": data.rows[name]} | in_target_units(points, data.scale)


def fit_and_predict(runner: Runner, data: Prepared, spec: RunSpec, context: Context) -> Outcome:
    """Predictions of images and text are left to the probes, unless it is a candidate."""
    splits = ["validation"] if spec.held_out else [] if spec.is_probed else list(data.splits)
    # Overflow is reported once, and in plain words.
    with np.errstate(all="ignore"):
        fit(runner, data, spec, context)
        predictions = {name: _predict(runner, name, data, not spec.use) for name in splits}
    summary = in_target_units({k: np.array(v) for k, v in runner.summary().items()}, data.scale)
    return Outcome(
        {} if spec.held_out else runner.state(),  # what is chosen is trained again
        {name: float(value) for name, value in summary.items()},
        in_target_units(runner.curves(), data.scale),
        calibrated(predictions, spec.conformal),
    )
