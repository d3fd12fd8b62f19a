"""What a study's tables and figures are made from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from bnnbench.config.study import Model, Study
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.runs import Run, read_run
from bnnbench.store.scores import WHOLE_RUN

SPLIT_TITLES = {"train": "Train", "in_domain": "In domain", "out_of_domain": "Out of domain"}


@dataclass(frozen=True)
class StudyResults:
    study: Study
    metrics: xr.Dataset
    folder: ResultsFolder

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
