"""One model of a study with all that is known of it: its scores, statistics and stored runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import TableDataset
from bnnbench.core.splits import WHOLE_RUN
from bnnbench.datasets.kinds import Content, build
from bnnbench.datasets.labelled.catalogue import OTHER_INPUTS
from bnnbench.fitting.run import Run
from bnnbench.metrics.significance import LEVEL
from bnnbench.planning.plan import Plan
from bnnbench.planning.study import Study, StudyModel
from bnnbench.store.datasets import read_dataset
from bnnbench.store.runs import read_run
from bnnbench.store.scores import with_probe
from bnnbench.targets import Target, target_of

TEST = "in_domain"
SPLIT_TITLES = {"train": "Train", TEST: "In domain", "out_of_domain": "Out of domain"}


class Estimate(NamedTuple):
    """A mean score or paired difference, with its error and 95% interval. The unknown is NaN."""

    mean: float = math.nan
    standard_error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    effective_rows: float = math.nan
    design: str = ""
    p_holm: float = math.nan  # of a difference

    @property
    def is_significant(self) -> bool:
        return self.p_holm <= LEVEL

    @property
    def is_within_noise(self) -> bool:
        """A difference that could not be tested is neither significant nor within noise."""
        return self.p_holm > LEVEL


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelResults(StudyModel):
    study: Study
    plan: Plan
    scores: Mapping[tuple[str, str], np.ndarray]  # by metric and split: NaN for a seed it lacks
    estimates: Mapping[tuple[str, ...], Estimate]  # by one model or two, metric and split
    shows_nll: bool  # the study shows every log-likelihood with its sign changed
    budget_remark: str  # what a published source has to say of its budget

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def dataset_label(self) -> str:
        return self.study.labels.get(self.dataset, self.dataset)

    @property
    def target(self) -> Target:
        return target_of(self.spec.dataset)

    @property
    def has_opening(self) -> bool:
        """Whether a report speaks of it in plain words first, as it does for a user's table."""
        return isinstance(self.spec.dataset, TableDataset) and self.has_predictions

    @property
    def own_metrics(self) -> list[str]:
        """The names of the user's metrics that score its kind of target."""
        return [name for name, own in self.plan.metrics.items() if own.task == self.target.task]

    @property
    def probed_sets(self) -> list[str]:
        """The test rows and the other inputs of its benchmark, whether or not they were there."""
        return [TEST, *OTHER_INPUTS[self.spec.dataset.benchmark]]  # type: ignore[union-attr]

    def has(self, metric: str, split: str = TEST) -> bool:
        return (metric, split) in self.scores or (metric, WHOLE_RUN) in self.scores

    def values(self, metric: str, split: str = TEST) -> np.ndarray:
        """Return a value for each seed that has one. A metric of a whole run suits any split."""
        found = self.scores.get((metric, split), self.scores.get((metric, WHOLE_RUN), np.empty(0)))
        return found[~np.isnan(found)]

    def mean(self, metric: str, split: str = TEST) -> float:
        return float(self.values(metric, split).mean()) if self.has(metric, split) else math.nan

    def estimate(self, metric: str, split: str = TEST) -> Estimate:
        """Return the mean, with an error that allows for the rows that its seeds share."""
        return self.estimates.get((self.name, metric, split)) or Estimate(self.mean(metric, split))

    def read(self, seed: int, *parts: str) -> Run:
        """Read a seed's run with only these parts: `posterior`, `curves`, or splits."""
        stem, folder = self.runs[seed], self.plan.folder
        run = read_run(folder.run(stem), parts)
        if self.probing and set(parts) - {"posterior", "curves"}:
            return with_probe(run, folder.probe(self.probe(stem)), self.members)
        return run

    def first_run(self, *parts: str) -> Run:
        return self.read(next(iter(self.runs)), *parts)

    def predictions(self, split: str = TEST) -> Iterator[Arrays]:
        """Yield each seed's stored predictions for one split."""
        return (self.read(seed, split).predictions[split] for seed in self.runs)

    @cached_property
    def outlines(self) -> list[Run]:
        """Each seed's run without its large parts, which are the posterior and the predictions."""
        return [self.read(seed, "curves") for seed in self.runs if not self.shipped]

    @cached_property
    def choices(self) -> np.ndarray:
        """The candidates' held-out scores and their weights, as (2, candidates, seeds)."""
        states = (self.read(seed, "posterior").posterior for seed in self.runs)
        return np.stack([[state["scores"], state["weights"]] for state in states], axis=-1)

    def content(self) -> Content:
        """Return its dataset, which is read from its source if only the runs were copied here."""
        if (stored := self.plan.folder.dataset(self.dataset_stem)).exists():
            return read_dataset(stored)
        return build(self.spec.dataset, self.plan.data_dir, min(self.runs))


Models = Sequence[ModelResults]
