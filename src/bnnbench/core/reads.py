"""Recording which files a job imports and opens while it runs the user's code.

Reading the source cannot find a module that is imported by a computed name, or a file of settings.
Python's audit events can. They do not show what a library opens from C, or another process.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from bnnbench.core.digests import PACKAGE, file_digest
from bnnbench.core.fingerprints import module_digests
from bnnbench.core.specs import Use
from bnnbench.core.usercode import is_installed, source_file

# By path from the working folder: a digest, or None for a file that was looked for and not there.
FileStates = dict[str, str | None]

_CHANGED = "changed"  # the state of a file that was edited while in use, which nothing matches
_PATH_ARGUMENT = {"open": 0, "import": 1, "ctypes.dlopen": 0, "sqlite3.connect": 0, "os.rename": 1}
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/System", sys.prefix)
_CACHES = ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR", "TRITON_CACHE_DIR")
_recorders: list["Recorder"] = []


def _content(path: Path) -> str | None:
    with suppress(OSError):
        return file_digest(path) if path.is_file() else None
    return None


def state_of(path: Path) -> str | None:
    """Return a file's digest. A Python file's is of its code, and of what that uses in bnnbench."""
    with suppress(OSError, SyntaxError, ValueError):
        if path.suffix == ".py":
            return "-".join(module_digests(path))
    return _content(path)


class Recorder:
    """The user's files that one job has read."""

    def __init__(self, results: Path) -> None:
        self._home = Path.cwd()
        folders = [
            *_SYSTEM,
            str(PACKAGE),
            str(results),
            *filter(None, map(os.environ.get, _CACHES)),
        ]
        absolute = (Path(folder).absolute() for folder in folders)
        self._ignored = [folder for folder in absolute if not self._home.is_relative_to(folder)]
        self._first: dict[Path, str | None] = {}  # each file's content when it was first opened
        self._written: set[Path] = set()

    def _is_users(self, path: Path) -> bool:
        """Whether a file is the user's. Hidden folders hold other programs' caches."""
        folders = Path(os.path.relpath(path, self._home)).parts[:-1]
        is_hidden = any(name.startswith(".") and name != ".." for name in folders)
        return not (is_hidden or is_installed(path) or any(map(path.is_relative_to, self._ignored)))

    def note(self, name: str, is_written: bool) -> None:
        path = Path(os.path.normpath(Path(name).absolute()))
        if is_written:
            self._written.add(path)
            return
        with suppress(ValueError):  # compiled code stands for its source
            path = Path(source_from_cache(path))
        if path not in self._first and self._is_users(path):
            self._first[path] = None  # first, since taking the digest opens the file again
            self._first[path] = _content(path)

    def states(self, uses: Iterable[Use]) -> FileStates:
        """Return the state of each file, but for those that the job itself wrote or removed.

        A file that `uses` name already counts definition by definition. It is left out, unless
        another file might import it.
        """
        first = {p: was for p, was in list(self._first.items()) if p not in self._written}
        first = {path: was for path, was in first.items() if was is None or path.exists()}
        sources = {p: p.read_bytes() for p, was in first.items() if was and p.suffix == ".py"}
        for named in {source_file(use.reference) for use in uses} & sources.keys():
            assert named
            mention = re.compile(rb"\b%b\b" % re.escape(named.stem.encode()))
            if not any(mention.search(text) for path, text in sources.items() if path != named):
                del first[named]
        return {
            os.path.relpath(path, self._home): state_of(path) if _content(path) == was else _CHANGED
            for path, was in first.items()
        }


def merged(*records: FileStates) -> FileStates:
    """Join several jobs' records. A file that they saw in different states matches nothing."""
    joined: FileStates = {}
    for path, state in (item for record in records for item in record.items()):
        joined[path] = state if joined.get(path, state) == state else _CHANGED
    return joined


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _recorders and event in _PATH_ARGUMENT:
        name = arguments[_PATH_ARGUMENT[event]]
        is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if isinstance(name, str | bytes | os.PathLike):
            _recorders[0].note(os.fsdecode(name), bool(is_written) or event == "os.rename")


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)  # a hook cannot be removed, so it is added once


@contextmanager
def recording(results: Path) -> Iterator[Recorder]:
    """Record the block's reads. A block inside another shares its record, like its imports."""
    _listen()
    _recorders.append(_recorders[0] if _recorders else Recorder(results))
    try:
        yield _recorders[0]
    finally:
        _recorders.pop()
