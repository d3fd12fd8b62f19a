"""From a study's grids to its models: every combination of the settings that each method reads."""

import inspect
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any

from bnnbench.config.schema import Candidates, Grid, MethodSettings, PriorSettings
from bnnbench.config.uses import Signature
from bnnbench.config.values import MOST_RUNS, Variant
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import (
    Evaluation,
    Params,
    RunSpec,
    Sampling,
    Sigma,
    TableDataset,
    Training,
    UciDataset,
)
from bnnbench.core.wording import choices, listing
from bnnbench.datasets.kinds import kind_of
from bnnbench.methods.auto import RECIPES
from bnnbench.methods.context import SHARED_SETTINGS
from bnnbench.methods.registry import DEFAULT_METHOD, METHODS, built_in
from bnnbench.methods.runner import Runner
from bnnbench.planning.defaults import completed
from bnnbench.planning.entries import (
    Columns,
    Contender,
    Entries,
    NamedData,
    NamedNetwork,
    NoMethod,
    require_known,
    swept_columns,
)
from bnnbench.targets import Target, target_of

_SECTIONS = {"training": Training, "evaluation": Evaluation, "sampling": Sampling}
# The key of a grid that states each shared setting, where the two differ.
_KEYS = {"architecture": ("architectures", "activation"), "sigma": ("sigmas",)}


@dataclass(frozen=True)
class Cell:
    """One model of a study, or one candidate of such a model."""

    data: NamedData
    contender: Contender
    spec: RunSpec  # of seed 0
    net: NamedNetwork = field(default_factory=NamedNetwork)
    prior_columns: Columns = field(default_factory=dict)
    candidates: "tuple[Cell, ...]" = ()
    seeds: tuple[int, ...] = ()

    @property
    def key(self) -> tuple[Any, ...]:
        return self.data.name, self.contender.name, self.spec


def _too_many(runs: int) -> ConfigError:
    return ConfigError(
        f"run: these studies have {runs:,} runs, and the limit is {MOST_RUNS:,}. Use fewer seeds "
        "or smaller grids, or run one study at a time."
    )


def _built_in_readers(name: str) -> list[str]:
    kinds = {method: built_in(method) for method in METHODS}
    return [m for m, kind in kinds.items() if name in (*kind.reads, *Signature(kind).arguments)]


def _unread(key: str, written: str, setting: str, methods: list[str]) -> ConfigError:
    return ConfigError(
        f"{key} sets `{written}`, which means nothing to {listing(methods, 'or')}. Remove it, or "
        f"use a method that reads it: {', '.join(_built_in_readers(setting))}."
    )


def _gap_seeds(key: str, data: NamedData, stated: tuple[int, ...] | None) -> tuple[int, ...]:
    """Return the seeds of a UCI set's gap splits: by default, one for each input."""
    if not isinstance(data.spec, UciDataset) or not data.spec.gap:
        return ()
    count = kind_of(data.spec).size(data.spec).inputs
    if stated and max(stated) >= count:
        raise ConfigError(
            f"{key}.seeds: {data.name} has one gap split for each input, so its seeds are 0 to "
            f"{count - 1}. Leave `seeds` out to run them all."
        )
    return stated or tuple(range(count))


def _throughout(cell: Cell, **changes: Any) -> Cell:
    """Return a cell with these changes to its spec, and to those of its candidates."""
    parts = tuple(replace(c, spec=replace(c.spec, **changes)) for c in cell.candidates)
    specs = tuple(part.spec for part in parts) or None
    return replace(cell, spec=replace(cell.spec, candidates=specs, **changes), candidates=parts)


def _as_final(key: str, cell: Cell) -> Cell:
    if not isinstance(cell.data.spec, TableDataset):
        raise ConfigError(f"{key} sets `final`, but {cell.data.name} is not a table. Remove it.")
    return _throughout(cell, final=True)


def _transformed(key: str, grid: Candidates, cells: Iterable[Cell]) -> Iterator[Cell]:
    """Yield each model with each of the grid's transforms of the target."""
    for cell, name in itertools.product(cells, grid.transform):
        target = target_of(cell.spec.dataset)
        if name not in ("none", *target.transforms):
            raise ConfigError(
                f"{key} sets `transform`, but {cell.data.name} has {target.noun}. Remove it."
            )
        yield cell if name == "none" else _throughout(cell, transform=name)


