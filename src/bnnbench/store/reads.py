"""Which of the user's files each run, dataset and set of scores was made from."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from bnnbench.core.digests import digest
from bnnbench.core.files import write_atomically
from bnnbench.core.reads import FileStates, merged, recording, state_of
from bnnbench.core.specs import Use
from bnnbench.store import netcdf
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.formats import RUN

KeepReads = Callable[..., FileStates]


def stored_reads(folder: ResultsFolder, name: str) -> FileStates | None:
    """Return what the jobs that worked on a result have read, if any has left a record."""
    records = [json.loads(path.read_bytes()) for path in sorted(folder.reads(name).glob("*.json"))]
    if not records and (run := folder.run(name)).exists():  # it was copied here by itself
        return netcdf.read(run, RUN, ()).attributes["provenance"].get("files")
    return merged(*records) if records else None


@contextmanager
def kept_reads(
    folder: ResultsFolder, name: str, uses: Sequence[Use], is_inherited: bool = False
) -> Iterator[KeepReads]:
    """Record what the block reads, if it has `uses`, or uses results that had some.

    Call what this yields before storing anything, with the names of the results that were used. It
    keeps a record of their reads and of the block's, and returns it.
    """
    if not uses and not is_inherited:
        yield lambda *_: {}
        return
    with recording(folder.root) as recorder:

        def keep(*sources: str) -> FileStates:
            earlier = (stored_reads(folder, source) or {} for source in (name, *sources))
            files = merged(recorder.states(uses), *earlier)
            write_atomically(folder.reads(name) / f"{digest(repr(files))}.json", json.dumps(files))
            return files

        yield keep


class Freshness:
    """Compares the records in a results folder with the user's files as they are now."""

    def __init__(self, folder: ResultsFolder, ignores_our_code: bool) -> None:
        self._folder, self._ignores_our_code = folder, ignores_our_code
        self._state = cache(lambda path: state_of(Path(path)))

    def changes(self, name: str) -> FileStates:
        """Return today's state of each file that has changed since this result read it."""

        def counted(state: str | None) -> str | None:
            return state.partition("-")[0] if state and self._ignores_our_code else state

        record = stored_reads(self._folder, name) or {}
        now = {path: self._state(path) for path in record}
        return {path: now[path] for path in record if counted(now[path]) != counted(record[path])}

    def unspoilt(self, named: Callable[[str], str]) -> str:
        """Return a name that no stale result has. `named` makes one from a salt, at first ''."""
        salt = ""
        while changes := self.changes(named(salt)):
            salt = digest(salt, repr(sorted(changes.items())))
        return named(salt)
