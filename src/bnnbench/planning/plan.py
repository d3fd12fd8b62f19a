"""Which datasets, runs and summaries the settings call for, and which runs already exist."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from bnnbench.config.digests import code_digest, digest
from bnnbench.config.schema import Settings
from bnnbench.config.specs import Dataset, RunSpec, dataset_identity
from bnnbench.config.study import Model, Study
from bnnbench.data.sources import source_modules
from bnnbench.methods.registry import METHODS
from bnnbench.planning.grids import Cell, expand_studies
from bnnbench.planning.names import base_name, coordinates, model_names
from bnnbench.store.folder import ResultsFolder


@dataclass(frozen=True)
class PlannedRun:
    stem: str
    spec: RunSpec
    dataset: str  # the dataset's stem
    finished: bool


def training_digest(spec: RunSpec) -> str:
    data = source_modules(spec.dataset)
    return code_digest(METHODS[spec.method].module, "bnnbench.methods.fitting", *data)


class Plan:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.folder = ResultsFolder(Path(settings.results_dir).expanduser())
        self.score_digest = code_digest("bnnbench.jobs.score")
        self.datasets: dict[str, Dataset] = {}
        self._by_settings: dict[str, PlannedRun] = {}
        self._stored = self._index_stored_runs()
        self.studies = {
            name: self._study(name, cells) for name, cells in expand_studies(settings).items()
        }
        self.runs = {run.stem: run for run in self._by_settings.values()}

    @property
    def pending(self) -> list[PlannedRun]:
        return [run for run in self.runs.values() if not run.finished]

    def _index_stored_runs(self) -> dict[str, dict[str, Path]]:
        """Settings digest -> code digest -> file. The readable part of a name does not count."""
        stored: dict[str, dict[str, Path]] = defaultdict(dict)
        for path in sorted(self.folder.run("*").parent.glob("*-*-*.nc")):
            _, settings, code = path.stem.rsplit("-", 2)
            stored[settings][code] = path
        return stored

    def _dataset(self, cell: Cell) -> str:
        spec = cell.spec.dataset
        code = code_digest(*source_modules(spec))
        stem = f"{cell.dataset}-{digest(dataset_identity(spec), code)}"
        self.datasets[stem] = spec
        return stem

    def _run(self, cell: Cell, dataset: str, seed: int) -> PlannedRun:
        spec = replace(cell.spec, seed=seed)
        settings, code = digest(spec.identity()), training_digest(spec)
        if settings not in self._by_settings:
            versions = self._stored.get(settings, {})
            found = versions.get(code)
            if not found and versions and self.settings.ignore_code_changes:
                found = max(versions.values(), key=lambda path: path.stat().st_mtime)
            stem = found.stem if found else f"{base_name(cell)}-seed{seed}-{settings}-{code}"
            self._by_settings[settings] = PlannedRun(stem, spec, dataset, found is not None)
        return self._by_settings[settings]

    def _study(self, name: str, cells: list[Cell]) -> Study:
        models = []
        for cell, model, position in zip(
            cells, model_names(cells), coordinates(cells), strict=True
        ):
            dataset = self._dataset(cell)
            runs = {seed: self._run(cell, dataset, seed) for seed in cell.seeds}
            stems = {
                seed: run.stem
                for seed, run in runs.items()
                if run.finished or not self.settings.allow_missing
            }
            if stems:
                models.append(Model(model, cell.dataset, cell.spec, position, stems, len(runs)))
        return Study(name, models, self.score_digest)