def _with_intervals(key: str, grid: Grid, cell: Cell) -> Iterator[Cell]:
    """Yield the model with each kind of interval. No candidate sees the calibration rows."""
    if "calibration_fraction" in grid.model_fields_set and set(grid.conformal) == {"none"}:
        raise ConfigError(f"{key} sets `calibration_fraction`. Add `conformal: plain` or `scaled`.")
    for kind, share in itertools.product(grid.conformal, grid.calibration_fraction):
        if kind == "none":
            yield cell
            continue
        if cell.spec.fits:
            raise ConfigError(f"{key} sets `conformal`, but {cell.data.name} has no use for it.")
        target = target_of(cell.spec.dataset)
        if cell.spec.is_probed or kind not in target.conformal_kinds:
            fix = (
                "Remove it"
                if cell.spec.is_probed
                else f"Use {listing(target.conformal_kinds, 'or')}"
            )
            raise ConfigError(
                f"{key} sets `conformal: {kind}`, but {cell.data.name} has {target.noun}. {fix}."
            )
        apart = _throughout(cell, calibration=share)
        yield replace(apart, spec=replace(apart.spec, conformal=kind))


def _params_of(key: str, grid: Candidates) -> list[dict[str, dict[str, Any]]]:
    """Return each combination of params, by where they stand: under `params`, or in the grid."""
    return [
        {key: own.value, f"{key}.params": under.value}
        for own, under in itertools.product(grid.own_keys(key), grid.params)
    ]


