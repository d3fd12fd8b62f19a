"""Using results from Python: a trained model, and a study's metrics."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bnnbench.core import usercode
from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.conformal import SCORES, with_scores
from bnnbench.core.errors import UserError
from bnnbench.core.fingerprints import user_digest
from bnnbench.core.points import from_points, in_target_units, join, moments, to_points, total_sd
from bnnbench.core.predictive import Predictive
from bnnbench.core.specs import LabelledDataset, RunSpec, Use
from bnnbench.core.splits import Arrays, TargetScale
from bnnbench.core.wording import count
from bnnbench.datasets.labelled.encoding import network_inputs, to_tokens
from bnnbench.datasets.tables.encoding import Encoding
from bnnbench.methods.context import FitContext
from bnnbench.methods.fitting import as_modelled
from bnnbench.methods.registry import runner_for
from bnnbench.methods.runner import Runner
from bnnbench.store.metrics import read_metrics
from bnnbench.store.runs import Run, read_run

logger = logging.getLogger(__name__)


def _restored(run: Run, spec: RunSpec, inputs: int, use: Any) -> Runner:
    """A run file names the user's code, but only what the user names is ever imported."""
    given = use if isinstance(use, list | tuple) else [use] if use else []
    named = [str(g) if isinstance(g, str | Path) else f"{g.__module__}:{g.__name__}" for g in given]

    def as_named(needed: Use) -> Use:
        file, name = usercode.parse(needed.reference)
        matches = [
            f"{source}:{name}".removesuffix(":")
            for source, wanted in map(usercode.parse, named)
            if wanted == name or (not wanted and hasattr(usercode.load(source), name))
        ]
        if not matches:
            return replace(needed, reference="", failure=needed.reference)
        for reference in matches:
            usercode.load(reference)
            if user_digest(reference) == needed.code:
                return replace(needed, reference=reference)
        # Several files may define the name, so the one that the run names comes first.
        reference = max(matches, key=lambda m: Path(usercode.parse(m)[0]).name == Path(file).name)
        logger.warning("%s is not the code that this run was trained with.", reference)
        return replace(needed, reference=reference)

    spec = spec.with_uses(as_named)
    chosen = [spec]
    if spec.candidates:
        chosen = [spec.candidates[i] for i in np.flatnonzero(run.posterior["weights"])]
    for missing in (u.failure for each in chosen for u in each.uses()):
        if missing:
            raise UserError(
                f"This run needs your {missing}, and opening a run imports nothing by itself. Name "
                f"it: `bnnbench predict … --use {missing}`, or bnnbench.load(…, use={missing!r})."
            )
    runner = runner_for(spec)
    runner.restore(run.posterior, FitContext(spec=spec, inputs=inputs))
    return runner


class TrainedModel:
    """One run's posterior, with the scaling and encoding that its training rows gave."""

    def __init__(self, run: Run, use: Any = None) -> None:
        self.settings, self.target = run.spec, run.target
        self.encoding = Encoding.from_dict(run.encoding) if run.encoding else None
        self._scale = TargetScale()
        if self.encoding:
            self._scale = TargetScale(self.encoding.target_mean, self.encoding.target_scale)
        spec = as_modelled(run.spec, float(run.predictions["train"]["y"].std()), self._scale)
        inputs = self.encoding.width if self.encoding else run.spec.dataset.dimensions  # type: ignore[union-attr]
        self._runner = _restored(run, spec, inputs, use)
        self._scores = run.predictions["train"].get(SCORES)

    def _inputs(self, rows: pd.DataFrame | ArrayLike) -> np.ndarray:
        x = self.encoding.transform(rows) if self.encoding else self._numbers(rows)
        if not len(x):
            raise UserError("The input has no rows. Give at least one.")
        return x

    def _numbers(self, rows: pd.DataFrame | ArrayLike) -> np.ndarray:
        columns = self.settings.dataset.dimensions  # type: ignore[union-attr]
        wanted = f"This model needs rows of {count(columns, 'finite number')}"
        try:
            x = np.asarray(rows, dtype=float)
        except (TypeError, ValueError) as error:
            raise UserError(f"{wanted}: {error}.") from None
        x = x[:, None] if x.ndim == columns == 1 else x
        if x.ndim != 2 or x.shape[1] != columns:
            raise UserError(f"{wanted}, and the input has the shape {x.shape}.")
        if not np.isfinite(x).all():
            raise UserError(f"{wanted}, and row {np.argwhere(~np.isfinite(x))[0, 0]} is not.")
        return x

    def _points(self, chunks: Iterable[Arrays]) -> Arrays:
        points, kind = in_target_units(join(chunks), self._scale), self.settings.conformal
        return (
            with_scores(points, self._scores[0], kind)
            if kind and self._scores is not None
            else points
        )

    def predict(
        self, x: pd.DataFrame | ArrayLike, levels: Sequence[float] = (0.5, 0.9, 0.95)
    ) -> xr.Dataset:
        """Predict the target, in its own units, for a DataFrame's columns by name or an array's.

        The result has `mean`, `epistemic_sd`, `noise_sd` and `total_sd` by `row`, and the central
        intervals `lower` and `upper` by `row` and `level`, of a Gaussian with that mean and SD.
        The SD's two parts are NaN for a method that does not tell them apart. A run with
        `conformal` gives its conformal intervals.
        """
        if not all(0 < level < 1 for level in levels):
            raise UserError(f"levels = {levels}: Each must lie between 0 and 1, such as 0.9.")
        inputs = self._inputs(x)
        chunks = (moments(chunk) for _, chunk in self._runner.predict(inputs))
        found = self._points(chunks)
        unknown = np.full(len(inputs), np.nan)
        columns = {name: found.get(name, unknown) for name in ("mean", "epistemic_sd", "noise_sd")}
        columns["total_sd"] = total_sd(found)
        rows = x.index.to_flat_index() if isinstance(x, pd.DataFrame) else range(len(inputs))
        result = xr.Dataset(
            {name: ("row", values) for name, values in columns.items()},
            {"row": np.asarray(rows), "level": list(levels)},
            {"target": self.target},
        )
        z = xr.DataArray([NormalDist().inv_cdf(0.5 + level / 2) for level in levels], dims="level")
        reach = result["total_sd"] * z
        if self.settings.conformal:
            upper = from_points(found).quantile(0.5 + np.array(levels) / 2)
            reach = reach.copy(data=(upper - found["mean"]).T)
        return result.assign(lower=result["mean"] - reach, upper=result["mean"] + reach)

    def distribution(self, x: pd.DataFrame | ArrayLike) -> Predictive:
        """The full distribution of the same rows, with `cdf`, `quantile` and `sample`."""
        chunks = (to_points(chunk, None, 0) for _, chunk in self._runner.predict(self._inputs(x)))
        return from_points(self._points(chunks))


