"""A study's results: its models with their scores, and the ranks of its methods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bnnbench.core.splits import WHOLE_RUN
from bnnbench.planning.plan import Plan
from bnnbench.planning.study import TIMES, Study, StudyModel, by_sigma
from bnnbench.report.results.model import TEST, Estimate, ModelResults
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.metrics import read_metrics, read_statistics
from bnnbench.targets import target_of


class Conventions(NamedTuple):
    """How the published sources would have the results of a study that concerns them shown."""

    uses_nll: Callable[[Study], bool] = lambda study: False
    budget_remark: Callable[[StudyModel], str] = lambda model: ""  # a clause for its captions


NO_CONVENTIONS = Conventions()


@dataclass(frozen=True)
class StudyResults:
    study: Study
    metrics: xr.Dataset
    plan: Plan
    statistics: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by the file's name
    conventions: Conventions = NO_CONVENTIONS

    @classmethod
    def read(cls, plan: Plan, name: str, conventions: Conventions = NO_CONVENTIONS) -> Self:
        """Read a study that has been aggregated."""
        home = plan.folder.study(name)
        return cls(plan.studies[name], read_metrics(home), plan, read_statistics(home), conventions)

    @property
    def folder(self) -> ResultsFolder:
        return self.plan.folder

    def _scores(self) -> dict[str, dict[tuple[str, str], np.ndarray]]:
        """Return the scores that exist, by model. Each run's training time counts as one."""
        found: dict[str, dict] = {model.name: {} for model in self.study.models}
        for model, rows in self.statistics["times"].groupby("model") if self.statistics else ():
            found[model] = {(name, WHOLE_RUN): rows[name].to_numpy() for name in TIMES}
        names = self.metrics["model"].values
        for metric, array in self.metrics.data_vars.items():
            splits = array["split"].values if "split" in array.dims else [WHOLE_RUN]
            values = np.atleast_3d(array.values)
            for row, column in np.argwhere(~np.isnan(values).all(axis=1)):
                found[names[row]][metric, splits[column]] = values[row, :, column]
        return found

    def _estimates(self) -> dict[tuple[str, ...], Estimate]:
        """Return the means and the paired differences, under the keys that `ModelResults` has."""
        found: dict[tuple[str, ...], Estimate] = {}
        for rows in (self.statistics[n] for n in ("means", "differences") if n in self.statistics):
            keys = rows.filter(["model", "against", "metric", "split"]).to_numpy().tolist()
            values = rows.rename(columns={"difference": "mean"}).reindex(columns=Estimate._fields)
            found |= zip(map(tuple, keys), map(Estimate._make, values.to_numpy()), strict=True)
        return found

    @cached_property
    def models(self) -> list[ModelResults]:
        study, scores, estimates = self.study, self._scores(), self._estimates()
        # A study shows either log-likelihoods or NLLs, and never both.
        ranks_by_nll = any(target_of(m.spec.dataset).ranked_by == "nll" for m in study.models)
        shows_nll = ranks_by_nll or self.conventions.uses_nll(study)
        return [
            ModelResults(
                **vars(model),
                study=study,
                plan=self.plan,
                scores=scores[model.name],
                estimates=estimates,
                shows_nll=shows_nll,
                budget_remark=self.conventions.budget_remark(model),
            )
            for model in study.models
        ]

    @cached_property
    def by_dataset(self) -> dict[str, list[ModelResults]]:
        """Each dataset's models, in the order of its tables."""
        names = self.study.datasets
        return {name: by_sigma([m for m in self.models if m.dataset == name]) for name in names}

    @cached_property
    def entrants(self) -> dict[str, ModelResults]:
        """Each entrant's first model, in the order of the tables across datasets."""
        first: dict[str, ModelResults] = {}
        for model in self.models:
            first.setdefault(model.entrant, model)
        return {model.entrant: model for model in by_sigma(list(first.values()))}

    def ranks(self, metric: str) -> pd.DataFrame:
        """Return the mean ranks on the test rows, best first; none if there are too few to rank."""
        if (rows := self.statistics.get("ranks")) is None:
            return pd.DataFrame(columns=["mean_rank"])
        own = rows[(rows.metric == metric) & (rows.split == TEST)]
        return own.set_index("entrant").sort_values("mean_rank", kind="stable")
