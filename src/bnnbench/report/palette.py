"""One colour for each method, and ordered shades of it for a method's models."""

import itertools
from collections import defaultdict
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_rgb

from bnnbench.methods.registry import METHODS
from bnnbench.planning.study import Study
from bnnbench.report.plot import COLOURS

# For the built-in methods in their order, so that each has its colour in every study. They are
# Okabe and Ito's, and then Tol's.
_BUILT_IN = [
    *("#0072B2", "#999933", "#882255", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#663333"),
    *("#000000", "#999999", "#332288", "#56B4E9", "#AA4499", "#44AA99", "#EE3377", "#117733"),
    "#BBBBBB",
]
_LIGHTEST, _DARKEST = 0.45, -0.45  # the share of white, or of black, in a shade


def method_colours(study: Study) -> dict[str, str]:
    """By the method's name in the config. The user's get the clearest colours that are left."""
    kinds = {model.coordinates["method"]: model.spec.method for model in study.models}
    reserved = dict(zip(METHODS, _BUILT_IN, strict=False))
    found: dict[str, str] = {}
    for name in sorted(kinds, key=lambda name: name != kinds[name]):  # before any alias of it
        if kinds[name] in reserved:
            found[name] = reserved.pop(kinds[name])
    every = list(dict.fromkeys([*COLOURS, *_BUILT_IN]))
    free = itertools.chain([c for c in every if c not in found.values()], itertools.cycle(every))
    return {name: found.get(name) or next(free) for name in kinds}


def shades(colour: str, count: int, is_alone: bool) -> list[Any]:
    """From light to dark. With no other method to be told from, the hue may change too."""
    if count == 1:
        return [colour]
    if is_alone:
        return list(map(tuple, mpl.colormaps["viridis"](np.linspace(0.85, 0.05, count))))
    rgb = np.array(to_rgb(colour))
    shares = np.linspace(_LIGHTEST, _DARKEST, count)
    return [tuple(rgb + abs(share) * ((share > 0) - rgb)) for share in shares]


def styles(study: Study, dataset: str) -> dict[str, dict[str, Any]]:
    """Each model's `color` and `linestyle`, by name. Beside fixed σs, the inferred is dashed."""
    colours, found = method_colours(study), {}
    by_method = defaultdict(list)
    for model in study.models_on(dataset):
        by_method[model.coordinates["method"]].append(model)
    for method, models in by_method.items():
        fixed = {model.spec.sigma.value for model in models} - {None}
        families = list(dict.fromkeys(model.label_without("sigma_spec") for model in models))
        places = [
            (
                families.index(model.label_without("sigma_spec")),
                (model.spec.sigma.value or np.inf) if len(fixed) > 1 else 0,
            )
            for model in models
        ]
        order = sorted(set(places))
        own = shades(colours[method], len(order), is_alone=len(colours) == 1)
        for model, place in zip(models, places, strict=True):
            is_dashed = bool(fixed) and model.spec.sigma.value is None
            found[model.name] = {
                "color": own[order.index(place)],
                "linestyle": "--" if is_dashed else "-",
            }
    return found
