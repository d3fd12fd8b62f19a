"""Making the plan: which datasets and runs the settings call for, and which already exist."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from bnnbench.config.dataset_schema import LabelledSettings
from bnnbench.config.schema import Settings
from bnnbench.core.digests import digest
from bnnbench.core.errors import ConfigError
from bnnbench.core.fingerprints import code_digest
from bnnbench.core.specs import Dataset, GeneratedDataset, Params, RunSpec, dataset_identity
from bnnbench.datasets.kinds import code_of
from bnnbench.datasets.labelled.catalogue import MAKERS, is_present, optional_sets
from bnnbench.engines.choice import possible
from bnnbench.fitting.fit import COMBINING
from bnnbench.planning.entries import Entries, NamedData, require_known
from bnnbench.planning.grids import Cell, Grids
from bnnbench.planning.layouts import check_layout
from bnnbench.planning.names import base_name, namings, nested_members
from bnnbench.planning.placement import dataset_megabytes, in_turn, needs_of
from bnnbench.planning.plan import Needs, Options, Plan, PlannedDataset, PlannedRun, Probing
from bnnbench.planning.study import TIMES, Study, StudyModel
from bnnbench.store.baselines import shipped
from bnnbench.store.folder import RESERVED_NAMES, RUN_STEM, ResultsFolder
from bnnbench.store.reads import Freshness

_LARGEST_REUSED = 100  # stored ensembles of up to this many members are looked for
_FITTING = "bnnbench.fitting.fit:fit"
_EXPERIMENTING = "bnnbench.decisions.experiments:run_experiment"
_PROBING = "bnnbench.cli.jobs.probe:probe_sets"
_SCORING = ("bnnbench.targets.scoring:score_run", "bnnbench.targets.scoring:row_terms")


def _code(cell: Cell) -> Iterator[str]:
    """Yield the definitions from which all that decides a run's numbers can be reached."""
    runner, spec = cell.contender.runner, cell.spec
    yield from (_FITTING, COMBINING) if cell.candidates else (_FITTING,)
    yield from [_EXPERIMENTING] * bool(spec.fits)
    yield from code_of(spec.dataset, "build", "prepare")
    ours = (kind for kind in type(runner.method).__mro__ if kind.__module__.startswith("bnnbench."))
    yield from (f"{kind.__module__}:{kind.__name__}" for kind in ours)
    yield from (part for engine in possible(runner.engines, spec) for part in engine.parts.values())
    # The user's code is part of the settings, but what it calls in bnnbench belongs here.
    yield from (use.reference for use in spec.uses() if not use.failure)
    for candidate in cell.candidates:
        yield from _code(candidate)


def _resized(cell: Cell, members: int) -> Cell:
    change = {cell.contender.runner.method.nested: members}
    contender = replace(cell.contender, shown=cell.contender.shown | change)
    spec = replace(cell.spec, params=Params(cell.spec.params | change))
    return replace(cell, contender=contender, spec=spec)


