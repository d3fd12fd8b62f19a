"""Checkpoint files: a trainer's snapshot, and the time that it has cost so far."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnnbench.core.errors import StoreError
from bnnbench.store import netcdf
from bnnbench.store.formats import CHECKPOINT, DamagedError

logger = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    arrays: dict[str, np.ndarray]
    done: int
    seconds: float


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint. The earlier one stays until this one is whole."""
    attributes = {"done": checkpoint.done, "seconds": checkpoint.seconds}
    netcdf.write(path, CHECKPOINT, netcdf.Contents(attributes, {"state": checkpoint.arrays}))


def read_checkpoint(path: Path) -> Checkpoint | None:
    """Return the checkpoint, if any. A damaged one is set aside, and any other stays in place."""
    try:
        with CHECKPOINT.reading(path):
            if not path.exists():
                return None
            contents = netcdf.read(path, CHECKPOINT)
            return Checkpoint(contents.groups["state"], **contents.attributes)
    except DamagedError as error:
        aside = path.replace(path.with_suffix(".damaged"))
        logger.warning("%s It is kept as %s.", error, aside)
        return None
    except StoreError as error:
        raise StoreError(f"{error} Or move it away, to start the run afresh.") from None
