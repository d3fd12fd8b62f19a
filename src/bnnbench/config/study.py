"""A study as the reporting jobs see it: its models, and the stored run of each seed."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from bnnbench.core.specs import RunSpec


@dataclass(frozen=True)
class Model:
    name: str
    dataset: str
    spec: RunSpec  # of seed 0
    coordinates: dict[str, Any]
    runs: dict[int, str]  # seed -> the run's stem
    planned_seeds: int
    dataset_stem: str
    probing: str | None = None  # for a classifier, the digest of the inputs that it is probed with

    def probe(self, stem: str) -> str:
        return f"{stem}-{self.probing}"

    def scored(self, stem: str) -> str:
        """The stem of a run's scores. A classifier may be just the first members of its run."""
        return f"{self.probe(stem)}-of{self.spec.members}" if self.probing else stem


@dataclass(frozen=True)
class Study:
    name: str
    models: list[Model]
    score_digest: str

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(model.dataset for model in self.models))

    @property
    def scored(self) -> list[str]:
        return list(dict.fromkeys(m.scored(s) for m in self.models for s in m.runs.values()))

    def models_on(self, dataset: str) -> list[Model]:
        return [model for model in self.models if model.dataset == dataset]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def read(cls, manifest: Path) -> Self:
        study = json.loads(manifest.read_bytes())
        for model in study["models"]:
            model["spec"] = RunSpec.from_dict(model["spec"])
            model["runs"] = {int(seed): stem for seed, stem in model["runs"].items()}
        return cls(**study | {"models": [Model(**model) for model in study["models"]]})
