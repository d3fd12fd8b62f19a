"""One run from start to end: fit the method, then predict every split."""

from dataclasses import replace

import numpy as np

from bnnbench.config.specs import RunSpec, Sigma
from bnnbench.data.splits import Splits
from bnnbench.errors import DivergedError
from bnnbench.methods.interface import Context, MethodModule, TrainingData
from bnnbench.methods.prediction import predict
from bnnbench.store.runs import Run


def _with_plain_sigma(spec: RunSpec, y: np.ndarray) -> RunSpec:
    """Methods get σ in the units of the targets that they see."""
    if spec.sigma.value is None or not spec.sigma.standardized:
        return spec
    return replace(spec, sigma=Sigma(spec.sigma.value * float(y.std())))


def fit_and_predict(method: MethodModule, splits: Splits, spec: RunSpec, context: Context) -> Run:
    data = TrainingData(splits["train"], splits.get("validation"))
    # Overflow is reported below, once and in plain words.
    with np.errstate(all="ignore"):
        posterior, curves = method.fit(data, _with_plain_sigma(spec, data.train.y), context)
        predictions = {
            name: {"y": y} | predict(posterior, x, spec.evaluation.draws, y)
            for name, (x, y) in splits.items()
        }
    for name, columns in predictions.items():
        if not all(np.isfinite(column).all() for column in columns.values()):
            raise DivergedError(
                f"the predictions for the {name} rows are not finite. Lower training.learning_rate."
            )
        if splits[name].x.shape[1] == 1:
            columns["x"] = splits[name].x[:, 0]  # enough to draw the fit
    return Run(spec, posterior.arrays(), posterior.summary(), curves, predictions)
