"""The config's named datasets, networks, metrics and methods, each resolved once for all grids."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from bnnbench.config.dataset_schema import DatasetSettings, OpenMLSettings, TaskSettings
from bnnbench.config.schema import MethodSettings, Settings
from bnnbench.config.uses import SCALARS, Definition, Signature
from bnnbench.config.values import Variant
from bnnbench.core.digests import digest
from bnnbench.core.errors import ConfigError, UserCodeError
from bnnbench.core.specs import (
    TOP_LEVEL_PARAMS,
    Architecture,
    Dataset,
    OwnMetric,
    Params,
    RunSpec,
    Use,
)
from bnnbench.core.splits import FIXED_COLUMNS
from bnnbench.core.wording import choices
from bnnbench.methods.registry import METHODS, built_in
from bnnbench.methods.runner import Runner

Columns = dict[str, Any]  # the values of settings, by the last part of their key


def plain(value: Any) -> Any:
    """Return a setting's value as one cell of a table."""
    return value if isinstance(value, bool | int | float | str) else json.dumps(value)


def swept_columns(variant: Variant[Any], values: Any = None) -> Columns:
    """Return the values that a variant took from lists, by as much of each key as tells it."""
    columns, ends = {}, [path[-1] for path in dict.fromkeys(variant.swept)]
    for path in variant.swept:
        value = values if path[0] == "params" and values is not None else variant.value
        for key in path[1:] if value is values else path:
            value = value[key] if isinstance(value, dict) else getattr(value, key)
        columns["_".join(path[-2:] if ends.count(path[-1]) > 1 else path[-1:])] = plain(value)
    return columns


def _name_endings(variants: Sequence[Columns]) -> list[str]:
    """Return an ending for each variant's file name. Those that would be alike get a digest."""
    words = ([f"{key}={value}" for key, value in columns.items()] for columns in variants)
    safe = ([re.sub(r"[^\w.=+-]+", "_", word, flags=re.ASCII) for word in each] for each in words)
    names = ["-".join(["", *each]) for each in safe]
    counts = Counter(map(str.lower, names))
    return [
        each if counts[each.lower()] == 1 else f"{each}-{digest(columns)}"
        for each, columns in zip(names, variants, strict=True)
    ]


def _variant_label(label: str | None, columns: Columns) -> str | None:
    return label and ", ".join([label, *(f"{key}={value}" for key, value in columns.items())])


