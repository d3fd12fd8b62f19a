"""The settings that a method gets on a user's table, in `compare` and in the estimators."""

import math
from typing import Any

from bnnbench.config.load import WORKFLOW_ROOT, read_shipped
from bnnbench.methods.runner import Runner
from bnnbench.targets import Target

ONE_HOT_UP_TO = 50  # each further category would slow every network as much as a further column
USUAL_EFFORT = "medium"
_DEFAULTS = read_shipped(WORKFLOW_ROOT / "workflow" / "compare.yaml")
EFFORTS: dict[str, dict[str, Any]] = _DEFAULTS["efforts"]
GRIDS: dict[str, dict[str, Any]] = _DEFAULTS["grids"]
_MOST_EPOCHS = 3000
_BATCHES_AN_EPOCH = 16
_BATCH_SIZES = (32, 512)


def budget_for(rows: int, effort: str) -> dict[str, Any]:
    """Return a budget of about the effort's steps, so that time hardly grows with the rows."""
    smallest, largest = _BATCH_SIZES
    batch_size = min(max(2 ** round(math.log2(rows / _BATCHES_AN_EPOCH)), smallest), largest)
    epochs = min(math.ceil(EFFORTS[effort]["steps"] / math.ceil(rows / batch_size)), _MOST_EPOCHS)
    return {
        "training": {"epochs": epochs, "batch_size": batch_size},
        "evaluation": {"curve_every": math.ceil(epochs / 20)},
    }


def grid_for(name: str) -> dict[str, Any]:
    """Return the grid of a model that is known by this name, or else of the method itself."""
    return {"methods": name} | GRIDS.get(name, {})


def completed(grid: dict[str, Any], runner: Runner, target: Target) -> dict[str, Any]:
    """Add a network and a σ to a grid that has none, if its method reads them."""
    reads = runner.reads_for(target)
    needed = {"architectures": "1x50"} if "architecture" in reads else {}
    needed |= {"sigmas": "inferred"} if "sigma" in reads else {}
    return grid | {key: value for key, value in needed.items() if key not in grid}
