"""What is kept of a run: the run itself, and a classifier's probes."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.files import write_atomically
from bnnbench.core.specs import RunSpec
from bnnbench.distributions.base import FORM
from bnnbench.store import netcdf
from bnnbench.store.formats import PROBE, RUN

_NOT_SPLITS = ("posterior", "curves")


@dataclass(frozen=True)
class Run:
    spec: RunSpec
    posterior: dict[str, np.ndarray]  # the method's state; empty if it keeps none
    summary: dict[str, float]
    curves: dict[str, np.ndarray]
    predictions: netcdf.Groups  # by split, as `core.points` has them
    provenance: dict[str, Any] = field(default_factory=dict)  # versions, device and timing
    encoding: dict[str, Any] | None = None  # how a table's columns became inputs
    notes: dict[str, Any] | None = None  # what was done to each of them

    @property
    def target(self) -> str:
        return self.encoding["target"] if self.encoding else "y"


def run_file(run: Run) -> memoryview:
    """With a group for the posterior, for the curves and for each split."""
    attributes = {
        "settings": run.spec.to_dict(),
        "summary": run.summary,
        "provenance": run.provenance,
        "encoding": run.encoding,
        "notes": run.notes,
    }
    groups = {"posterior": run.posterior, "curves": run.curves, **run.predictions}
    dimensions: dict[str, tuple[str, ...]] = {
        f"curves/{name}": ("epoch" if name == "loss" else "evaluated_epoch",) for name in run.curves
    }
    for split, points in run.predictions.items():
        for name, values in points.items():
            if not name.startswith(FORM):
                axes = ("row", "member", "class") if values.ndim > 2 else ("row", "component")
                dimensions[f"{split}/{name}"] = axes[: values.ndim]
    return netcdf.encoded(RUN, netcdf.Contents(attributes, groups), dimensions)


def write_run(path: Path, run: Run) -> None:
    """Whole or not at all."""
    write_atomically(path, run_file(run))


def read_run(path: Path, only: Collection[str] | None = None) -> Run:
    """`only` names the parts to load: `posterior`, `curves`, or splits. The rest stay empty."""
    contents = netcdf.read(path, RUN, only)
    with RUN.reading(path):
        return Run(
            spec=RunSpec.from_dict(contents.attributes["settings"]),
            posterior=contents.groups.get("posterior", {}),
            summary=contents.attributes["summary"],
            curves=contents.groups.get("curves", {}),
            predictions={k: v for k, v in contents.groups.items() if k not in _NOT_SPLITS},
            provenance=contents.attributes["provenance"],
            encoding=contents.attributes["encoding"],
            notes=contents.attributes["notes"],
        )


def write_probe(path: Path, sets: netcdf.Groups) -> None:
    """What each member of a classifier believes about each set of inputs."""
    dimensions = {"log_probabilities": ("member", "row", "class"), "samples": ("sample", "feature")}
    netcdf.write(path, PROBE, netcdf.Contents({}, sets), dimensions | {"y": ("row",)})


def read_probe(path: Path, members: int | None = None) -> netcdf.Groups:
    """The sets as the first `members` see them, which is how a smaller ensemble does."""
    sets = netcdf.read(path, PROBE).groups
    return {
        name: arrays | {"log_probabilities": arrays["log_probabilities"][:members]}
        for name, arrays in sets.items()
    }
