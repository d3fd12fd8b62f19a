"""A study as the reporting jobs see it: its models, and the stored run of each seed."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from bnnbench.core.specs import RunSpec

TIMES = ("seconds", "core_seconds")  # of a run's training


@dataclass(frozen=True)
class StudyModel:
    name: str  # in metrics.nc and metrics.csv
    title: str  # among the models of several datasets: its name, unless the user gave labels
    approach: str  # its name without its dataset, and always with its method
    coordinates: dict[str, Any]
    # Its method, and what tells it from that method's other models on a dataset. So models of
    # different datasets are one entrant even if each has a σ or a schedule of its own.
    entrant: str
    words: dict[str, str]  # the same for a reader, by setting
    dataset_settings: list[str]  # the coordinates that belong to its dataset
    budget: dict[str, dict[str, list[Any]]]  # by method: the params that decide how long it runs
    dataset: str
    spec: RunSpec  # of seed 0
    reads: list[str]  # the grid's settings that its method reads
    runs: dict[int, str]  # seed -> the run's stem
    planned_seeds: int
    dataset_stem: str  # of its first seed
    candidates: list[str] = field(default_factory=list)  # their names, for `select` and `stack`
    probing: str | None = None  # for a classifier, the digest of the inputs that it is probed with
    members: int | None = None  # a classifier may be just the first members of its run
    # The version whose shipped scores stand in for it. `runs` then has digests of settings.
    shipped: str | None = None

    @property
    def label(self) -> str:
        """The model's name in tables and figures that do not mix datasets in one column."""
        return self.label_without()

    def label_without(self, *settings: str) -> str:
        return ", ".join(word for name, word in self.words.items() if name not in settings)

    @property
    def has_predictions(self) -> bool:
        """Shipped scores and experiments come without any."""
        return not self.shipped and not self.spec.fits

    def probe(self, stem: str) -> str:
        return f"{stem}-{self.probing}"

    def scored(self, stem: str) -> str:
        """Return the stem of a run's scores."""
        return f"{self.probe(stem)}-of{self.members or 0}" if self.probing else stem


AnyModel = TypeVar("AnyModel", bound=StudyModel)


def by_sigma(models: list[AnyModel]) -> list[AnyModel]:
    """Keep the models' order, but let those that differ only in σ go from small to large."""
    families = defaultdict(list)
    for model in sorted(models, key=lambda model: model.spec.sigma.value or math.inf):
        families[model.label_without("sigma_spec")].append(model)
    return [families[model.label_without("sigma_spec")].pop(0) for model in models]


@dataclass(frozen=True)
class Study:
    name: str
    models: list[StudyModel]
    labels: dict[str, str] = field(default_factory=dict)  # of the datasets that have one
    finals: list[str] = field(default_factory=list)  # runs on all rows, which are in no table
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # the config's, by name

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(model.dataset for model in self.models))

    @property
    def trained(self) -> list[StudyModel]:
        """The models that have run files."""
        return [model for model in self.models if not model.shipped]

    @property
    def scored(self) -> list[str]:
        return list(dict.fromkeys(m.scored(s) for m in self.trained for s in m.runs.values()))

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"models": [vars(m) | {"spec": m.spec.to_dict()} for m in self.models]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        for model in stored["models"]:
            model["spec"] = RunSpec.from_dict(model["spec"])
            model["runs"] = {int(seed): stem for seed, stem in model["runs"].items()}
        stored["models"] = [StudyModel(**model) for model in stored["models"]]
        return cls(**stored)
