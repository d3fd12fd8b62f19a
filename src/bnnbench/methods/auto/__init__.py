"""`auto`: one stack for every table, of candidates that size themselves by its rows and inputs.

They do that when they are fitted, since a plan knows a table's size only roughly. docs/auto.md has
the evidence for the recipe.
"""

from typing import Any

from bnnbench.targets import Target

_KINKS = {"ramps": True, "input_variance": 4.0}
_CURVES = {"activation": "silu", "family": "hierarchical"}  # and inputs that do not matter
# By the kind of target: the sampled networks, and the one candidate that is no network.
_CANDIDATES: dict[str, tuple[list[tuple[str, dict[str, Any]]], str]] = {
    "regression": (
        [
            ("auto-guided", {"likelihood": "mixture", "input_variance": 1.0}),
            ("auto-network", {"likelihood": "mixture"} | _KINKS),
            ("auto-network", {"likelihood": "mixture"} | _CURVES),
        ],
        "auto-gp",  # for few rows
    ),
    "classes": (
        [
            ("auto-guided", {"output_variance": 4.0, "combining": "pooled"}),
            ("auto-network", {"output_variance": 4.0} | _KINKS),
            ("auto-network", {"output_variance": 8.0} | _CURVES),
        ],
        "boosting",
    ),
}


def _auto(target: Target, effort: float = 1.0) -> dict[str, Any]:
    networks, other = _CANDIDATES[target.task]
    grids = [{"methods": name, "params": params | {"effort": effort}} for name, params in networks]
    return {"stack": [*grids, {"methods": other}], "pseudo_rows": 0.5}


# From the kind of target and a grid's params, an entry as it would be written under `methods`.
RECIPES = {"auto": _auto}
