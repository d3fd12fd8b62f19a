"""Probe files: what each member of a classifier believes about each set of inputs."""

from pathlib import Path

from bnnbench.store import netcdf
from bnnbench.store.formats import PROBE

_DIMENSIONS = {
    "log_probabilities": ("member", "row", "class"),
    "y": ("row",),
    "samples": ("sample", "feature"),
}


def write_probe(path: Path, sets: netcdf.Groups) -> None:
    netcdf.write(path, PROBE, netcdf.Contents({}, sets), _DIMENSIONS)


def read_probe(path: Path, members: int) -> netcdf.Groups:
    """The sets as the first `members` see them, which is how a smaller ensemble does."""
    sets = netcdf.read(path, PROBE).groups
    return {
        name: arrays | {"log_probabilities": arrays["log_probabilities"][:members]}
        for name, arrays in sets.items()
    }
