"""A comparison's files, which change together or not at all. Another table's are kept."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bnnbench.core.digests import digest
from bnnbench.core.errors import StoreError
from bnnbench.core.files import write_atomically
from bnnbench.core.specs import Dataset, TableDataset
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.outputs import claim, publish
from bnnbench.store.runs import read_run


def _written(folder: ResultsFolder, name: str) -> dict[Path, str]:
    """Return the files that bnnbench wrote for a comparison, each with its stage."""
    entries = json.loads(folder.ledger.read_bytes()) if folder.ledger.exists() else {}
    every = {folder.root / file: stage for file, stage in entries.items()}
    return {
        path: stage
        for path, stage in every.items()
        if (path.is_relative_to(folder.study(name)) or path in (folder.page, folder.document))
        and not path.is_relative_to(folder.earlier(name))
        and path.is_file()
    }


def _key(dataset: Dataset, target: str) -> str:
    """Name a table and its target, whatever the other settings are."""
    assert isinstance(dataset, TableDataset)
    return f"{Path(dataset.path).stem[:40]}-{digest(dataset.content, target)}"


def _set_aside(folder: ResultsFolder, name: str, key: str, files: dict[Path, bytes]) -> Path:
    """Make these the files that are kept under a key. Without any, its folder goes."""
    home = folder.earlier(name) / key
    moved = {home / path.name: content for path, content in files.items()}
    if moved or home.exists():
        publish(folder, folder.stamp(f"{name}/earlier-{key}", "0"), moved)
    with suppress(OSError):
        home.rmdir()
        home.parent.rmdir()
    return home


@contextmanager
def replacing(
    folder: ResultsFolder, name: str, dataset: Dataset, target: str
) -> Iterator[Path | None]:
    """Guard a block that writes a comparison anew. Yield where the one before is kept, if it is.

    The old models leave first, so not even a kill can leave them beside the new scores. If the
    block fails, every file is put back.
    """
    stages, key = _written(folder, name), _key(dataset, target)
    models = [path for path in folder.models(name) if path in stages]
    if not models:
        yield None
        _set_aside(folder, name, key, {})
        return
    before, old_key = {path: path.read_bytes() for path in stages}, key
    with suppress(StoreError):  # a damaged model is not worth keeping
        run = read_run(models[0], ())
        old_key = _key(run.spec.dataset, run.target.name)
    own = {path: content for path, content in before.items() if path.parent == folder.study(name)}
    kept = _set_aside(folder, name, old_key, own)
    try:
        for path in models:
            path.unlink()
        yield kept if old_key != key else None
    except BaseException:
        for stamp in folder.stamps_of(name):  # they would vouch for files that are now gone
            stamp.unlink()
        for path in _written(folder, name).keys() - before.keys():
            path.unlink()
        for path in sorted(before, key=lambda path: (path in models, path == models[0])):
            claim(folder, stages[path], [path])
            write_atomically(path, before[path])
        _set_aside(folder, name, old_key, {})
        raise
    _set_aside(folder, name, key, {})
