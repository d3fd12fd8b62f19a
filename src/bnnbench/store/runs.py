"""Run files: the settings, the posterior, the curves and every point's prediction."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.store import netcdf
from bnnbench.store.formats import RUN

_NOT_SPLITS = ("posterior", "curves")


@dataclass(frozen=True)
class Run:
    spec: RunSpec
    posterior: dict[str, np.ndarray]
    summary: dict[str, float]
    curves: dict[str, np.ndarray]
    predictions: netcdf.Groups  # by split
    provenance: dict[str, Any] = field(default_factory=dict)  # versions, device and timing
    encoding: dict[str, Any] | None = None  # how a table's columns became inputs
    notes: dict[str, Any] | None = None  # what was done to each of them

    @property
    def target(self) -> str:
        return self.encoding["target"] if self.encoding else "y"


def write_run(path: Path, run: Run) -> None:
    attributes = {
        "settings": run.spec.to_dict(),
        "summary": run.summary,
        "provenance": run.provenance,
        "encoding": run.encoding,
        "notes": run.notes,
    }
    groups = {"posterior": run.posterior, "curves": run.curves, **run.predictions}
    dimensions: dict[str, tuple[str, ...]] = dict.fromkeys(run.predictions, ("row",))
    dimensions |= {"loss": ("epoch",), "curves": ("evaluated_epoch",)}
    dimensions["components"] = ("row", "component")
    netcdf.write(path, RUN, netcdf.Contents(attributes, groups), dimensions)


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
