"""Training one method on prepared rows, and predicting each split."""

import platform
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.core.errors import DivergedError, UserCodeError
from bnnbench.core.specs import RunSpec, Sigma
from bnnbench.core.splits import Split
from bnnbench.core.version import __version__
from bnnbench.datasets.kinds import encoder_of
from bnnbench.datasets.prepared import Prepared
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.storage import join
from bnnbench.fitting.doubts import Doubts
from bnnbench.fitting.joint import dyadic_logs
from bnnbench.fitting.run import Run
from bnnbench.methods.context import FitContext
from bnnbench.methods.runner import Runner, in_chunks
from bnnbench.targets import Target

_RECORDED_PACKAGES = ("numpy", "numba", "scipy", "torch", "pyro", "sklearn", "netCDF4")
_UNBOUNDED = ("total_sd", "predictive.df", "predictive.support")  # infinite for some distributions


def as_modelled(spec: RunSpec, target: Target, y: np.ndarray) -> RunSpec:
    """Convert a fixed σ to the units that the method sees. `y` are the training targets."""
    if spec.sigma.value is None:
        return spec
    unit = float(target.encode(y).std() * target.scaling[1]) if spec.sigma.standardized else 1
    return replace(spec, sigma=Sigma(spec.sigma.value * (unit / target.scaling[1])))


def train(runner: Runner, spec: RunSpec, data: Prepared, context: Context) -> None:
    """Fit a method to the training rows. A trial is not shown the rows that will judge it."""
    x, y = data.splits["train"]
    given = None if spec.held_out else data.splits.get("validation")
    full = FitContext(
        **vars(context),
        spec=as_modelled(spec, data.target, y),
        inputs=x.shape[1],
        validation=given and Split(given.x, data.target.encode(given.y)),
        columns=data.columns,
        ties=data.ties,
        seen=data.target.as_seen,
    )
    runner.fit(x, data.target.encode(y), full)


def _predictions(runner: Runner, spec: RunSpec, data: Prepared, split: str, sd: float) -> Arrays:
    """Predict a split. A final run is never scored, so it only checks a few training rows."""
    (x, y), chunks = data.splits[split], []
    is_scored = split != "train" or not spec.final
    doubts = Doubts(encoder_of(spec.dataset, data.encoding) if data.columns else None)
    alike = split != "train" and bool(doubts.marks(x).any())

    def predict(x: np.ndarray, first_row: int) -> Predictive:
        return doubts.decoded(runner, data.target, x, first_row, sd, alike)

    for rows, chunk in in_chunks(predict, x):
        if not is_scored:
            chunks.append(chunk.moments())
            break
        with runner.blamed(runner.method.predict):
            chunk = data.target.constrained(chunk)
            drawn = chunk.for_drawing(np.nan_to_num(x[rows, 0])) if x.shape[1] == 1 else {}
            chunks.append(chunk.stored(y[rows], len(y)) | drawn)
        if spec.joint and split != "train" and not spec.held_out and runner.has_draws:
            draws = runner.draws(doubts.filled(x[rows])[0], spec.evaluation.draws, spec.seed)
            decoded = (data.target.constrained(data.target.decode(draw)) for draw in draws)
            chunks[-1] |= dyadic_logs(decoded, y[rows], [spec.seed, rows.start])
    with runner.blamed(runner.method.predict):
        stored = join(chunks)
        if not all(np.isfinite(v).all() for name, v in stored.items() if name not in _UNBOUNDED):
            problem = f"the predictions for the {split} rows are not finite."
            if spec.use:
                raise UserCodeError(problem)
            raise DivergedError(f"{problem} Lower training.learning_rate.")
    return {"y": y, "table_row": data.rows[split]} | (stored if is_scored else {})


def provenance(context: Context, seconds: float, core_seconds: float) -> dict[str, Any]:
    """Return the versions of the packages that are loaded, the device, and these times."""
    used = [name for name in _RECORDED_PACKAGES if name in sys.modules]
    versions = {name: str(sys.modules[name].__version__) for name in used}
    on_gpu = context.device == "cuda" and "torch" in used
    return {
        "versions": {"bnnbench": __version__, "python": platform.python_version(), **versions},
        "device": context.device,
        "hardware": sys.modules["torch"].cuda.get_device_name() if on_gpu else platform.machine(),
        "threads": context.threads,
        "seconds": seconds,
        "core_seconds": core_seconds,
    }


def train_and_predict(runner: Runner, spec: RunSpec, data: Prepared, context: Context) -> Run:
    """Train, then predict the splits. Those of images and text are left to the probes."""
    splits = ["validation"] if spec.held_out else [] if spec.is_probed else list(data.splits)
    started, used_before = time.monotonic(), time.process_time()
    target = data.target
    data = data._replace(target=target.transformed(spec.transform, data.splits["train"].y))
    with np.errstate(all="ignore"):  # overflow is reported once, and in plain words
        train(runner, spec, data, context)
        if spec.is_probed and spec.runs_users_code:  # so that what `predict` reads is recorded
            runner.predict_chunk(data.splits["train"].x[:2], 0)
        predictions = {
            name: _predictions(runner, spec, data, name, target.scaling[1]) for name in splits
        }
    summary = data.target.decode_scores({k: np.array(v) for k, v in runner.summary().items()})
    return Run(
        spec,
        target,
        {} if spec.held_out else runner.state(),  # a candidate that is chosen is trained again
        {name: float(value) for name, value in summary.items()},
        data.target.decode_scores(runner.curves()),
        predictions,
        provenance(context, time.monotonic() - started, time.process_time() - used_before),
        data.encoding,
        data.notes,
        (data.target,) if spec.transform else (),
    )
