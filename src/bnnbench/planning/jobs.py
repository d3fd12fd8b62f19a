"""The inputs, arguments and resources of the jobs that belong to one dataset or run.

Snakemake calls these with a job's wildcards.
"""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bnnbench.core.specs import LabelledDataset, UciDataset
from bnnbench.datasets.fetching import FOLDERS, files_of
from bnnbench.planning import resources
from bnnbench.planning.placement import Placement
from bnnbench.planning.plan import Plan, PlannedRun


class Jobs:
    data_folders = "|".join(map(re.escape, FOLDERS))

    def __init__(self, plan: Plan, placement: Placement) -> None:
        self._plan, self._placement, self._folder = plan, placement, plan.folder
        self.data_dir = plan.data_dir
        self._scored = {
            model.scored(stem): (model, stem)
            for study in plan.studies.values()
            for model in study.models
            for stem in model.runs.values()
        }

    def downloads(self, wildcards: Any) -> list[Path]:
        dataset = self._plan.datasets[wildcards.dataset]
        if isinstance(dataset, LabelledDataset) and not dataset.source_path:
            return files_of(dataset.benchmark, self.data_dir)
        return files_of(dataset.name, self.data_dir) if isinstance(dataset, UciDataset) else []

    def dataset_spec(self, wildcards: Any) -> str:
        return json.dumps(asdict(self._plan.datasets[wildcards.dataset]))

    def dataset_memory_mb(self, wildcards: Any, attempt: int) -> int:
        return resources.dataset_memory_mb(self._plan.datasets[wildcards.dataset], attempt)

    def _run(self, wildcards: Any) -> PlannedRun:
        return self._plan.runs[wildcards.run]

    def dataset(self, wildcards: Any) -> Path:
        return self._folder.dataset(self._run(wildcards).dataset)

    def _run_arguments(self, run: PlannedRun) -> list[str]:
        return [
            f"--results={self._folder.root}",
            f"--stem={run.stem}",
            f"--dataset={self._folder.dataset(run.dataset)}",
            f"--device={self._placement.device(run.spec)}",
            f"--jobs-per-gpu={self._placement.jobs_per_gpu}",
        ]

    def train_arguments(self, wildcards: Any) -> list[str]:
        run = self._run(wildcards)
        return [
            f"--spec={json.dumps(run.spec.to_dict())}",
            f"--checkpoint-seconds={self._plan.settings.checkpoint_seconds}",
            *self._run_arguments(run),
        ]

    def probe_arguments(self, wildcards: Any) -> list[str]:
        return [
            f"--supplied={json.dumps(self._plan.probings[wildcards.probing].supplied)}",
            f"--data={self.data_dir}",
            *self._run_arguments(self._run(wildcards)),
        ]

    def threads(self, wildcards: Any) -> int:
        return self._placement.threads(self._run(wildcards).spec)

    def resources(self) -> dict[str, Any]:
        """Of a job that computes with a run's networks."""

        def gpu(wildcards: Any) -> int:
            return int(self._placement.on_gpu(self._run(wildcards).spec))

        def mem_mb(wildcards: Any, attempt: int) -> int:
            return self._placement.memory_mb(self._run(wildcards).spec, attempt)

        def runtime(wildcards: Any, attempt: int) -> int:
            return self._placement.runtime_minutes(self._run(wildcards).spec, attempt)

        slurm = {f"slurm_{k}": value for k, value in self._plan.settings.slurm.stated().items()}
        return {"gpu": gpu, "mem_mb": mem_mb, "runtime": runtime, **slurm}

    def _receipts(self, stem: str) -> list[Path]:
        """A finished run depends on nothing, so nothing can make Snakemake train it again."""
        return [] if self._plan.runs[stem].finished else [self._folder.receipt(stem)]

    def trained(self, wildcards: Any) -> list[Path]:
        return self._receipts(wildcards.run)

    def trained_for_scoring(self, wildcards: Any) -> list[Path]:
        return self._receipts(self._scored[wildcards.scored][1])

    def probed(self, wildcards: Any) -> list[Path]:
        model, stem = self._scored[wildcards.scored]
        return [self._folder.probe(model.probe(stem))] if model.probing else []

    def score_arguments(self, wildcards: Any) -> list[str]:
        model, stem = self._scored[wildcards.scored]
        if model.probing:
            return [f"--source={self.probed(wildcards)[0]}", f"--members={model.spec.members}"]
        return [f"--source={self._folder.run(stem)}", "--members=0"]
