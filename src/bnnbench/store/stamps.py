"""Stamps: how Snakemake learns that files with fixed names are up to date.

A stamp is named after a digest of what went into some files, and lists those files. Only one
stamp of a stage exists at a time, so settings A, then B, then A again rebuild A's files.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bnnbench.core.files import locked, write_atomically


def write_stamp(stamp: Path, files: Iterable[Path]) -> None:
    write_atomically(stamp, "".join(f"{os.path.relpath(f, stamp.parent)}\n" for f in files))


@contextmanager
def stamping(stamp: Path) -> Iterator[list[Path]]:
    """Retire the stamps beside `stamp`; add what is written to the list, and it gets stamped."""
    with locked(stamp.parent / "lock"):
        for older in stamp.parent.glob(f"*{stamp.suffix}"):
            older.unlink()
        files: list[Path] = []
        yield files
        write_stamp(stamp, files)


def drop_if_stale(stamp: Path) -> None:
    """Remove a stamp if any of its files has gone, so that the stage runs again."""
    if stamp.exists():
        names = stamp.read_text().splitlines()
        if not all(Path(os.path.normpath(stamp.parent / name)).exists() for name in names):
            stamp.unlink()
