"""A study's results: its models with their scores, and the ranks of its methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bnnbench.core.splits import WHOLE_RUN
from bnnbench.planning.plan import Plan
from bnnbench.planning.study import TIMES, Study, StudyModel, by_sigma
from bnnbench.report.results.model import TEST, Difference, Estimate, ModelResults
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.metrics import read_metrics, read_statistics
from bnnbench.targets import target_of


class Conventions:
    """How a published source would have the results of a study that concerns it shown."""

    def uses_nll(self, study: Study) -> bool:
        """Return whether every log-likelihood is shown with its sign changed."""
        return False

    def on_budget(self, model: StudyModel) -> str:
        """Return a clause for the end of the budget in any caption that covers this model."""
        return ""


@dataclass(frozen=True)
class StudyResults:
    study: Study
    metrics: xr.Dataset
    plan: Plan
    statistics: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by the file's name
    conventions: Sequence[Conventions] = ()

    @classmethod
    def read(cls, plan: Plan, name: str, conventions: Sequence[Conventions] = ()) -> Self:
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

    def _by_key(self, table: str, keys: list[str], kind: Any) -> dict[tuple[str, ...], Any]:
        if (rows := self.statistics.get(table)) is None:
            return {}
        found = zip(*(rows[name].tolist() for name in (*keys, *kind._fields)), strict=True)
        return {row[: len(keys)]: kind(*row[len(keys) :]) for row in found}

    @cached_property
    def models(self) -> list[ModelResults]:
        study, scores, sources = self.study, self._scores(), self.conventions
        estimates = self._by_key("means", ["model", "metric", "split"], Estimate)
        pairs = self._by_key("differences", ["model", "against", "metric", "split"], Difference)
        # A study shows either log-likelihoods or NLLs, and never both.
        ranks_by_nll = any(target_of(m.spec.dataset).ranked_by == "nll" for m in study.models)
        shows_nll = ranks_by_nll or any(source.uses_nll(study) for source in sources)
        return [
            ModelResults(
                **vars(model),
                study=study,
                plan=self.plan,
                scores=scores[model.name],
                estimates=estimates,
                differences=pairs,
                shows_nll=shows_nll,
                budget_remark="".join(source.on_budget(model) for source in sources),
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
