"""One colour for each method, and ordered shades of it for a method's models."""

import itertools
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_rgb

from bnnbench.methods.registry import METHODS
from bnnbench.planning.study import Study, StudyModel

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
# For the built-in methods in their order, so that each has its colour in every study. They are
# Okabe and Ito's, and then Tol's.
_BUILT_IN = [
    *("#0072B2", "#999933", "#882255", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#663333"),
    *("#000000", "#999999", "#332288", "#56B4E9", "#AA4499", "#44AA99", "#EE3377", "#117733"),
    "#BBBBBB",
]
_LIGHTEST, _DARKEST = 0.45, -0.45  # the share of white, or of black, in a shade


def method_colours(study: Study) -> dict[str, str]:
    """Return each method's colour, by its name. A user's gets the clearest that is left."""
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
    """Return shades from light to dark. A method that is alone may change its hue too."""
    if count == 1:
        return [colour]
    if is_alone:
        return list(map(tuple, mpl.colormaps["viridis"](np.linspace(0.85, 0.05, count))))
    rgb = np.array(to_rgb(colour))
    shares = np.linspace(_LIGHTEST, _DARKEST, count)
    return [tuple(rgb + abs(share) * ((share > 0) - rgb)) for share in shares]


def style_of(study: Study, model: StudyModel) -> dict[str, Any]:
    """Return a model's `color` and `linestyle`. Beside fixed σs, an inferred one is dashed."""
    colours, method = method_colours(study), model.coordinates["method"]
    kin = [
        m for m in study.models if (m.dataset, m.coordinates["method"]) == (model.dataset, method)
    ]
    fixed = {each.spec.sigma.value for each in kin} - {None}
    families = list(dict.fromkeys(each.label_without("sigma_spec") for each in kin))

    def place(each: StudyModel) -> tuple[int, float]:
        sigma = (each.spec.sigma.value or np.inf) if len(fixed) > 1 else 0
        return families.index(each.label_without("sigma_spec")), sigma

    order = sorted(set(map(place, kin)))
    own = shades(colours[method], len(order), is_alone=len(colours) == 1)
    is_dashed = fixed and model.spec.sigma.value is None
    return {"color": own[order.index(place(model))], "linestyle": "--" if is_dashed else "-"}
