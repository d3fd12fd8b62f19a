"""The settings of one fit that is asked for from Python, where there is no config file."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from bnnbench.config.load import load_settings, merge
from bnnbench.config.uses import Signature
from bnnbench.config.yaml_files import as_plain
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import Params, RunSpec, TableDataset, Use
from bnnbench.methods.auto import RECIPES
from bnnbench.methods.registry import METHODS
from bnnbench.planning import defaults
from bnnbench.planning.entries import Entries, MethodEntry, NamedData, require_known
from bnnbench.planning.grids import Grids
from bnnbench.targets import target_of

_NAME = "estimator"  # of the study, its dataset, and a `select` or `stack` in it
_COMBINATIONS = ("select", "stack")
_NOT_FOR_ONE_FIT = {"methods": "Use `method`", "seeds": "Use `random_state`"}
_NOT_FOR_ONE_FIT |= dict.fromkeys(("datasets", "final"), "Remove it")


def _copy_of(instance: Any) -> Any:
    return copy.deepcopy(instance)


def _arguments_of(instance: Any) -> dict[str, Any] | None:
    """Return the arguments that would make an instance again, if they can be told and stored."""
    signature = Signature(type(instance))
    try:
        found = {name: getattr(instance, name) for name in signature.arguments}
        changed = {n: v for n, v in found.items() if v is not signature.defaults.get(n, ...)}
        return None if signature.takes_any else as_plain(changed)
    except (AttributeError, ConfigError):
        return None


def _given(method: Any) -> MethodEntry:
    """Make an entry for a user's class, or for an instance, of which each fit gets a copy."""
    is_instance = hasattr(method, "fit") and not inspect.isclass(method)
    if not is_instance and not callable(method):
        raise ConfigError(
            f"method = {method!r}: Give a name such as 'auto', or an object with `fit` and "
            "`predict`."
        )
    kind = type(method) if is_instance else method
    name = getattr(kind, "__name__", type(kind).__name__)
    reference = f"{kind.__module__}:{name}"
    if not is_instance:
        return MethodEntry(name, reference, Use(reference, factory=method), Signature(method))
    arguments, factory = _arguments_of(method), partial(_copy_of, method)
    # A name alone says that nothing could make the instance again, so its model is not saved.
    named = name if arguments is None else reference
    use = Use(named, params=Params(arguments or {}), factory=factory)
    return MethodEntry(name, reference, use, Signature(factory))


class _Config:
    """The methods and grids that stand for a `method` argument."""

    def __init__(self, dataset: TableDataset) -> None:
        self._target = target_of(dataset)
        self.entries = Entries(load_settings({}, with_studies=False))
        self.combinations: dict[str, Any] = {}

    def _name(self, method: Any) -> str:
        if isinstance(method, str) and not {".", ":"} & set(method):
            require_known("method", [method], [*RECIPES, *METHODS, *defaults.GRIDS])
            return method
        entry = self.entries.method(method) if isinstance(method, str) else _given(method)
        if entry.use and entry.use.failure:
            raise ConfigError(entry.use.failure)
        name = entry.name + "'" * len(self.entries.given)  # two candidates may be of one class
        self.entries.given[name] = replace(entry, name=name)
        return name

    def _candidates(self, listed: Any) -> list[dict[str, Any]]:
        grids = []
        for each in listed if isinstance(listed, list | tuple) else [listed]:
            grid = dict(each) if isinstance(each, Mapping) else {"methods": each}
            methods = grid.pop("methods", None)
            grids += [
                self.grid(method, grid)
                for method in (methods if isinstance(methods, list) else [methods])
            ]
        return grids

    def grid(self, method: Any, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the grid of a method, with the defaults for all that `params` leaves out."""
        if isinstance(method, Mapping):
            lists = {key: self._candidates(method[key]) for key in _COMBINATIONS if key in method}
            self.combinations[_NAME] = as_plain({**method, **lists})
            return {"methods": _NAME} | as_plain(params)
        grid = merge(defaults.grid_for(self._name(method)), as_plain(params))
        if grid["methods"] in RECIPES:
            return grid
        entry = self.entries.method(grid["methods"])
        own = {n: v for n, v in (grid | grid.get("params", {})).items() if entry.takes(n)}
        # A sweep among candidates has lists, and its first values tell what the method reads.
        own = {n: v[0] if isinstance(v, list) and v else v for n, v in own.items()}
        (contender,) = entry.contenders("params", [{"params": own}])
        if contender.use and contender.use.failure:
            raise ConfigError(contender.use.failure)
        return defaults.completed(grid, contender.runner, self._target)


def single_run(method: Any, params: Any, dataset: TableDataset, rows: int) -> RunSpec:
    """Return the settings with which `method` is fitted to all the rows of a table.

    `params` takes what a study's grid would. `method` is a built-in name, "file.py:Name", a class,
    an instance, or a mapping with `select` or `stack`.
    """
    if not isinstance(params, Mapping):
        raise ConfigError(f"params = {params!r}: Give a dict, such as {{'chains': 8}}.")
    for key in params.keys() & _NOT_FOR_ONE_FIT:
        raise ConfigError(f"params.{key} is for a study. {_NOT_FOR_ONE_FIT[key]}.")
    config = _Config(dataset)
    try:
        grid = config.grid(method, params) | {"datasets": _NAME, "final": True}
        budget = defaults.budget_for(rows, defaults.USUAL_EFFORT)
        entries = config.entries
        settings = {"methods": config.combinations, "studies": {_NAME: grid}, "budget": budget}
        entries.settings = load_settings(settings, with_studies=False)
        data = NamedData(_NAME, "this target", _NAME, None, dataset, None, {})
        cells = list(Grids(entries).models("params", entries.settings.studies[_NAME][0], [data]))
    except ConfigError as error:
        message = str(error).replace(f"studies.{_NAME}", "params")
        raise ConfigError(message.replace(f"methods.{_NAME}", "method")) from None
    if len(cells) > 1:
        raise ConfigError(
            f"params describes {len(cells)} models, since a list is a sweep. Give one value for "
            "each key, and put a list that is one value inside another list."
        )
    return cells[0].spec
