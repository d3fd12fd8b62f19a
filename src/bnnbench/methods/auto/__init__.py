"""`auto`: one stack for every table, of candidates that size themselves by its rows and inputs.

They do that when they are fitted, since a plan knows a table's size only roughly. The evidence
for the recipe is in docs/results/auto.md.
"""

from typing import Any

from bnnbench.targets import Target

_SHAPED: dict[str, Any] = {"likelihood": "mixture"}
_MANY: dict[str, Any] = {"draws": 256}  # a probability costs far less than a mixture's quantiles do
_SPARSE: dict[str, Any] = {"family": "hierarchical", "logs": True}
# By the kind of target: the sampled networks, and the one candidate that is no network. Ramps are
# for kinks and steps, and the hierarchical prior for inputs that do not matter.
_CANDIDATES: dict[str, tuple[list[tuple[str, dict[str, Any]]], str]] = {
    "regression": (
        [
            ("auto-guided", _SHAPED | {"input_variance": 1.0}),
            ("auto-network", _SHAPED | {"ramps": True, "input_variance": 4.0}),
            ("auto-network", _SHAPED | _SPARSE | {"activation": "silu"}),
        ],
        "auto-gp",
    ),
    "classes": (
        [
            ("auto-guided", _MANY | {"output_variance": 4.0}),
            ("auto-network", _MANY | {"ramps": True, "input_variance": 1.0}),
            ("auto-network", _MANY | _SPARSE | {"input_variance": 4.0, "output_variance": 8.0}),
        ],
        "boosting",
    ),
}
# Only the networks hedge. The CRPS would hardly mind that a Gaussian has no mass at a bound.
_OPTIONS = {"regression": {"hedge": 3}, "classes": {}}


def _auto(target: Target, effort: float = 1.0) -> dict[str, Any]:
    networks, other = _CANDIDATES[target.task]
    grids = [{"methods": name, "params": params | {"effort": effort}} for name, params in networks]
    return {"stack": [*grids, {"methods": other}], "pseudo_rows": 0.5} | _OPTIONS[target.task]


# From the kind of target and a grid's params, an entry as it would be written under `methods`.
RECIPES = {"auto": _auto}