class Grids:
    def __init__(self, entries: Entries) -> None:
        self._entries, self._settings = entries, entries.settings
        self._methods = self._settings.methods
        self._recipes = {name: each for name, each in RECIPES.items() if name not in self._methods}

    def _is_combination(self, name: str) -> bool:
        return name in self._recipes or (name in self._methods and not self._methods[name].use)

    def is_recipe(self, name: str) -> bool:
        return name in self._recipes

    def with_candidates(self, cell: Cell, spec: RunSpec) -> Cell:
        """Return a combination's cell for a spec that has other built-in candidates."""

        def part(own: RunSpec) -> Cell:
            (contender,) = self._entries.method(own.method).contenders("", [{"": own.params}])
            return Cell(cell.data, contender, own)

        return replace(cell, spec=spec, candidates=tuple(map(part, spec.candidates or ())))

    def _recipe_params(self, name: str) -> list[str]:
        recipe = self._recipes.get(name)
        return list(inspect.signature(recipe).parameters)[1:] if recipe else []

    def _check_params(self, key: str, grid: Candidates, names: list[str]) -> None:
        methods = [self._entries.method(name) for name in names if not self._is_combination(name)]
        known = [name for each in methods if each.signature for name in each.signature.arguments]
        known += (param for name in names for param in self._recipe_params(name))
        for name, value in (grid.model_extra or {}).items():
            if name not in known and all(each.signature for each in methods):
                if _built_in_readers(name) and name not in SHARED_SETTINGS:
                    raise _unread(key, name, name, names)
                advice = choices(name, [*type(grid).model_fields, *known])
                raise ConfigError(f"{key}.{name} = {value!r}: There is no such key. {advice}")
        for name, value in (item for variant in grid.params for item in variant.value.items()):
            if name not in known and not any(each.takes(name) for each in methods):
                advice = choices(name, known) if known else "There are none."
                raise ConfigError(
                    f"{key}.params.{name} = {value!r}: That is no param of {listing(names, 'or')}. "
                    f"{advice}"
                )

    def _contenders(self, key: str, grid: Candidates, names: list[str]) -> list[Contender]:
        self._check_params(key, grid, names)
        combinations = _params_of(key, grid)
        methods = (self._entries.method(name) for name in names if not self._is_combination(name))
        contenders = [each for method in methods for each in method.contenders(key, combinations)]
        if any(each.use and each.use.failure for each in contenders):
            return contenders  # what that method reads is not known
        stated = {name for name in grid.model_fields_set if getattr(grid, name) is not None}
        stated |= {name for variant in grid.training for name in variant.value.stated()}
        read = {name for each in contenders for name in each.runner.reads}
        for setting in (name for name in SHARED_SETTINGS if name not in read):
            for written in stated.intersection(_KEYS.get(setting, [setting])):
                raise _unread(key, written, setting, names)
        return contenders

    def _section(self, grid: Candidates, name: str) -> list[Any]:
        """Apply the preset's values, then the grid's, then those that override them."""
        found = [_SECTIONS[name]()]
        for layer in (self._settings.budget, grid, self._settings.override):
            changes = [variant.value.stated() for variant in getattr(layer, name)]
            if len(found) * len(changes) > MOST_RUNS:
                raise _too_many(len(found) * len(changes))
            found = list(dict.fromkeys(replace(old, **new) for old in found for new in changes))
        return found

    def _axes(
        self, key: str, grid: Candidates, data: NamedData, runner: Runner
    ) -> dict[str, list[Any]]:
        """Return the values of each setting that the method reads."""
        axes: dict[str, list[Any]] = {}
        if "architecture" in runner.reads:
            if not grid.architectures:
                raise ConfigError(f"{key}.architectures is missing. Add it.")
            axes["net"] = [net for name in grid.architectures for net in self._entries.nets(name)]
            axes["activation"] = grid.activation
        target = target_of(data.spec)
        if grid.sigmas and not target.has_sigma:
            raise ConfigError(
                f"{key} sets `sigmas`, but {data.name} has {target.noun} and no σ. Remove it."
            )
        if "sigma" in runner.reads_for(target):
            axes["sigma"] = grid.sigmas or [Sigma()]
        if "prior" in runner.reads:
            axes["prior"] = grid.prior
        axes |= {name: self._section(grid, name) for name in _SECTIONS if name in runner.reads}
        unread = {f.name: f.default for f in fields(Training) if f.name in SHARED_SETTINGS}
        unread = {name: value for name, value in unread.items() if name not in runner.reads}
        if "training" in axes:
            axes["training"] = list(dict.fromkeys(replace(t, **unread) for t in axes["training"]))
        return axes

    def _cell(
        self, key: str, data: NamedData, contender: Contender, chosen: dict[str, Any]
    ) -> Cell:
        net, prior = (
            chosen.pop("net", NamedNetwork()),
            chosen.pop("prior", Variant(PriorSettings())),
        )
        chosen |= {"architecture": net.architecture, "prior": prior.value.resolve()}
        spec = contender.spec(data.spec, **chosen)
        if net.architecture.use:  # it has its own activations, and no layers to reparameterise
            estimator = "bbb" if "estimator" in contender.runner.reads else spec.training.estimator
            spec = replace(
                spec, activation="relu", training=replace(spec.training, estimator=estimator)
            )
        target = target_of(data.spec)
        if target.task not in contender.runner.tasks:
            able = ", ".join(name for name in METHODS if target.task in built_in(name).tasks)
            reason: str | None = f"It cannot {target.verb} {data.name}. Allowed: {able}."
        else:
            reason = contender.runner.objection(spec)
        if reason:
            raise ConfigError(f"{key}, method {contender.name}: {reason}")
        return Cell(data, contender, spec, net, swept_columns(prior))

    def _by(self, key: str, name: str, target: Target) -> dict[str, Any]:
        """Return a selection's params. The user's own metric is part of what it is."""
        from bnnbench.targets.scoring import metrics_for  # loads SciPy

        if not name:
            return {"by": target.ranked_by}
        known, own = metrics_for(target, self._entries.metrics), self._entries.metrics.get(name)
        if own and not own.better:
            raise ConfigError(f"{key}.by = {name!r}: Give that metric `better: lower` or `higher`.")
        require_known(f"{key}.by", [name], [n for n, metric in known.items() if metric.better])
        return {"by": name} | ({"metric": [*own.use.identity(), own.better]} if own else {})

    def _from_recipe(
        self, key: str, grid: Candidates, name: str, data: NamedData
    ) -> Iterator[Cell]:
        for places in _params_of(key, grid):
            given = {n: v for params in places.values() for n, v in params.items()}
            own = {n: given[n] for n in self._recipe_params(name) if n in given}
            entry = self._recipes[name](target_of(data.spec), **own)
            yield from self._combinations(name, MethodSettings.model_validate(entry), data, **own)

    def _combinations(
        self, name: str, entry: MethodSettings, data: NamedData, **own: Any
    ) -> Iterator[Cell]:
        kind = "select" if entry.select else "stack"
        key, found = f"methods.{name}.{kind}", dict[Any, Cell]()
        for grid in getattr(entry, kind):
            if nested := [each for each in grid.methods or () if self._is_combination(each)]:
                raise ConfigError(
                    f"{key}.methods = {nested[0]!r}: A candidate cannot itself select or stack. "
                    "List its candidates here instead."
                )
            cells = _transformed(key, grid, self._cells(key, grid, [data], seeds=1))
            found |= {cell.key: cell for cell in cells}
        candidates = tuple(found.values())
        specs = tuple(cell.spec for cell in candidates)
        for by, share in itertools.product(entry.by or [""], entry.validation_fraction):
            shown = self._by(f"methods.{name}", by, target_of(data.spec))
            params = Params(shown, validation_fraction=share)
            params |= {"pseudo_rows": entry.pseudo_rows} if entry.pseudo_rows else {}
            params |= {"hedge": entry.hedge} if entry.hedge else {}
            shown = {"by": params["by"], "validation_fraction": share} | own
            stated = frozenset(n for n in shown if n in entry.model_fields_set or n in own)
            runner = Runner(NoMethod, {})
            contender = Contender(name, entry.label, kind, None, params, shown, stated, runner)
            spec = contender.spec(data.spec, candidates=specs)
            yield Cell(data, contender, spec, candidates=candidates)

    def _cells(
        self, key: str, grid: Candidates, every: list[NamedData], seeds: int
    ) -> Iterator[Cell]:
        names = grid.methods or [DEFAULT_METHOD]
        known = {**METHODS, **self._recipes, **self._methods, **self._entries.given}
        require_known(f"{key}.methods", names, known)
        contenders = self._contenders(key, grid, names)
        for data, name in itertools.product(every, names):
            if name in self._recipes:
                yield from self._from_recipe(key, grid, name, data)
            elif self._is_combination(name):
                yield from self._combinations(name, self._methods[name], data)
            own = [(c, self._axes(key, grid, data, c.runner)) for c in contenders if c.name == name]
            runs = seeds * sum(math.prod(map(len, axes.values())) for _, axes in own)
            if runs > MOST_RUNS:
                raise _too_many(runs)
            cells = [
                self._cell(key, data, contender, dict(zip(axes, values, strict=True)))
                for contender, axes in own
                for values in itertools.product(*axes.values())
            ]
            yield from sorted(cells, key=self._order(grid)) if len(own) > 1 else cells

    @staticmethod
    def _order(grid: Candidates) -> Any:
        """Return a key that sorts a method's models by network, and only then by params."""
        names = [str(name) for name in grid.architectures or ()]
        place = {name: index for index, name in enumerate([*names, *grid.activation])}
        return lambda cell: [
            place.get(str(v), 0) for v in (cell.spec.architecture, cell.spec.activation)
        ]

    def models(self, key: str, grid: Grid, every: list[NamedData]) -> Iterator[Cell]:
        """Yield the models of one grid on these datasets."""
        stated = self._settings.override.seeds or grid.seeds
        usual = stated or (not grid.final and self._settings.budget.seeds) or (0,)
        for cell in _transformed(key, grid, self._cells(key, grid, every, len(usual))):
            seeds = _gap_seeds(key, cell.data, stated) or usual
            cell = _as_final(key, cell) if grid.final else cell
            cell = _throughout(cell, joint=True) if grid.joint else cell
            yield from _with_intervals(key, grid, replace(cell, seeds=seeds))

    def _study(self, key: str, grids: list[Grid]) -> Iterator[Cell]:
        seeds: dict[str, tuple[NamedData, set[int]]] = {}
        for grid in grids:
            require_known(f"{key}.datasets", grid.datasets, self._settings.datasets)
            every = [data for name in grid.datasets for data in self._entries.data(name)]
            for cell in self.models(key, grid, every):
                seeds.setdefault(cell.data.name, (cell.data, set()))[1].update(cell.seeds)
                yield cell
        added = self._settings.add_methods
        for name in [added] if isinstance(added, str) else added:
            require_known("add_methods", [name], {**METHODS, **self._recipes, **self._methods})
            for data, own in seeds.values():
                yield from self._added(name, data, sorted(own))

    def _added(self, name: str, data: NamedData, seeds: list[int]) -> Iterator[Cell]:
        """Yield a method with `compare`'s defaults, unless it cannot take this kind of target."""
        grid, target = (
            {"methods": name, "datasets": data.entry, "seeds": seeds},
            target_of(data.spec),
        )
        if not self._is_combination(name):
            runner = self._entries.method(name).contenders("add_methods", [{}])[0].runner
            if target.task not in runner.tasks:
                return
            grid = completed(grid, runner, target)
        yield from self.models("add_methods", Grid.model_validate(grid, context={}), [data])

    def studies(self) -> dict[str, list[Cell]]:
        """Return the models of each study in `run`. One that two grids name has all their seeds."""
        require_known("run", self._settings.run, self._settings.studies)
        studies, runs = {}, 0
        for name in self._settings.run:
            cells: dict[Any, Cell] = {}
            for cell in self._study(f"studies.{name}", self._settings.studies[name]):
                if (runs := runs + len(cell.seeds) * (1 + len(cell.candidates))) > MOST_RUNS:
                    raise _too_many(runs)
                first = cells.get(cell.key, cell)
                cells[cell.key] = replace(first, seeds=tuple(sorted({*first.seeds, *cell.seeds})))
            studies[name] = list(cells.values())
        return studies
