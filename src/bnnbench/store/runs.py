"""What is kept of a run: the run itself, and a classifier's probes."""

from collections.abc import Collection
from pathlib import Path

from bnnbench.core.files import write_atomically
from bnnbench.core.specs import RunSpec
from bnnbench.distributions.base import FORM
from bnnbench.fitting.run import Run
from bnnbench.store import format_2, netcdf
from bnnbench.store.formats import PROBE, RUN
from bnnbench.targets import target_from_dict

_NOT_SPLITS = ("posterior", "curves")


def run_file(run: Run) -> memoryview:
    """Return a run file's bytes, with a group for the posterior, the curves and each split."""
    attributes = {
        "settings": run.spec.to_dict(),
        "target": vars(run.target),
        "transformed": [vars(target) for target in run.transformed],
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
    """Write the file whole, or not at all."""
    write_atomically(path, run_file(run))


def read_run(path: Path, only: Collection[str] | None = None) -> Run:
    """Read a run of any format. `only` names the groups to load, and the rest stay empty."""
    contents = netcdf.read(path, RUN, only)
    with RUN.reading(path):
        if contents.version != RUN.version:
            contents = format_2.upgraded(contents)
        return Run(
            spec=RunSpec.from_dict(contents.attributes["settings"]),
            target=target_from_dict(contents.attributes["target"]),
            posterior=contents.groups.get("posterior", {}),
            summary=contents.attributes["summary"],
            curves=contents.groups.get("curves", {}),
            predictions={k: v for k, v in contents.groups.items() if k not in _NOT_SPLITS},
            provenance=contents.attributes["provenance"],
            encoding=contents.attributes["encoding"],
            notes=contents.attributes["notes"],
            transformed=tuple(map(target_from_dict, contents.attributes["transformed"])),
        )


def write_probe(path: Path, sets: netcdf.Groups) -> None:
    """Write what each member of a classifier predicts for each set of inputs."""
    dimensions = {"log_probabilities": ("member", "row", "class"), "samples": ("sample", "feature")}
    netcdf.write(path, PROBE, netcdf.Contents({}, sets), dimensions | {"y": ("row",)})


def read_probe(path: Path, members: int | None = None) -> netcdf.Groups:
    """Read the first `members`' predictions, which are those of a smaller ensemble."""
    sets = netcdf.read(path, PROBE).groups
    return {
        name: arrays | {"log_probabilities": arrays["log_probabilities"][:members]}
        for name, arrays in sets.items()
    }