class _Planner:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._entries = settings, Entries(settings)
        self._folder = ResultsFolder(Path(settings.results_dir).expanduser())
        self._data_dir = Path(settings.data_dir).expanduser()
        self._datasets: dict[str, PlannedDataset] = {}
        self._runs: dict[str, PlannedRun] = {}  # by settings digest
        self._probings: dict[str, Probing] = {}
        self._costs: dict[RunSpec, tuple[Needs, list[str]]] = {}
        self._dataset_stems: dict[tuple[str, Dataset, int], str] = {}
        self._grids = Grids(self._entries)
        self._cells = self._grids.studies()
        self._freshness = Freshness(self._folder, settings.ignore_code_changes)
        self._stored: dict[str, list[Path]] = defaultdict(list)  # by settings digest
        for path in sorted(self._folder.run("*").parent.glob("*.nc")):
            if named := RUN_STEM.fullmatch(path.stem):
                self._stored[named["settings"]].append(path)
        self._sizes: dict[RunSpec, set[int]] = defaultdict(set)
        for cell in (cell for cells in self._cells.values() for cell in cells):
            for seed in cell.seeds if (members := nested_members(cell)) else ():
                self._sizes[_resized(cell, 1).spec.with_seed(seed)].add(members or 1)

    def _dataset(self, data: NamedData, seed: int) -> str:
        """Plan a dataset and return its stem. Only a user's function has one for each seed."""
        seeds = [seed] if isinstance(data.spec, GeneratedDataset) else []
        if (key := (data.name, data.spec, sum(seeds))) not in self._dataset_stems:
            code = code_digest(*code_of(data.spec, "build"))
            parts = [dataset_identity(data.spec), code, *seeds]
            stem = self._freshness.unspoilt(lambda salt: f"{data.name[:150]}-{digest(parts, salt)}")
            megabytes = dataset_megabytes(f"datasets.{data.entry}", data.spec)
            self._datasets[stem] = PlannedDataset(data.spec, sum(seeds), megabytes)
            self._dataset_stems[key] = stem
        return self._dataset_stems[key]

    def _cost(self, key: str, cell: Cell) -> tuple[Needs, list[str]]:
        """Return what is the same for each seed: a run's needs, and its code."""
        if cell.spec not in self._costs:
            runner = cell.contender.runner
            if cell.candidates:
                every = [self._cost(key, candidate)[0] for candidate in cell.candidates]
                needs = in_turn(every, cell.spec.most_chosen)
            else:
                needs = needs_of(key, cell.data.name, cell.spec, runner)
            if (fits := cell.spec.fits) and not cell.candidates:
                needs = needs._replace(cpu_minutes=fits * needs.cpu_minutes, can_use_gpu=False)
            self._costs[cell.spec] = (needs, sorted(set(_code(cell))))
        return self._costs[cell.spec]

    def _find(self, spec: RunSpec, settings: str, code: str) -> tuple[Path | None, Path | None]:
        """Return the stored run to use, or else the newest that only our code has outdated."""
        versions = self._stored.get(settings, [])  # the readable part of a name does not count
        if spec.runs_users_code:
            versions = [path for path in versions if not self._freshness.changes(path.stem)]
        current = [path for path in versions if path.stem.endswith(code)]
        if current or not versions:
            return next(reversed(current), None), None
        newest = max(versions, key=lambda path: path.stat().st_mtime)
        return (newest, None) if self._settings.ignore_code_changes else (None, newest)

    def _new_stem(self, cell: Cell, seed: int, digests: str) -> str:
        name = base_name(cell) + "-final" * bool(cell.spec.final)
        name += "-trial" * bool(cell.spec.held_out)

        def named(salt: str) -> str:
            return "-".join(filter(None, [name, salt, f"seed{seed}", digests]))

        return self._freshness.unspoilt(named) if cell.spec.runs_users_code else named("")

    def _containing(self, key: str, cell: Cell, seed: int) -> Cell:
        """Return the largest stored or planned ensemble whose first members are this classifier."""
        code = code_digest(*self._cost(key, cell)[1])
        for members in (
            range(nested_members(cell) or 1, _LARGEST_REUSED + 1) if self._stored else ()
        ):
            larger = _resized(cell, members)
            if self._find(larger.spec, digest(larger.spec.with_seed(seed).identity()), code)[0]:
                return larger
        return _resized(cell, max(self._sizes[_resized(cell, 1).spec.with_seed(seed)]))

    def _run(self, key: str, cell: Cell, seed: int, is_wanted: bool = True) -> PlannedRun:
        dataset, spec = self._dataset(cell.data, seed), cell.spec.with_seed(seed)
        settings = digest(spec.identity())
        if settings not in self._runs:
            needs, code = self._cost(key, cell)
            found, outdated = self._find(spec, settings, ours := code_digest(*code))
            stem = found.stem if found else self._new_stem(cell, seed, f"{settings}-{ours}")
            trials, refits = [], []
            apart = () if spec.fits else cell.candidates  # an experiment fits its own, many times
            for candidate, held in zip(apart, cell.spec.trials, strict=False):
                trial = replace(candidate, spec=held)
                trials.append(self._run(key, trial, seed, is_wanted=not found).stem)
                is_kept = "pseudo_rows" in spec.params  # then it need not wait for the weights
                refits.append(self._run(key, candidate, seed, is_kept and not found).stem)
            older = outdated.stem if outdated else None
            self._runs[settings] = PlannedRun(
                stem, spec, dataset, needs, code, bool(found), is_wanted, trials, refits, older
            )
        elif is_wanted:
            self._runs[settings] = replace(self._runs[settings], is_wanted=True)
        return self._runs[settings]

    def _with_stored_recipe(self, cell: Cell) -> Cell:
        """Give a recipe the candidates that its stored runs have, since a recipe is code too."""
        if not self._settings.ignore_code_changes or not self._grids.is_recipe(cell.contender.name):
            return cell

        def stated(spec: RunSpec) -> set[Any]:
            return {(each.params.get("effort"), each.transform) for each in spec.candidates or ()}

        from bnnbench.store.runs import read_run  # loads NetCDF

        named = re.compile(rf"{re.escape(base_name(cell))}-(final-)?seed")
        own = [path for paths in self._stored.values() for path in paths if named.match(path.name)]
        for path in sorted(own, key=lambda path: -path.stat().st_mtime):
            stored = read_run(path, ()).spec
            parts = (replace(each, dataset=cell.spec.dataset) for each in stored.candidates or ())
            spec = replace(cell.spec, candidates=tuple(parts), params=stored.params).with_seed(0)
            is_same = spec.with_seed(stored.seed).identity() == stored.identity()
            if is_same and stated(spec) == stated(cell.spec):
                return self._grids.with_candidates(cell, spec)
        return cell

    def _probing(self, data: NamedData, stems: list[str]) -> str | None:
        """Choose the other inputs for all of a study's models on a dataset, so that they compare.

        A maker's set counts if it is in `data_dir`, or if these runs were already probed with it.
        So results that are copied to a machine without the data keep their columns.
        """
        if not isinstance(data.settings, LabelledSettings):
            return None
        own = data.settings.own_copies(f"datasets.{data.entry}")
        contents = {name: copy.content for name, copy in own.items()}
        public = [n for n in optional_sets(data.settings.benchmark) if n in MAKERS.keys() - own]
        here = [name for name in public if is_present(name, self._data_dir)]
        absent = [name for name in public if name not in here]
        for more in (m for size in range(len(absent), -1, -1) for m in combinations(absent, size)):
            makers = dict.fromkeys([*here, *more])
            name = digest(dict.fromkeys(makers, "maker") | contents, code_digest(_PROBING))
            if all(self._folder.probe(f"{stem}-{name}").exists() for stem in stems):
                break
        self._probings[name] = Probing(makers | {n: copy.path for n, copy in own.items()}, contents)
        return name

    def _shipped(self, cell: Cell) -> tuple[dict[int, str], str | None]:
        """Return the digests of a model's shipped runs and their version, if all are to be had."""
        if self._settings.baselines == "train":
            return {}, None
        runs = {seed: digest(cell.spec.with_seed(seed).identity()) for seed in cell.seeds}
        if not all(settings in shipped() for settings in runs.values()):
            return {}, None
        return runs, shipped()[runs[cell.seeds[0]]]["version"]

    def _study(self, name: str, cells: list[Cell]) -> Study:
        key, models = f"studies.{name}", []
        if name.lower() in RESERVED_NAMES:
            raise ConfigError(
                f"{key}: The results folder has something else of that name. Choose another."
            )
        cells = [self._with_stored_recipe(cell) for cell in cells]
        finals = [self._run(key, c, seed).stem for c in cells if c.spec.final for seed in c.seeds]
        cells = [cell for cell in cells if not cell.spec.final]
        for cell, naming in zip(cells, namings(cells), strict=True):
            members, (stems, version) = nested_members(cell), self._shipped(cell)
            for seed in () if version else cell.seeds:
                self._dataset(cell.data, seed)  # its limit is the first to be checked
                run = self._run(key, self._containing(key, cell, seed) if members else cell, seed)
                if run.finished or not self._settings.allow_missing:
                    stems[seed] = run.stem
            if stems:
                model = StudyModel(
                    *naming,
                    dataset=cell.data.name,
                    spec=cell.spec,
                    reads=list(cell.contender.runner.reads),
                    runs=stems,
                    planned_seeds=len(cell.seeds),
                    dataset_stem=self._dataset(cell.data, min(stems)),
                    candidates=[]
                    if version or cell.spec.fits
                    else [each.approach for each in namings(cell.candidates)],
                    shipped=version,
                    members=members,
                )
                models.append(model)
        data = {cell.data.name: cell.data for cell in cells}
        probings = {
            dataset: self._probing(
                data[dataset], [s for m in models if m.dataset == dataset for s in m.runs.values()]
            )
            for dataset in dict.fromkeys(model.dataset for model in models)
        }
        labels = {dataset: each.label for dataset, each in data.items() if each.label}
        models = [replace(model, probing=probings[model.dataset]) for model in models]
        return Study(name, models, labels, finals, self._tables(name, models))

    def _tables(self, study: str, models: list[StudyModel]) -> dict[str, dict[str, Any]]:
        found = {}
        for name, entry in self._settings.tables.items():
            from bnnbench.targets.scoring import BUILT_IN_NAMES  # loads SciPy

            require_known(f"tables.{name}.study", [entry.study], self._settings.studies)
            if entry.study == study and models:
                found[name] = entry.model_dump()
                metrics = [*sorted(BUILT_IN_NAMES), *TIMES, *self._entries.metrics]
                # Where runs may be missing, so may all that `only` names.
                if not self._settings.allow_missing or not entry.only:
                    check_layout(f"tables.{name}", found[name], models, metrics)
        return found

    def plan(self) -> Plan:
        settings, metrics = self._settings, self._entries.metrics
        studies = {name: self._study(name, cells) for name, cells in self._cells.items()}
        theirs = {name: [*m.use.identity(), m.task] for name, m in metrics.items()}
        used = (metric.use.reference for metric in metrics.values() if not metric.use.failure)
        scoring = code_digest(*_SCORING, *used)
        copied = ("preset", "device", "allow_missing", "threads", "jobs_per_gpu")
        options = Options(
            **{name: getattr(settings, name) for name in copied},
            results_dir=str(self._folder.root),
            data_dir=str(self._data_dir),
            checkpoint_seconds=settings.checkpoint_seconds,
            max_job_minutes=settings.max_job_minutes,
            slurm=settings.slurm.stated(),
            score_digest=self._freshness.unspoilt(partial(digest, scoring, theirs)),
        )
        runs = {run.stem: run for run in self._runs.values()}
        return Plan(options, self._datasets, runs, self._probings, studies, metrics)


def make_plan(settings: Settings) -> Plan:
    """Make the plan. This reads the results and imports the user's code, and changes neither."""
    return _Planner(settings).plan()