class TrainedClassifier:
    """One run's members, with the classes and the vocabulary that they were trained on."""

    def __init__(self, run: Run, use: Any = None) -> None:
        encoding = cast(dict[str, Any], run.encoding)
        self.settings, self.classes = run.spec, encoding["classes"]
        benchmark = BENCHMARKS[cast(LabelledDataset, run.spec.dataset).benchmark]
        self._vocabulary, self._shape = encoding.get("vocabulary"), benchmark.shape
        self._runner = _restored(run, run.spec, benchmark.inputs, use)

    def _tokens(self, texts: Any, vocabulary: list[str]) -> np.ndarray:
        rows = np.asarray(texts, dtype=object)
        if rows.ndim != 1 or not len(rows) or not all(isinstance(text, str) for text in rows):
            raise UserError("This model needs a list of texts.")
        return to_tokens(rows, vocabulary, self._shape[0])

    def _pixels(self, images: Any) -> np.ndarray:
        pixels, (channels, height, width) = np.asarray(images), self._shape
        if pixels.shape[1:] == (height, width, channels):
            pixels = pixels.transpose(0, 3, 1, 2)
        elif pixels.shape[1:] == (height, width):
            pixels = pixels[:, None]
        # Floats are refused, since pixels in [0, 1] would pass for a black image.
        if pixels.shape[1:] != self._shape or pixels.dtype != np.uint8 or not len(pixels):
            raise UserError(
                f"This model needs uint8 images of the shape {self._shape} in each row, "
                f"and the input is {pixels.dtype} of the shape {np.shape(images)}."
            )
        return network_inputs(pixels)

    def predict(self, x: ArrayLike | Sequence[str]) -> xr.Dataset:
        """Classify texts, or uint8 images with their channels first, last or left out.

        The result has `probability` by `row` and `class`, and `label`, `confidence`, `entropy` and
        `mutual_information` by `row`.
        """
        inputs = self._tokens(x, self._vocabulary) if self._vocabulary else self._pixels(x)
        beliefs: Any = from_points(
            join(moments(chunk) for _, chunk in self._runner.predict(inputs))
        )
        by_row = {
            "label": np.array(self.classes)[beliefs.mean.argmax(axis=1)],
            "confidence": beliefs.confidence,
            "entropy": beliefs.entropy,
            "mutual_information": beliefs.mutual_information,
        }
        result = xr.Dataset(
            {name: ("row", values) for name, values in by_row.items()},
            {"row": np.arange(len(inputs)), "class": self.classes},
        )
        return result.assign(probability=(("row", "class"), beliefs.mean))


def load(run_file: str | Path, use: Any = None) -> TrainedModel | TrainedClassifier:
    """Open a file under `results/runs`.

    A run of your own method or network needs that code. `use` names it: as "mine.py" or
    "mine.py:Ridge", as the class or function itself, or as a list of these.
    """
    run = read_run(Path(run_file), ("posterior", "train"))
    if run.spec.held_out:
        raise UserError(
            f"{run_file} is a candidate's trial, which keeps no model. Open the run that chose "
            "among them."
        )
    return TrainedClassifier(run, use) if run.spec.classifies else TrainedModel(run, use)


def open_study(folder: str | Path) -> xr.Dataset:
    """The metrics in a study's folder, such as `results/misspecification`."""
    return read_metrics(Path(folder))
