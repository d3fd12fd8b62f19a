"""Defaults, then the preset, then the user's settings; and errors that say what to change."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from bnnbench.config.dataset_schema import KINDS
from bnnbench.config.schema import Preset, Settings
from bnnbench.config.values import UnknownKeyError, advice_for
from bnnbench.config.yaml_files import read_yaml
from bnnbench.core.digests import digest
from bnnbench.core.errors import ConfigError
from bnnbench.core.wording import choices

# The folder with the Snakefile: inside the package when installed from a wheel.
_PACKAGED = Path(__file__).parents[1] / "pipeline"
WORKFLOW_ROOT = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3]
_PAPERS = Path(__file__).parents[1] / "papers"
_ABOUT_STUDIES = ("studies", "datasets", "methods", "architectures", "budget", "override")
LOCAL_CONFIG = Path("bnnbench.yaml")  # read when no other file is given


def merge(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """Merge mappings in depth. An empty entry leaves a mapping alone, and others are replaced."""
    merged = dict(base)
    for key, value in update.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping | None):
            merged[key] = merge(merged[key], value or {})
        else:
            merged[key] = value
    return merged


def _key_path(location: Sequence[str | int], settings: Any) -> str:
    """Return the key as the user wrote it: without the index of a list that they left implicit."""
    path = ""
    for part in location:
        if isinstance(settings, list) and isinstance(part, int):
            path, settings = f"{path}[{part}]", settings[part]
        elif part != "[key]" and (
            isinstance(part, str) or (isinstance(settings, dict) and part in settings)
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
    return f"{key} = {value!r}: {advice_for(error)}"


def user_settings(files: Sequence[Path], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge what the user wrote: their files, or else the local one, and then `--config`."""
    settings: dict[str, Any] = {}
    for path in files or filter(Path.exists, [LOCAL_CONFIG]):
        settings = merge(settings, read_yaml(path))
    return merge(settings, overrides)


def read_shipped(path: Path) -> dict[str, Any]:
    """Read one of bnnbench's own files. They need no strict reading, and libyaml is fast."""
    return yaml.load(path.read_bytes(), yaml.CSafeLoader)


def load_settings(user: Mapping[str, Any], with_studies: bool = True) -> Settings:
    """Return the user's settings over the defaults, the preset and the built-in studies."""
    chosen = merge(read_shipped(WORKFLOW_ROOT / "config.yaml"), user)
    if chosen["preset"] not in get_args(Preset):
        advice = choices(chosen["preset"], get_args(Preset))
        raise ConfigError(f"preset = {chosen['preset']!r}: {advice}")
    built_in = read_shipped(WORKFLOW_ROOT / "workflow" / "presets" / f"{chosen['preset']}.yaml")
    for name in ("common", chosen["preset"]) if with_studies else ():
        for path in sorted(_PAPERS.glob(f"*/{name}.yaml")):
            built_in = merge(built_in, read_shipped(path))
    for name, entry in chosen["datasets"].items() if isinstance(chosen["datasets"], dict) else ():
        if isinstance(entry, dict) and entry.keys() & KINDS:  # a whole definition, not a change
            built_in.get("datasets", {}).pop(name, None)
    settings = merge(built_in, chosen)
    own = settings["architectures"] if isinstance(settings["architectures"], dict) else {}
    try:
        return Settings.model_validate(settings, context={"architectures": own})
    except ValidationError as errors:
        lines = dict.fromkeys(_explain(error, settings) for error in errors.errors())
        raise ConfigError("\n".join(lines)) from None


def origin(files: Sequence[Path], config: Mapping[str, Any]) -> str:
    """Return a digest of which config this is, which editing its files leaves alone.

    It covers their names, the preset, and whatever `--config` says about the studies.
    """
    written, given = user_settings(files, {}), user_settings(files, config)
    changed = {key: given[key] for key in _ABOUT_STUDIES if given.get(key) != written.get(key)}
    names = [os.path.relpath(path) for path in files if path.resolve() != LOCAL_CONFIG.resolve()]
    return digest(names, given.get("preset", "quick"), repr(changed))
