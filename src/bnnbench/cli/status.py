"""`bnnbench status`: the runs in progress."""

import json
from pathlib import Path

from bnnbench.cli.settings import make_plan
from bnnbench.core.files import is_locked
from bnnbench.core.wording import count
from bnnbench.store.folder import ResultsFolder


def _progress(folder: ResultsFolder, stem: str) -> str:
    try:
        return "{text}, on {host}".format_map(json.loads(folder.progress(stem).read_bytes()))
    except FileNotFoundError:
        return "starting"


def main(configfile: list[Path], config: list[str]) -> None:
    plan = make_plan(configfile, config)
    folder = plan.folder
    # Runs of other settings are shown too: they use the same machine.
    locks = sorted(folder.run_lock("*").parent.glob("*.lock"))
    running = [lock.stem for lock in locks if is_locked(lock)]
    waiting = [run.stem for run in plan.pending if run.stem not in running]
    paused = [stem for stem in waiting if folder.checkpoint(stem).exists()]
    print(
        f"{len(plan.runs) - len(plan.pending):,} of {count(len(plan.runs), 'run')} finished; "
        f"{len(running):,} in progress."
    )
    for stem in running:
        print(f"  {stem}: {_progress(folder, stem)}")
    for stem in paused:
        print(f"  {stem}: stopped, and will resume from its checkpoint")
