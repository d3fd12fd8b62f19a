"""From a study's grids to the specs of its models."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bnnbench.config.schema import Grid, Settings
from bnnbench.config.specs import Evaluation, RunSpec, SyntheticDataset, Training
from bnnbench.errors import ConfigError
from bnnbench.methods.registry import METHODS
from bnnbench.planning.limits import check_model_size, check_run_count
from bnnbench.wording import choices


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


def _axes(grid: Grid) -> dict[str, list]:
    return {
        "dataset": grid.datasets,
        "method": grid.methods,
        "architecture": grid.architectures,
        "activation": grid.activation,
        "protocol": grid.protocol,
        "sigma": grid.sigmas,
    }


def _refuse_nonsense(key: str, spec: RunSpec) -> None:
    training = spec.training
    if training.engine == "native" and (spec.activation, training.estimator) != ("relu", "lrt"):
        raise ConfigError(
            f"{key}.training.engine = 'native': It runs only ReLU networks with estimator 'lrt', "
            f"not {spec.activation} with {training.estimator!r}. Allowed: auto, torch, pyro."
        )


def _expand(key: str, settings: Settings, grid: Grid) -> Iterator[Cell]:
    _require_known(f"{key}.datasets", grid.datasets, list(settings.datasets))
    _require_known(f"{key}.methods", grid.methods, list(METHODS))
    training, evaluation = Training(), Evaluation()
    for budget in (settings.budget, grid, settings.override):
        training = replace(training, **budget.training.stated())
        evaluation = replace(evaluation, **budget.evaluation.stated())
    axes = _axes(grid)
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        name = point.pop("dataset")
        dataset = SyntheticDataset(**dict(settings.datasets[name]))
        spec = RunSpec(dataset=dataset, training=training, evaluation=evaluation, **point)
        _refuse_nonsense(key, spec)
        check_model_size(key, name, spec)
        yield Cell(name, spec, _seeds(settings, grid))


def expand_studies(settings: Settings) -> dict[str, list[Cell]]:
    """The models of each study in `run`. A model that two grids name gets the seeds of both."""
    _require_known("run", settings.run, list(settings.studies))
    check_run_count(
        sum(
            len(_seeds(settings, grid)) * math.prod(map(len, _axes(grid).values()))
            for name in settings.run
            for grid in settings.studies[name]
        )
    )
    studies = {}
    for name in settings.run:
        seeds: dict[tuple[str, RunSpec], set[int]] = {}
        for grid in settings.studies[name]:
            for cell in _expand(f"studies.{name}", settings, grid):
                seeds.setdefault((cell.dataset, cell.spec), set()).update(cell.seeds)
        studies[name] = [Cell(*model, tuple(sorted(chosen))) for model, chosen in seeds.items()]
    return studies
