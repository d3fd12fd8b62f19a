"""Turning a run file of format 2 (commit 2d0aa94) or earlier into one of today's format."""

from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import TOP_LEVEL_PARAMS
from bnnbench.store.netcdf import Contents
from bnnbench.targets import make_target


def _settings(old: dict[str, Any]) -> dict[str, Any]:
    """Move five settings under `params`, without the placeholders of methods that lack them."""
    params = {
        name: old[name]
        for name, placeholder in TOP_LEVEL_PARAMS.items()
        if old.get(name) not in (None, placeholder)
    }
    candidates = old.get("candidates")
    return {name: value for name, value in old.items() if name not in TOP_LEVEL_PARAMS} | {
        "params": params | (old.get("params") or {}),
        "candidates": candidates and [_settings(each) for each in candidates],
    }


def _state(old: Arrays, settings: dict[str, Any]) -> Arrays:
    """Three samplers kept their draws of σ as `sigmas`, also where they were part of a stack."""
    parts = {f"{index}.": each for index, each in enumerate(settings["candidates"] or ())}
    state = dict(old)
    for prefix, own in (parts or {"": settings}).items():
        if not own.get("use") and f"{prefix}sigmas" in state:
            state[f"{prefix}sigma"] = state.pop(f"{prefix}sigmas")
    if settings["method"] == "mfvi" and state:
        # Format 1 drew each row's noise by its place, and its runs go on predicting as they did.
        state.setdefault("noise_by_row", np.array(0))
    return state


def upgraded(old: Contents) -> Contents:
    """Return the same run in format 3, where the target is apart from the inputs' encoding."""
    attributes, encoding = dict(old.attributes), dict(old.attributes["encoding"] or {})
    target = make_target(encoding.pop("target", "y"), encoding.pop("classes", []))
    scaling = encoding.pop("target_mean", 0.0), encoding.pop("target_scale", 1.0)
    attributes["target"] = vars(target.with_scaling(*scaling))
    attributes["transformed"] = []
    attributes |= {"settings": _settings(attributes["settings"]), "encoding": encoding or None}
    attributes["provenance"].setdefault("core_seconds", attributes["provenance"].get("seconds"))
    state = _state(old.groups.get("posterior", {}), attributes["settings"])
    return Contents(attributes, old.groups | {"posterior": state})
