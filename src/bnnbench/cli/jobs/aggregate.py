"""The `aggregate` rules: the scores of a study's runs to one labelled array for each metric."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bnnbench.config.study import Study
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.metrics import write_metrics
from bnnbench.store.scores import WHOLE_RUN, Scores, read_scores
from bnnbench.store.stamps import stamping


def _coordinate(values: list[Any]) -> np.ndarray:
    """A setting that a model's method does not read is NaN, or an empty string."""
    if any(isinstance(value, str) for value in values):
        return np.array([value or "" for value in values])
    return np.array(values, dtype=float if None in values else None)


def aggregate(study: Study, scores: dict[str, Scores]) -> xr.Dataset:
    """`scores` is by stem. A seed or split that a model lacks is NaN."""
    seeds = sorted({seed for model in study.models for seed in model.runs})
    splits = list(dict.fromkeys(s for run in scores.values() for s in run if s != WHOLE_RUN))
    columns = {seed: column for column, seed in enumerate(seeds)}
    shape = (len(study.models), len(seeds), len(splits))
    arrays: dict[str, np.ndarray] = {}
    for row, model in enumerate(study.models):
        for seed, stem in model.runs.items():
            for split, values in scores[model.scored(stem)].items():
                at = (row, columns[seed], *([splits.index(split)] if split in splits else []))
                for metric, value in values.items():
                    if metric not in arrays:
                        arrays[metric] = np.full(shape[: len(at)], np.nan)
                    arrays[metric][at] = value
    settings = {
        name: ("model", _coordinate([model.coordinates[name] for model in study.models]))
        for name in study.models[0].coordinates
    }
    return xr.Dataset(
        {name: (("model", "seed", "split")[: a.ndim], a) for name, a in arrays.items()},
        {"model": [model.name for model in study.models], "seed": seeds, "split": splits}
        | settings,
        {"study": study.name},
    )


def main(manifest: str, results: Path, stamp: Path) -> None:
    folder = ResultsFolder(results)
    study = Study.read(folder.manifest(manifest))
    scores = {stem: read_scores(folder.scores(stem, study.score_digest)) for stem in study.scored}
    with stamping(stamp) as written:
        written += write_metrics(folder.study(study.name), aggregate(study, scores))
