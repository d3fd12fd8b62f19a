"""One run from start to end: fit the method, then predict every split in the target's units."""

import math
from dataclasses import replace

import numpy as np

from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import RunSpec, Sigma
from bnnbench.core.splits import Split, Splits, TargetScale
from bnnbench.methods.interface import Arrays, Context, MethodModule, Posterior, TrainingData
from bnnbench.methods.prediction import predict
from bnnbench.store.runs import Run

_MOST_COMPONENTS = 10
_OWN_UNITS = TargetScale()


def as_modelled(spec: RunSpec, target_sd: float, scale: TargetScale) -> RunSpec:
    """Methods get a fixed σ in the units of the targets that they see."""
    if spec.sigma.value is None:
        return spec
    unit = target_sd if spec.sigma.standardized else 1
    return replace(spec, sigma=Sigma(spec.sigma.value * (unit / scale.sd)))


def in_target_units(values: Arrays, scale: TargetScale) -> Arrays:
    """Undo the scaling of predictions, curves or a summary. The loss stays as it was minimised."""

    def convert(name: str, value: np.ndarray) -> np.ndarray:
        if name in ("mean", "components"):
            return scale.mean + scale.sd * value
        if name.endswith(("epistemic_sd", "noise_sd", "sigma", "sigma_sd", "rmse")):
            return scale.sd * value
        if name.endswith(("log_density", "log_likelihood")):
            return value - math.log(scale.sd)
        return value

    return {name: convert(name, value) for name, value in values.items()}


def _for_drawing(posterior: Posterior, x: np.ndarray) -> Arrays:
    """With one input, this is enough to draw the fit and an ensemble's members."""
    starts = range(0, len(x), 512)
    means = [posterior.mixture(x[i : i + 512], _MOST_COMPONENTS, i).mean for i in starts]
    return {"x": x[:, 0], "components": np.hstack([mean[:_MOST_COMPONENTS] for mean in means]).T}


def fit_and_predict(
    method: MethodModule,
    splits: Splits,
    spec: RunSpec,
    context: Context,
    scale: TargetScale = _OWN_UNITS,
) -> Run:
    scaled = {name: Split(x, (y - scale.mean) / scale.sd) for name, (x, y) in splits.items()}
    data = TrainingData(scaled["train"], scaled.get("validation"))
    target_sd = float(splits["train"].y.std())
    predictions = {}
    # Overflow is reported below, once and in plain words.
    with np.errstate(all="ignore"):
        posterior, curves = method.fit(data, as_modelled(spec, target_sd, scale), context)
        for name, (x, y) in scaled.items():
            columns = predict(posterior, x, spec.evaluation.draws, y)
            columns |= _for_drawing(posterior, x) if x.shape[1] == 1 else {}
            if not all(np.isfinite(column).all() for column in columns.values()):
                raise DivergedError(
                    f"the predictions for the {name} rows are not finite. "
                    "Lower training.learning_rate."
                )
            predictions[name] = {"y": splits[name].y} | in_target_units(columns, scale)
    summary = in_target_units({k: np.array(v) for k, v in posterior.summary().items()}, scale)
    scalars = {name: float(value) for name, value in summary.items()}
    return Run(spec, posterior.arrays(), scalars, in_target_units(curves, scale), predictions)
