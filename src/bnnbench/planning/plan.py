"""Which datasets, runs and summaries the settings call for, and which runs already exist."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from bnnbench.config.dataset_schema import LabelledSettings
from bnnbench.config.digests import code_digest, digest
from bnnbench.config.schema import Settings
from bnnbench.config.study import Model, Study
from bnnbench.core.specs import Dataset, RunSpec, dataset_identity
from bnnbench.datasets.sources import source_modules
from bnnbench.methods.registry import METHODS
from bnnbench.planning.grids import Cell, expand_studies
from bnnbench.planning.names import base_name, coordinates, model_names
from bnnbench.planning.probes import Probing, choose_probing
from bnnbench.store.folder import ResultsFolder

_LARGEST_REUSED = 100  # stored ensembles of up to this many members are looked for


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
        self.data_dir = Path(settings.data_dir).expanduser()
        self.score_digest = code_digest("bnnbench.cli.jobs.score")
        self.datasets: dict[str, Dataset] = {}
        self._by_settings: dict[str, PlannedRun] = {}
        self._stored = self._index_stored_runs()
        self.probings: dict[str, Probing] = {}  # by digest
        cells = expand_studies(settings)
        self._sizes: dict[RunSpec, set[int]] = defaultdict(set)
        for cell in (cell for study in cells.values() for cell in study if cell.spec.classifies):
            for seed in cell.seeds:
                self._sizes[replace(cell.spec, seed=seed, members=None)].add(cell.spec.members or 1)
        self.studies = {name: self._study(name, study) for name, study in cells.items()}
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

    def _find(self, spec: RunSpec, settings: str) -> Path | None:
        versions = self._stored.get(settings, {})
        found = versions.get(training_digest(spec))
        if not found and versions and self.settings.ignore_code_changes:
            return max(versions.values(), key=lambda path: path.stat().st_mtime)
        return found

    def _containing(self, spec: RunSpec) -> RunSpec:
        """A classifier is the first members of a larger one that is stored, or else planned."""
        for members in range(spec.members or 1, _LARGEST_REUSED + 1):
            larger = replace(spec, members=members)
            if self._find(larger, digest(larger.identity())):
                return larger
        return replace(spec, members=max(self._sizes[replace(spec, members=None)]))

    def _run(self, cell: Cell, dataset: str, seed: int) -> PlannedRun:
        spec = replace(cell.spec, seed=seed)
        spec = self._containing(spec) if spec.classifies else spec
        settings = digest(spec.identity())
        if settings not in self._by_settings:
            found, name = self._find(spec, settings), base_name(replace(cell, spec=spec))
            stem = found.stem if found else f"{name}-seed{seed}-{settings}-{training_digest(spec)}"
            self._by_settings[settings] = PlannedRun(stem, spec, dataset, found is not None)
        return self._by_settings[settings]

    def _probing(self, name: str, models: list[Model]) -> str | None:
        """One for all of a study's models on a dataset, so that its rows can be compared."""
        dataset = self.settings.datasets[name]
        if not isinstance(dataset, LabelledSettings):
            return None
        stems = [stem for model in models if model.dataset == name for stem in model.runs.values()]
        probing = choose_probing(f"datasets.{name}", dataset, self.data_dir, self.folder, stems)
        self.probings[probing.digest] = probing
        return probing.digest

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
                stored = (stems, len(runs), dataset)
                models.append(Model(model, cell.dataset, cell.spec, position, *stored))
        probings = {each: self._probing(each, models) for each in {m.dataset for m in models}}
        probed = [replace(model, probing=probings[model.dataset]) for model in models]
        return Study(name, probed, self.score_digest)
