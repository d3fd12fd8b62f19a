"""Gathering what a study's runs have stored: their scores, their times and their choices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnnbench.core.splits import WHOLE_RUN, Scores
from bnnbench.planning.study import Study
from bnnbench.report.results.model import Models
from bnnbench.store.scores import TIMING


def _coordinate(values: list[Any]) -> np.ndarray:
    """A setting that a model's method does not read is NaN, or an empty string."""
    if any(isinstance(value, str) for value in values):
        return np.array(["" if value is None else str(value) for value in values])
    return np.array(values, dtype=float if None in values else None)


def aggregated(study: Study, scores: Mapping[str, Scores]) -> xr.Dataset:
    """Return the scores, given by stem, as arrays. A seed or split that a model lacks is NaN."""
    seeds = sorted({seed for model in study.models for seed in model.runs})
    parts = dict.fromkeys(part for run in scores.values() for part in run)
    splits = [part for part in parts if part not in (WHOLE_RUN, TIMING)]
    places = {split: (index,) for index, split in enumerate(splits)} | {WHOLE_RUN: ()}
    shape = (len(study.models), len(seeds), len(splits))
    arrays: dict[str, np.ndarray] = {}
    for row, model in enumerate(study.models):
        for seed, stem in model.runs.items():
            for split, place in places.items():
                at = (row, seeds.index(seed), *place)
                for metric, value in scores[model.scored(stem)].get(split, {}).items():
                    if metric not in arrays:
                        arrays[metric] = np.full(shape[: len(at)], np.nan)
                    arrays[metric][at] = value
    coordinates = {"model": [model.name for model in study.models], "seed": seeds, "split": splits}
    for name in study.models[0].coordinates:
        values = _coordinate([model.coordinates[name] for model in study.models])
        # A param may have the name of a metric, as `sigma` may.
        coordinates[f"param_{name}" if name in arrays else name] = ("model", values)
    variables = {name: (("model", "seed", "split")[: a.ndim], a) for name, a in arrays.items()}
    return xr.Dataset(variables, coordinates, {"study": study.name})


def times(study: Study, scores: Mapping[str, Scores]) -> pd.DataFrame:
    """Return each run's training time. It is no metric, since those repeat with their runs."""
    return pd.DataFrame(
        {"dataset": model.dataset, "model": model.name, "seed": seed}
        | scores[model.scored(stem)][TIMING]
        for model in study.models
        for seed, stem in model.runs.items()
    )


def selections(models: Models) -> pd.DataFrame:
    """Return each candidate's held-out score and weight, for each run of `select` and `stack`."""
    rows = [
        (model.dataset, model.approach, seed, candidate, *model.choices[:, index, column])
        for model in models
        for column, seed in enumerate(model.runs)
        for index, candidate in enumerate(model.candidates)
    ]
    return pd.DataFrame(rows, columns=["dataset", "method", "seed", "candidate", "score", "weight"])
