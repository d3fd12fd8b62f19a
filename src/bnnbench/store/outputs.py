"""Files with fixed names: who may replace them, and how Snakemake learns that they are current.

The ledger lists every such file that bnnbench wrote, with the stage that wrote it. Nothing else is
ever replaced or removed, so users may keep files of their own among the results.

A stamp is named after a digest of what went into some files, and lists those files. Only one
stamp of a stage exists at a time, so settings A, then B, then A again rebuild A's files.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from bnnbench.core.errors import StoreError
from bnnbench.core.files import locked, write_atomically
from bnnbench.core.wording import listing
from bnnbench.store import format_1
from bnnbench.store.folder import ResultsFolder


def write_stamp(stamp: Path, files: Iterable[Path]) -> None:
    """List the files by paths relative to the stamp, so that the folder can be moved."""
    write_atomically(stamp, "".join(f"{os.path.relpath(f, stamp.parent)}\n" for f in files))


def drop_if_stale(stamp: Path) -> None:
    """Remove a stamp if any of its files has gone, so that the stage runs again."""
    names = stamp.read_text().splitlines() if stamp.exists() else []
    if not all(Path(os.path.normpath(stamp.parent / name)).exists() for name in names):
        stamp.unlink()


@contextmanager
def _ledger(folder: ResultsFolder) -> Iterator[dict[str, str]]:
    with locked(folder.state / "ledger.lock"):
        try:
            entries = json.loads(folder.ledger.read_bytes())
        except FileNotFoundError:
            entries = format_1.ledger(folder)
        yield entries
        write_atomically(folder.ledger, json.dumps(entries, indent=0))


def claim(folder: ResultsFolder, stage: str, paths: Iterable[Path]) -> None:
    """Enter files in the ledger before they are written, unless one of them is somebody else's."""
    names = {os.path.relpath(path, folder.root): path for path in paths}
    with _ledger(folder) as entries:
        taken = [
            path for name, path in names.items() if name not in entries and os.path.lexists(path)
        ]
        if taken:
            raise StoreError(
                f"bnnbench would write {listing(taken)}, but a file that it did not write is "
                "there. Move that away, or choose another results_dir or name for the study."
            )
        entries |= dict.fromkeys(names, stage)


def publish(folder: ResultsFolder, stamp: Path, files: Mapping[Path, bytes | str]) -> None:
    """Write all of a stage's files and stamp them, and remove those that it wrote only before."""
    stage = stamp.parent.relative_to(folder.state / "stamps").as_posix()
    with locked(stamp.parent / "lock"):
        claim(folder, stage, (path for path in files if not path.is_relative_to(folder.state)))
        for older in stamp.parent.glob(f"*{stamp.suffix}"):
            older.unlink()
        for path, content in files.items():
            write_atomically(path, content)
        with _ledger(folder) as entries:
            for name in [
                n for n, by in entries.items() if by == stage and folder.root / n not in files
            ]:
                with suppress(FileNotFoundError):
                    (folder.root / name).unlink()
                del entries[name]
        write_stamp(stamp, files)
