"""`bnnbench clean`: stored runs that the settings do not use."""

import re
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

from bnnbench.cli.settings import make_plan
from bnnbench.core.errors import StoreError
from bnnbench.core.files import PARTIAL_SUFFIX, is_locked, locked
from bnnbench.core.wording import count, listing
from bnnbench.planning.messages import WAITING
from bnnbench.planning.plan import Plan

_RUN_STEM = re.compile(r".*-seed\d+-\w+-\w+")


def _unused(plan: Plan) -> dict[str, list[Path]]:
    """The files of each finished or half-finished run that the plan has no place for."""
    folder = plan.folder
    stored = [
        path
        for pattern in (folder.run("*"), folder.checkpoint("*"))
        for path in sorted(pattern.parent.glob("*-*-*.nc"))
        if path.stem not in plan.runs and not is_locked(folder.run_lock(path.stem))
    ]
    derived = defaultdict(list)  # scores and probes are named after their run, then more digests
    for pattern in (folder.scores("*", "*"), folder.probe("*")):
        for path in pattern.parent.glob(pattern.name):
            if run := _RUN_STEM.match(path.name):
                derived[run[0]].append(path)
    kinds = (folder.run, folder.checkpoint, folder.log, folder.receipt, folder.progress)
    stems = dict.fromkeys(path.stem for path in stored)
    return {
        s: [p for p in (*(kind(s) for kind in kinds), *derived[s]) if p.exists()] for s in stems
    }


def _delete(paths: list[Path]) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(f"cannot delete {path}: {error.strerror}. Fix that first.") from None


def main(configfile: list[Path], config: list[str], delete: bool) -> None:
    folder = make_plan(configfile, config).folder
    with locked(folder.invocation_lock, WAITING) if delete else nullcontext():
        plan = make_plan(configfile, config)
        unused = _unused(plan)
        files = [path for paths in unused.values() for path in paths]
        megabytes = sum(path.stat().st_size for path in files) / 1e6
        summary = f"{count(len(unused), 'run')} ({megabytes:,.1f} MB) in {folder.root}"
        for stem in unused:
            print(stem)
        if not delete:
            advice = " Nothing was deleted; add --delete to delete them." if unused else ""
            print(f"Not used by {listing(plan.studies)}: {summary}.{advice}")
            return
        _delete(files)
        if not any(map(is_locked, folder.run_lock("*").parent.glob("*.lock"))):
            _delete(list(folder.root.rglob(f".*{PARTIAL_SUFFIX}")))  # left by killed jobs
        print(f"Deleted {summary}.")
