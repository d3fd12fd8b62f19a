"""A study as the reporting jobs see it: its models, and the stored run of each seed."""

from dataclasses import dataclass, field
from typing import Any, Self

from bnnbench.core.specs import RunSpec


@dataclass(frozen=True)
class Model:
    name: str  # in metrics.nc and metrics.csv
    title: str  # in tables and figures: its name, unless the user gave labels
    approach: str  # its name without its dataset, and always with its method
    coordinates: dict[str, Any]
    dataset: str
    spec: RunSpec  # of seed 0
    reads: list[str]  # the grid's settings that its method reads
    runs: dict[int, str]  # seed -> the run's stem
    planned_seeds: int
    dataset_stem: str  # of its first seed
    candidates: list[str] = field(default_factory=list)  # their names, for `select` and `stack`
    probing: str | None = None  # for a classifier, the digest of the inputs that it is probed with
    members: int | None = None  # a classifier may be just the first members of its run

    def probe(self, stem: str) -> str:
        return f"{stem}-{self.probing}"

    def scored(self, stem: str) -> str:
        """The stem of a run's scores."""
        return f"{self.probe(stem)}-of{self.members or 0}" if self.probing else stem


@dataclass(frozen=True)
class Study:
    name: str
    models: list[Model]
    labels: dict[str, str] = field(default_factory=dict)  # of the datasets that have one

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(model.dataset for model in self.models))

    @property
    def scored(self) -> list[str]:
        return list(dict.fromkeys(m.scored(s) for m in self.models for s in m.runs.values()))

    def models_on(self, dataset: str) -> list[Model]:
        return [model for model in self.models if model.dataset == dataset]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"models": [vars(m) | {"spec": m.spec.to_dict()} for m in self.models]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        for model in stored["models"]:
            model["spec"] = RunSpec.from_dict(model["spec"])
            model["runs"] = {int(seed): stem for seed, stem in model["runs"].items()}
        return cls(stored["name"], [Model(**model) for model in stored["models"]], stored["labels"])
