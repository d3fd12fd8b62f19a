"""What a study's tables and figures are made from: its scores as labelled arrays, and its runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnnbench.core.splits import WHOLE_RUN, Scores
from bnnbench.datasets.kinds import Content, build
from bnnbench.metrics.metric import Metric
from bnnbench.metrics.significance import LEVEL
from bnnbench.planning.plan import Plan
from bnnbench.planning.study import TIMES, Study, StudyModel
from bnnbench.store.datasets import read_dataset
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.metrics import read_statistics
from bnnbench.store.runs import Run, read_run
from bnnbench.targets import target_of
from bnnbench.targets.scoring import metrics_for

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


class Estimate(NamedTuple):
    """A mean over seeds, with its standard error and 95% interval. What is unknown is NaN."""

    mean: float = math.nan
    standard_error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    effective_rows: float = math.nan
    design: str = ""


class Difference(NamedTuple):
    """One model's score less another's, on the seeds that both have."""

    difference: float = math.nan
    standard_error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    p_holm: float = math.nan

    @property
    def is_significant(self) -> bool:
        return self.p_holm <= LEVEL

    @property
    def is_within_noise(self) -> bool:
        """A difference that could not be tested is neither."""
        return self.p_holm > LEVEL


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

    def content(self, model: StudyModel) -> Content:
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

    def by_seed(self, model: StudyModel, metric: str, split: str = WHOLE_RUN) -> np.ndarray:
        """A value for each of the study's seeds, with NaN where the model has none."""
        values = self.metrics.variables[metric].data[self._positions["model"][model.name]]
        return values[:, self._positions["split"][split]] if split else values

    def values(self, model: StudyModel, metric: str, split: str = WHOLE_RUN) -> np.ndarray:
        """A value for each seed, or none if the model has no such metric. `TIMES` count too."""
        if metric in self.metrics and (not split or split in self._positions["split"]):
            values = self.by_seed(model, metric, split)
        elif metric in TIMES and not split:
            times = self.statistics["times"]
            values = times[metric][times.model == model.name].to_numpy()
        else:
            return np.empty(0)
        return values[~np.isnan(values)]

    def known_metrics(self, model: StudyModel) -> dict[str, Metric]:
        """Those that score its kind of target, built-in and the user's."""
        return metrics_for(target_of(model.spec.dataset), self.plan.metrics)

    @cached_property
    def statistics(self) -> dict[str, pd.DataFrame]:
        """`times`, and as far as the study has them `means`, `differences` and `ranks`."""
        return read_statistics(self.folder.study(self.study.name))

    def _by_key(self, table: str, keys: list[str], kind: Any) -> dict[tuple[str, ...], Any]:
        if (rows := self.statistics.get(table)) is None:
            return {}
        found = rows[[*keys, *kind._fields]].itertuples(index=False, name=None)
        return {row[: len(keys)]: kind(*row[len(keys) :]) for row in found}

    @cached_property
    def _estimates(self) -> dict[tuple[str, ...], Estimate]:
        return self._by_key("means", ["model", "metric", "split"], Estimate)

    @cached_property
    def _differences(self) -> dict[tuple[str, ...], Difference]:
        return self._by_key("differences", ["model", "against", "metric", "split"], Difference)

    def estimate(self, model: StudyModel, metric: str, split: str = "in_domain") -> Estimate:
        """With an error that allows for the rows that its seeds share."""
        found = self._estimates.get((model.name, metric, split))
        return found or Estimate(self.mean(model, metric, split))

    def difference(
        self, model: StudyModel, against: StudyModel, metric: str, split: str = "in_domain"
    ) -> Difference:
        """Of two models of one dataset."""
        return self._differences.get((model.name, against.name, metric, split), Difference())

    def ranks(self, metric: str, split: str = "in_domain") -> pd.DataFrame:
        """The rows of `ranks.csv` by entrant, best first; none if there are too few to rank."""
        if (rows := self.statistics.get("ranks")) is None:
            return pd.DataFrame(columns=["mean_rank"])
        own = rows[(rows.metric == metric) & (rows.split == split)]
        return own.set_index("entrant").sort_values("mean_rank", kind="stable")

    def mean(self, model: StudyModel, metric: str, split: str = WHOLE_RUN) -> float:
        values = self.values(model, metric, split)
        return float(values.mean()) if len(values) else math.nan

    def splits(self, model: StudyModel) -> list[str]:
        """The splits that tables show."""
        metric = "nll" if model.spec.classifies else "rmse"
        return [split for split in SPLIT_TITLES if len(self.values(model, metric, split))]

    def runs(self, model: StudyModel, *parts: str) -> Iterator[Run]:
        """Each seed's run, with only these parts loaded."""
        return (read_run(self.folder.run(stem), parts) for stem in model.runs.values())

    def first_run(self, model: StudyModel, *parts: str) -> Run:
        return next(self.runs(model, *parts))
