"""`bnnbench clean`: stored runs that neither these settings nor any study in the folder uses."""

import re
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

from bnnbench.cli.project import read_settings, whole_plan
from bnnbench.core.errors import StoreError
from bnnbench.core.files import PARTIAL_SUFFIX, is_locked, locked
from bnnbench.core.wording import count, listing
from bnnbench.launch.messages import WAITING
from bnnbench.planning.entries import require_known
from bnnbench.store import format_1, netcdf
from bnnbench.store.folder import RUN_STEM, ResultsFolder
from bnnbench.store.formats import CHECKPOINT, RUN, Format


def _records(folder: ResultsFolder) -> dict[str, dict[Path, list[str]]]:
    """Return, for each study that was built here, the files that list its runs, and those."""
    records: dict[str, dict[Path, list[str]]] = defaultdict(dict)
    for path in folder.record("*", "*").parents[1].glob("*/*.txt"):
        records[path.parent.name][path] = path.read_text().split()
    for name, path, stems in format_1.records(folder):
        records[name][path] = stems
    return records


def _unused(folder: ResultsFolder, kept: set[str]) -> dict[str, list[Path]]:
    """Return the files of each run that is not kept. One that may not be ours is left alone."""
    unused: dict[str, list[Path]] = defaultdict(list)
    for pattern, form in ((folder.run("*"), RUN), (folder.checkpoint("*"), CHECKPOINT)):
        for path in sorted(pattern.parent.glob(pattern.name)):
            is_free = path.stem not in kept and not is_locked(folder.run_lock(path.stem))
            if is_free and RUN_STEM.fullmatch(path.stem) and _opens(path, form):
                unused[path.stem].append(path)
    for pattern in (folder.scores("*", "*").with_suffix(".*"), folder.probe("*")):
        for path in pattern.parent.glob(pattern.name):  # named after their run, then more digests
            named = re.fullmatch(rf"({RUN_STEM.pattern})(-[0-9a-f]{{10}}|-of\d+)+", path.stem)
            if named and named[1] in unused:
                unused[named[1]].append(path)
    for stem, paths in unused.items():
        receipts = (folder.receipt(stem, rule) for rule in ("train", "refit"))
        paths += filter(Path.exists, (folder.log(stem), folder.progress(stem), *receipts))
        paths += folder.reads(stem).glob("*.json")
    return unused


def _opens(path: Path, form: Format) -> bool:
    try:
        netcdf.read(path, form, only=())
    except StoreError:
        return False
    return True


def _partial_files(folder: ResultsFolder) -> list[Path]:
    """Return what killed jobs left in bnnbench's own folders, unless some job is running."""
    if any(map(is_locked, folder.run_lock("*").parent.glob("*.lock"))):
        return []
    kinds = (folder.run(""), folder.checkpoint(""), folder.dataset(""), folder.probe(""))
    homes = [*(path.parent for path in (*kinds, folder.scores("", ""))), folder.state]
    return sorted(p for home in homes for p in home.rglob(f".{'[0-9a-f]' * 12}{PARTIAL_SUFFIX}"))


def main(configfile: list[Path], config: list[str], delete: bool, forget: list[str]) -> None:
    """List the unused runs, and with `delete` remove exactly those."""
    folder = ResultsFolder(Path(read_settings(configfile, config).results_dir).expanduser())
    with locked(folder.invocation_lock, WAITING) if delete else nullcontext():
        plan, records = whole_plan(configfile, config), _records(folder)
        require_known("--forget", forget, records)
        forgotten = [path for name in forget for path in records.pop(name, ())]
        built = {stem for files in records.values() for stems in files.values() for stem in stems}
        unused, partial = _unused(folder, built | set(plan.runs)), _partial_files(folder)
        files = [*(path for paths in unused.values() for path in paths), *partial]
        megabytes = sum(path.stat().st_size for path in files) / 1e6
        summary = count(len(unused), "run") + (
            f" and {count(len(partial), 'partial file')}" * bool(partial)
        )
        summary += f" ({megabytes:,.1f} MB) in {folder.root}"
        for name in (*unused, *partial):
            print(name)
        if delete:
            for path in (*files, *forgotten):
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:
                    raise StoreError(f"cannot delete {path}: {error.strerror}. Fix that.") from None
            print(f"Deleted {summary}.")
        else:
            advice = " Nothing was deleted; add --delete to delete them." if files else ""
            print(
                f"Not used by {listing(dict.fromkeys([*plan.studies, *records]))}: "
                f"{summary}.{advice}"
            )
        if others := [
            n
            for n, files in records.items()
            if any(set(s) - set(plan.runs) for s in files.values())
        ]:
            print(f"Runs are also kept for {listing(others)} as built before; see --forget.")
