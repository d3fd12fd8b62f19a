"""A table that the config asks for: which of a study's models stands in each of its cells."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bnnbench.core.errors import ConfigError
from bnnbench.core.wording import listing
from bnnbench.planning.entries import require_known
from bnnbench.planning.study import AnyModel, StudyModel

METRIC = "metric"  # as `columns`, it puts the metrics side by side

Place = tuple[Any, ...]


def setting_of(model: StudyModel, name: str) -> Any:
    """Return a coordinate, or for `model` what tells it from the others on its dataset."""
    return {**model.coordinates, "model": model.entrant, "dataset": model.dataset}[name]


def as_text(setting: Any) -> str:
    """Return a setting as text, in which a number keeps every digit that was typed."""
    return str(setting).removesuffix(".0") if isinstance(setting, float) else str(setting)


def _is_among(value: Any, wanted: Sequence[Any]) -> bool:
    """σ and the architecture are text among the coordinates, however YAML read them."""
    return value in wanted or value in map(as_text, wanted)


def placed(
    layout: Mapping[str, Any], models: Sequence[AnyModel]
) -> dict[tuple[Place, Place], list[AnyModel]]:
    """Return the models by row and column, in the study's order."""
    found = defaultdict(list)
    for model in models:
        if all(_is_among(setting_of(model, n), wanted) for n, wanted in layout["only"].items()):
            row, column = (
                tuple(setting_of(model, name) for name in layout[axis] if name != METRIC)
                for axis in ("rows", "columns")
            )
            found[row, column].append(model)
    return found


def check_layout(
    key: str, layout: Mapping[str, Any], models: Sequence[StudyModel], metrics: Collection[str]
) -> None:
    """Refuse an unknown name, and a cell that several models would share."""
    known = ["model", *models[0].coordinates]
    require_known(f"{key}.metrics", layout["metrics"] or (), metrics)
    for part in ("rows", "columns", "only"):
        require_known(f"{key}.{part}", layout[part], [*known, *[METRIC] * (part == "columns")])
    for name, wanted in layout["only"].items():
        values = list(dict.fromkeys(setting_of(model, name) for model in models))
        for each in (w for w in wanted if not any(_is_among(value, [w]) for value in values)):
            raise ConfigError(f"{key}.only.{name} = {each!r}: The study has {listing(values)}.")
    if not (cells := placed(layout, models)):
        raise ConfigError(f"{key}.only: No model has all of these. Remove one.")
    for first, second, *_ in (own for own in cells.values() if len(own) > 1):
        differing = [n for n in known[1:] if setting_of(first, n) != setting_of(second, n)]
        raise ConfigError(
            f"{key}: {first.name} and {second.name} would share a cell. Add "
            f"{listing(differing or ['model'], 'or')} to `rows` or `columns`, or set `only`."
        )
