"""From a study's grids to the specs of its models."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from bnnbench.config.dataset_schema import LabelledSettings
from bnnbench.config.schema import Grid, Settings
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import Evaluation, LayerPrior, Prior, RunSpec, Sampling, Sigma, Training
from bnnbench.core.wording import choices, listing
from bnnbench.methods import objections
from bnnbench.methods.registry import METHODS, OPTIONAL_SETTINGS
from bnnbench.planning.limits import check_model_size, check_run_count


@dataclass(frozen=True)
class Cell:
    """One model of a study."""

    dataset: str
    spec: RunSpec  # of seed 0
    seeds: tuple[int, ...]


def _require_known(key: str, given: list[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise ConfigError(f"{key} = {name!r}: {choices(name, known)}")


def _seeds(settings: Settings, grid: Grid) -> tuple[int, ...]:
    return settings.override.seeds or grid.seeds or settings.budget.seeds or (0,)


def _prior(grid: Grid) -> Prior | None:
    if grid.prior is None:
        return None
    prior = Prior(**{role: LayerPrior(**dict(layer)) for role, layer in grid.prior})
    return None if prior == Prior() else prior


def _axes(settings: Settings, grid: Grid, method: str) -> dict[str, list[Any]]:
    """The values of each setting. Those that the method does not read keep a neutral default."""

    def budgeted(defaults: Any, section: str) -> list[Any]:
        for budget in (settings.budget, grid, settings.override):
            defaults = replace(defaults, **getattr(budget, section).stated())
        return [defaults]

    axes: dict[str, list[Any]] = {
        "dataset": grid.datasets,
        "method": [method],
        "architecture": grid.architectures,
        "activation": grid.activation,
        "protocol": grid.protocol,
        "members": grid.members,
        "anchoring": grid.anchoring,
        "dropout_rate": grid.dropout_rate,
        "sigma": grid.sigmas or [Sigma()],
        "max_rows": [grid.max_rows],
        "prior": [_prior(grid)],
        "training": budgeted(Training(), "training"),
        "evaluation": budgeted(Evaluation(), "evaluation"),
        "sampling": budgeted(Sampling(), "sampling"),
    }
    if "particles" not in METHODS[method].settings:
        axes["training"] = [replace(axes["training"][0], particles=1, estimator="lrt")]
    unread = set(OPTIONAL_SETTINGS) - set(METHODS[method].settings)
    return {name: values for name, values in axes.items() if name not in unread}


def _check(key: str, settings: Settings, grid: Grid) -> None:
    _require_known(f"{key}.datasets", grid.datasets, list(settings.datasets))
    _require_known(f"{key}.methods", grid.methods, list(METHODS))
    for name in grid.datasets:
        has_classes = isinstance(settings.datasets[name], LabelledSettings)
        if has_classes and grid.sigmas:
            raise ConfigError(f"{key} sets `sigmas`, but {name} has classes and no σ. Remove it.")
        if not has_classes and not grid.sigmas:
            raise ConfigError(f"{key}.sigmas is missing. Add it.")
    for setting in OPTIONAL_SETTINGS:
        readers = [name for name, method in METHODS.items() if setting in method.settings]
        is_stated = setting in grid.model_fields_set | grid.training.model_fields_set
        if is_stated and not set(readers) & set(grid.methods):
            raise ConfigError(
                f"{key} sets `{setting}`, which means nothing to {listing(grid.methods, 'or')}. "
                f"Remove it, or use a method that reads it: {', '.join(readers)}."
            )


def _expand(key: str, settings: Settings, grid: Grid) -> Iterator[Cell]:
    for name in grid.datasets:
        dataset = settings.datasets[name].resolve(f"datasets.{name}")
        for method in grid.methods:
            axes = _axes(settings, grid, method)
            axes["dataset"] = [dataset]
            for values in itertools.product(*axes.values()):
                spec = RunSpec(**dict(zip(axes, values, strict=True)))
                if reason := objections.task(spec) or METHODS[method].objection(spec):
                    raise ConfigError(f"{key}, method {method}: {reason}")
                check_model_size(key, name, spec)
                yield Cell(name, spec, _seeds(settings, grid))


def expand_studies(settings: Settings) -> dict[str, list[Cell]]:
    """The models of each study in `run`. A model that two grids name gets the seeds of both."""
    _require_known("run", settings.run, list(settings.studies))
    runs = 0
    for name in settings.run:
        for grid in settings.studies[name]:
            _check(f"studies.{name}", settings, grid)
            sizes = (map(len, _axes(settings, grid, method).values()) for method in grid.methods)
            runs += len(_seeds(settings, grid)) * sum(map(math.prod, sizes))
    check_run_count(runs)
    studies = {}
    for name in settings.run:
        seeds: dict[tuple[str, RunSpec], set[int]] = {}
        for grid in settings.studies[name]:
            for cell in _expand(f"studies.{name}", settings, grid):
                seeds.setdefault((cell.dataset, cell.spec), set()).update(cell.seeds)
        studies[name] = [Cell(*model, tuple(sorted(chosen))) for model, chosen in seeds.items()]
    return studies
