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
from bnnbench.store.folder import ResultsFolder

_FORMAT_1_FILES = ("metrics.nc", "metrics.csv", "comparison.csv", "config.yaml")


def write_stamp(stamp: Path, files: Iterable[Path]) -> None:
    """Relative to the stamp, so that the folder can be moved."""
    write_atomically(stamp, "".join(f"{os.path.relpath(f, stamp.parent)}\n" for f in files))


def _stamped(stamp: Path) -> list[Path]:
    names = stamp.read_text().splitlines()
    return [Path(os.path.normpath(stamp.parent / name)) for name in names]


def drop_if_stale(stamp: Path) -> None:
    """Remove a stamp if any of its files has gone, so that the stage runs again."""
    if stamp.exists() and not all(path.exists() for path in _stamped(stamp)):
        stamp.unlink()


def _before_the_ledger(folder: ResultsFolder) -> dict[str, str]:
    """What bnnbench 0.1 wrote. Its stamps say; without them, files are replaced but not removed."""
    found: dict[Path, str] = {}
    for metrics in folder.root.glob("*/metrics.nc"):
        if b"bnnbench_file" in metrics.read_bytes():
            home = metrics.parent
            files = [*(home / name for name in _FORMAT_1_FILES), folder.document, folder.page]
            found |= dict.fromkeys([*files, *home.glob("tables/*"), *home.glob("figures/*")], "")
    for stamp in folder.state.glob("stamps/*/report/*.stamp"):
        found |= dict.fromkeys(_stamped(stamp), f"{stamp.parts[-3]}/report")
    return {
        os.path.relpath(path, folder.root): stage for path, stage in found.items() if path.exists()
    }


@contextmanager
def _ledger(folder: ResultsFolder) -> Iterator[dict[str, str]]:
    with locked(folder.state / "ledger.lock"):
        try:
            entries = json.loads(folder.ledger.read_bytes())
        except FileNotFoundError:
            entries = _before_the_ledger(folder)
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
