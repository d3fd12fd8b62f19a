"""The plan: every dataset, run and study of one invocation, and the file in which its jobs find it.

It is made once. Jobs never read the config, so editing that while they wait changes nothing.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from bnnbench.core.errors import StoreError
from bnnbench.core.files import write_atomically
from bnnbench.core.specs import Dataset, OwnMetric, RunSpec, Use, dataset_from_dict
from bnnbench.planning.study import Study
from bnnbench.store.folder import ResultsFolder


@dataclass(frozen=True)
class Options:
    """The settings that are no part of any result. `config.yaml` describes them."""

    preset: str
    device: str
    results_dir: str
    data_dir: str
    allow_missing: bool
    threads: int | None
    jobs_per_gpu: int
    checkpoint_seconds: float
    max_job_minutes: int
    slurm: dict[str, str]
    score_digest: str  # of the code of every metric


class Needs(NamedTuple):
    """The resources that a run needs, before it is placed on a device."""

    can_use_gpu: bool
    suits_a_core: bool  # it is so small that one core is faster than a GPU
    gains_from_threads: bool
    megabytes: float  # beside the interpreter and its libraries
    cpu_minutes: float
    gpu_minutes: float


@dataclass(frozen=True)
class PlannedDataset:
    spec: Dataset
    seed: int
    megabytes: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), spec=dataset_from_dict(stored["spec"]))


@dataclass(frozen=True)
class PlannedRun:
    stem: str
    spec: RunSpec
    dataset: str  # the dataset's stem
    needs: Needs
    code: list[str]  # the definitions whose digest ends its stem
    finished: bool
    is_wanted: bool = True  # else it trains only if it is chosen, or was needed only for a choice
    # For `select` and `stack`: each candidate's run without the held-out rows, and with them.
    trials: Sequence[str] = ()
    refits: Sequence[str] = ()
    outdated: str | None = None  # a stored run that differs only in bnnbench's code

    @property
    def rule(self) -> str:
        return "refit" if self.trials else "train"

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"spec": self.spec.to_dict()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        spec, needs = RunSpec.from_dict(stored["spec"]), Needs(*stored["needs"])
        return replace(cls(**stored), spec=spec, needs=needs)


@dataclass(frozen=True)
class Probing:
    """The optional inputs that a classifier is probed with."""

    supplied: dict[str, str | None]  # the path of the user's own copy, or None for the maker's
    contents: dict[str, str]  # the digests of those copies


class _Section(Mapping[str, Any]):
    """A plan file's lines of one kind. A job needs few of them, so each is parsed on demand."""

    def __init__(self, content: bytes, kind: str, parse: Callable[[Any], Any]) -> None:
        self._content, self._kind, self._parse = content, kind, parse

    def __getitem__(self, name: str) -> Any:
        key = f"\n{self._kind} {name} ".encode()
        if (start := self._content.find(key)) < 0:
            raise KeyError(name)
        line = self._content[start + len(key) : self._content.index(b"\n", start + 1)]
        return self._parse(json.loads(line))

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, re.findall(rf"\n{self._kind} (\S+) ".encode(), self._content))

    def __len__(self) -> int:
        return sum(1 for _ in self)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "datasets": PlannedDataset.from_dict,
    "runs": PlannedRun.from_dict,
    "probings": lambda stored: Probing(**stored),
    "studies": Study.from_dict,
    "metrics": lambda stored: OwnMetric(**stored | {"use": Use.from_dict(stored["use"])}),
}


@dataclass(frozen=True)
class Plan:
    options: Options
    datasets: Mapping[str, PlannedDataset]  # by stem
    runs: Mapping[str, PlannedRun]  # likewise
    probings: Mapping[str, Probing]  # by digest
    studies: Mapping[str, Study]  # by name
    metrics: Mapping[str, OwnMetric]  # likewise

    @property
    def folder(self) -> ResultsFolder:
        return ResultsFolder(Path(self.options.results_dir))

    @property
    def data_dir(self) -> Path:
        return Path(self.options.data_dir)

    @cached_property
    def wanted(self) -> list[PlannedRun]:
        return [run for run in self.runs.values() if run.is_wanted]

    @cached_property
    def pending(self) -> list[PlannedRun]:
        return [run for run in self.wanted if not run.finished]

    def failures(self) -> list[str]:
        """Say why any of the user's code could not be loaded, as the jobs that need it will."""
        uses = [use for run in self.wanted for use in run.spec.uses()]
        uses += [getattr(dataset.spec, "use", None) for dataset in self.datasets.values()]  # type: ignore[misc]
        uses += [metric.use for metric in self.metrics.values()]
        return list(dict.fromkeys(use.failure for use in uses if use and use.failure))

    def receipts(self, *stems: str) -> list[Path]:
        """Return the receipts of the unfinished runs, so that Snakemake never trains another."""
        runs = (self.runs[stem] for stem in stems)
        return [self.folder.receipt(run.stem, run.rule) for run in runs if not run.finished]

    def awaited(self, stem: str) -> list[Path]:
        """Return what a `refit` job waits for: its trials, and the parts that other jobs train."""
        run = self.runs[stem]
        return self.receipts(*run.trials, *(s for s in run.refits if self.runs[s].is_wanted))

    def write(self, path: Path) -> None:
        """Write the options as JSON, then a line for each entry: its kind, name and JSON."""
        lines = [json.dumps(asdict(self.options))]
        for kind in _PARSERS:
            for name, entry in getattr(self, kind).items():
                stored = entry.to_dict() if hasattr(entry, "to_dict") else asdict(entry)
                lines.append(f"{kind} {name} {json.dumps(stored)}")
        write_atomically(path, "\n".join([*lines, ""]))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = path.read_bytes()
        except OSError as error:
            raise StoreError(
                f"This job's plan, {path}, cannot be read: {error.strerror}. Give the command that "
                "started it again."
            ) from None
        sections = {kind: _Section(content, kind, parse) for kind, parse in _PARSERS.items()}
        return cls(Options(**json.loads(content[: content.index(b"\n")])), **sections)
