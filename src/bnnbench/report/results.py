"""What a study's tables and figures are made from: its scores as labelled arrays, and its runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bnnbench.core.splits import WHOLE_RUN, Scores
from bnnbench.datasets.kinds import Content, build
from bnnbench.planning.plan import Plan
from bnnbench.planning.study import Model, Study
from bnnbench.store.datasets import read_dataset
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.runs import Run, read_run

if TYPE_CHECKING:
    from bnnbench.report.contents import Paper

SPLIT_TITLES = {"train": "Train", "in_domain": "In domain", "out_of_domain": "Out of domain"}


def _coordinate(values: list[Any]) -> np.ndarray:
    """A setting that a model's method does not read is NaN, or an empty string."""
    if any(isinstance(value, str) for value in values):
        return np.array(["" if value is None else str(value) for value in values])
    return np.array(values, dtype=float if None in values else None)


def aggregated(study: Study, scores: dict[str, Scores]) -> xr.Dataset:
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
        # A param may have the name of a metric, as `sigma` may.
        f"param_{name}" if name in arrays else name: (
            "model",
            _coordinate([model.coordinates[name] for model in study.models]),
        )
        for name in study.models[0].coordinates
    }
    return xr.Dataset(
        {name: (("model", "seed", "split")[: a.ndim], a) for name, a in arrays.items()},
        {"model": [model.name for model in study.models], "seed": seeds, "split": splits}
        | settings,
        {"study": study.name},
    )


def selections(study: Study, folder: ResultsFolder) -> pd.DataFrame:
    """For each run of `select` and `stack`, each candidate's held-out score and its weight."""
    rows = []
    for model in (model for model in study.models if model.candidates):
        for seed, stem in model.runs.items():
            state = read_run(folder.run(stem), ["posterior"]).posterior
            run = (model.name, model.dataset, model.approach, seed)
            rows += [
                (*run, *c)
                for c in zip(model.candidates, state["scores"], state["weights"], strict=True)
            ]
    columns = ["model", "dataset", "method", "seed", "candidate", "score", "weight"]
    return pd.DataFrame(rows, columns=columns)


@dataclass(frozen=True)
class StudyResults:
    study: Study
    metrics: xr.Dataset
    plan: Plan
    papers: "Sequence[Paper]" = ()

    @property
    def folder(self) -> ResultsFolder:
        return self.plan.folder

    @cached_property
    def choices(self) -> pd.DataFrame:
        return selections(self.study, self.folder)

    def label(self, dataset: str) -> str:
        """For a caption."""
        return self.study.labels.get(dataset, dataset)

    def content(self, model: Model) -> Content:
        """Its dataset, which is read again from its source if only the runs were copied here."""
        stored = self.folder.dataset(model.dataset_stem)
        if stored.exists():
            return read_dataset(stored)
        return build(model.spec.dataset, self.plan.data_dir, min(model.runs))

    @cached_property
    def _positions(self) -> dict[str, dict[str, int]]:
        """Indexing by position is a hundred times faster than `sel`, which large grids feel."""
        return {
            axis: {label: index for index, label in enumerate(self.metrics[axis].values)}
            for axis in ("model", "split")
        }

    def values(self, model: Model, metric: str, split: str = WHOLE_RUN) -> np.ndarray:
        """A value for each seed, or none if the model has no such metric."""
        if metric not in self.metrics or (split and split not in self._positions["split"]):
            return np.empty(0)
        values = self.metrics.variables[metric].data[self._positions["model"][model.name]]
        values = values[:, self._positions["split"][split]] if split else values
        return values[~np.isnan(values)]

    def mean(self, model: Model, metric: str, split: str = WHOLE_RUN) -> float:
        values = self.values(model, metric, split)
        return float(values.mean()) if len(values) else math.nan

    def splits(self, model: Model) -> list[str]:
        """The splits that tables show."""
        return [split for split in SPLIT_TITLES if len(self.values(model, "rmse", split))]

    def runs(self, model: Model, *parts: str) -> Iterator[Run]:
        """Each seed's run, with only these parts loaded."""
        return (read_run(self.folder.run(stem), parts) for stem in model.runs.values())

    def first_run(self, model: Model, *parts: str) -> Run:
        return next(self.runs(model, *parts))
