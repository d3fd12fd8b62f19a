"""Defaults, then the preset, then the user's settings; and errors that say what to change."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from bnnbench.config.schema import Preset, Settings, UnknownKeyError
from bnnbench.errors import ConfigError
from bnnbench.wording import choices

# The folder with the Snakefile.
WORKFLOW_ROOT = Path(__file__).parents[3]


class _StrictLoader(yaml.SafeLoader):
    """Refuses what PyYAML would silently read as something else."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value!r} appears twice, which would hide the first"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        is_number = node.tag.endswith((":int", ":float"))
        if is_number and re.fullmatch(r"[-+]?0[0-9_]+|.*:.*", node.value):
            problem = f"YAML reads {node.value} in base 8 or 60; write a plain decimal number"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return super().construct_scalar(node)

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        for first, second in zip(node.value, node.value[1:], strict=False):
            touching = first.end_mark.index + 1 == second.start_mark.index
            both = f"{first.value},{second.value}"
            if touching and re.fullmatch(r"[0-9]+,0[0-9]+", both):
                problem = f"{both} is two items of a list; write decimals with a point"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=first.start_mark)
        return super().construct_sequence(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _StrictLoader)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ConfigError(f"{path}, line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(content, dict | None):
        raise ConfigError(f"{path} must hold `key: value` lines, such as `preset: quick`.")
    return content or {}


def merge(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge, an empty entry leaves a mapping alone, and anything else is replaced."""
    merged = dict(base)
    for key, value in update.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping | None):
            merged[key] = merge(merged[key], value or {})
        else:
            merged[key] = value
    return merged


def _key_path(location: Sequence[str | int], settings: Any) -> str:
    """The key as the user wrote it: without the index of a list that they left implicit."""
    path = ""
    for part in location:
        if isinstance(settings, list) and isinstance(part, int):
            path, settings = f"{path}[{part}]", settings[part]
        elif part != "[key]" and (
            isinstance(part, str) or isinstance(settings, dict) and part in settings
        ):
            path = f"{path}.{part}"
            settings = settings.get(part) if isinstance(settings, dict) else None
    return path.removeprefix(".")


def _explain(error: Mapping[str, Any], settings: dict[str, Any]) -> str:
    location, value, context = error["loc"], error["input"], error.get("ctx", {})
    cause = context.get("error")
    if isinstance(cause, UnknownKeyError):
        location, value = (*location, str(cause.key)), cause.value
    key = _key_path(location, settings)
    if error["type"] == "missing":
        return f"{key} is missing. Add it."
    if error["type"] == "literal_error":
        advice = choices(value, re.findall(r"'([^']*)'", context["expected"]))
    elif error["type"] in ("model_type", "dict_type"):
        advice = "It must be a mapping of `key: value` entries."
    elif error["type"] == "too_short":
        advice = "It must have at least one entry."
    else:
        advice = str(cause or error["msg"].replace("Input should", "It must") + ".")
    return f"{key} = {value!r}: {advice}"


def load_settings(user: Mapping[str, Any]) -> Settings:
    chosen = merge(read_yaml(WORKFLOW_ROOT / "config.yaml"), user)
    if chosen["preset"] not in get_args(Preset):
        advice = choices(chosen["preset"], get_args(Preset))
        raise ConfigError(f"preset = {chosen['preset']!r}: {advice}")
    presets = WORKFLOW_ROOT / "workflow" / "presets"
    built_in = merge(
        read_yaml(presets / "common.yaml"), read_yaml(presets / f"{chosen['preset']}.yaml")
    )
    settings = merge(built_in, chosen)
    try:
        return Settings.model_validate(settings)
    except ValidationError as errors:
        raise ConfigError("\n".join(_explain(e, settings) for e in errors.errors())) from None