def require_known(key: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a name that is not among those known, with a guess at what was meant."""
    for name in given:
        if name not in known:
            raise ConfigError(f"{key} = {name!r}: {choices(name, known)}")


@dataclass(frozen=True)
class NamedData:
    """One dataset. An entry with lists in it gives several."""

    entry: str
    name: str
    short_name: str
    label: str | None
    spec: Dataset
    settings: DatasetSettings | None  # None for a table that is given from Python
    columns: Columns


@dataclass(frozen=True)
class NamedNetwork:
    """A built-in architecture, or one variant of an entry under `architectures`."""

    architecture: Architecture = field(default_factory=Architecture)
    label: str | None = None
    columns: Columns = field(default_factory=dict)


class NoMethod:
    """Reads no settings. It stands for a combination, and for a method that cannot be loaded."""

    def fit(self) -> None: ...

    def predict(self) -> None: ...


@dataclass(frozen=True)
class Contender:
    """A method with one value for each of its params."""

    name: str  # in the config
    label: str | None
    method: str  # as a spec has it
    use: Use | None
    params: Params  # likewise
    shown: Columns  # every param, defaults included
    stated: frozenset[str]
    runner: Runner

    def spec(self, dataset: Dataset, **settings: Any) -> RunSpec:
        return RunSpec(dataset, method=self.method, params=self.params, use=self.use, **settings)


@dataclass(frozen=True)
class MethodEntry:
    """A built-in method, or one of the user's, before it has params."""

    name: str
    method: str
    use: Use | None
    signature: Signature | None  # None if it could not be loaded
    settings: MethodSettings | None = None

    def _contender(self, key: str, stated: Params) -> Contender:
        use, runner = self.use, Runner(NoMethod, {})
        params = values = dict(stated)
        if self.signature:
            self.signature.require(key, self.name, stated)
            defaults = self.signature.defaults
            values = {n: v for n, v in defaults.items() if isinstance(v, SCALARS)} | stated
            # A default is part of the code, so stating it makes no other run.
            params = {
                name: value
                for name, value in values.items()
                if repr(value) != repr(defaults.get(name, ...))
                or (not use and name in TOP_LEVEL_PARAMS)
            }
            try:
                made = Runner(self.signature.target, params, use.reference if use else "")
                made.reads  # noqa: B018  # checked here, where a fault spares the other runs
                runner = made
            except UserCodeError as error:
                use = Use(self.method, failure=str(error))
            # A param whose default is a word stays text, whatever it is given.
            values |= {n: str(v) for n, v in values.items() if isinstance(defaults.get(n), str)}
        label = self.settings.label if self.settings else None
        shown = {name: plain(value) for name, value in values.items()}
        kept = (Params(params), shown, frozenset(stated), runner)
        return Contender(self.name, label, self.method, use, *kept)

    def _checked(self, key: str, params: dict[str, Any]) -> Params:
        return self.signature.checked(key, self.name, params) if self.signature else Params(params)

    def takes(self, name: str) -> bool:
        return not self.signature or self.signature.takes(name)

    def contenders(self, key: str, grids: list[dict[str, dict[str, Any]]]) -> list[Contender]:
        """Combine each set of its own params with each of a grid's, which are given by key."""
        found: dict[Params, None] = {}
        for own in self.settings.params if self.settings else [Variant({})]:
            base = self._checked(f"methods.{self.name}.params", own.value)
            for grid in grids:
                stated = Params(base)
                for where, params in grid.items():
                    stated |= self._checked(
                        where, {n: v for n, v in params.items() if self.takes(n)}
                    )
                found[stated] = None
        return [self._contender(key, stated) for stated in found]


class Entries:
    """The config's named entries. Only those in use are resolved, so no other file is read."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.given: dict[str, MethodEntry] = {}  # methods that are given from Python
        self.data: Callable[[str], list[NamedData]] = cache(self._data)
        self.nets: Callable[[Architecture | str], list[NamedNetwork]] = cache(self._nets)
        self.method: Callable[[str], MethodEntry] = cache(self._method)
        self.metrics = dict(self._metrics())

    def _resolved(self, key: str, entry: DatasetSettings) -> Dataset:
        """A plan needs a table's classes, so a user's table on OpenML is fetched at once."""
        if isinstance(entry, OpenMLSettings | TaskSettings):
            return entry.fetched(key, Path(self.settings.data_dir).expanduser())
        return entry.resolve(key)

    def _data(self, name: str) -> list[NamedData]:
        variants = self.settings.datasets[name]
        specs = [self._resolved(f"datasets.{name}", variant.value) for variant in variants]
        swept = [
            swept_columns(variant, spec.use.params if hasattr(spec, "use") else None)
            for variant, spec in zip(variants, specs, strict=True)
        ]
        endings, found = _name_endings(swept), []
        for (entry, _), spec, columns, ending in zip(variants, specs, swept, endings, strict=True):
            names = (name + ending, (entry.short_name or name) + ending)
            label = _variant_label(entry.label, columns)
            found.append(NamedData(name, *names, label, spec, entry, columns))
        return found

    def _nets(self, name: Architecture | str) -> list[NamedNetwork]:
        if isinstance(name, Architecture):
            return [NamedNetwork(name)]
        found = []
        for variant in self.settings.architectures[name]:
            use = variant.value.resolve_use(f"architectures.{name}", given=2)
            columns = swept_columns(variant, use.params)
            found.append(
                NamedNetwork(Architecture(name=name, use=use), variant.value.label, columns)
            )
        return found

    def _method(self, name: str) -> MethodEntry:
        """Resolve a name. The user's entries come first, so a new built-in changes nothing."""
        if name in self.given:
            return self.given[name]
        entry = self.settings.methods.get(name)
        method = str(entry.use) if entry else name
        if method in METHODS:
            return MethodEntry(name, method, None, Signature(built_in(method)), entry)
        found = Definition.load(method)
        return MethodEntry(name, method, found.use, found.signature, entry)

    def _metrics(self) -> Iterator[tuple[str, OwnMetric]]:
        for name, variants in self.settings.metrics.items():
            from bnnbench.targets.scoring import BUILT_IN_NAMES  # loads SciPy

            if name in BUILT_IN_NAMES.union(FIXED_COLUMNS):
                raise ConfigError(f"metrics.{name}: bnnbench uses that name. Choose another.")
            uses = [variant.value.resolve_use(f"metrics.{name}", given=2) for variant in variants]
            swept = [swept_columns(v, use.params) for v, use in zip(variants, uses, strict=True)]
            endings = _name_endings(swept)
            for (entry, _), use, columns, ending in zip(
                variants, uses, swept, endings, strict=True
            ):
                label = _variant_label(entry.label, columns)
                yield name + ending, OwnMetric(use, entry.better, label, entry.task)
