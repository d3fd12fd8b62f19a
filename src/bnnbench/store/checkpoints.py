"""Checkpoint files: a trainer's snapshot, and the time that it has cost so far."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnnbench.core.errors import StoreError
from bnnbench.store import netcdf
from bnnbench.store.formats import CHECKPOINT

logger = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    arrays: dict[str, np.ndarray]
    done: int
    seconds: float


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    attributes = {"done": checkpoint.done, "seconds": checkpoint.seconds}
    netcdf.write(path, CHECKPOINT, netcdf.Contents(attributes, {"state": checkpoint.arrays}))


def read_checkpoint(path: Path) -> Checkpoint | None:
    """None if there is no checkpoint. One that cannot be read is set aside."""
    if not path.exists():
        return None
    try:
        contents = netcdf.read(path, CHECKPOINT)
        with CHECKPOINT.reading(path):
            return Checkpoint(contents.groups["state"], **contents.attributes)
    except StoreError as error:
        aside = path.replace(path.with_suffix(".damaged"))
        logger.warning("%s It is kept as %s.", error, aside)
        return None
