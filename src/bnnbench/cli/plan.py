"""`bnnbench plan`: the runs that are done and to do, and how long those will take here."""

import os
from pathlib import Path

from bnnbench.cli.columns import print_columns
from bnnbench.cli.settings import make_plan
from bnnbench.core.wording import count, duration
from bnnbench.devices import usable_gpus
from bnnbench.planning.estimates import report_seconds, run_seconds
from bnnbench.planning.placement import Placement


def main(configfile: list[Path], config: list[str], cores: int | None) -> None:
    config = [*config, "allow_missing=false"]  # the cost of the missing runs is the question
    plan = make_plan(configfile, config)
    cores = max(cores or os.cpu_count() or 1, 1)
    placement = Placement(plan, cores)
    placement.check()
    seconds = {run.stem: run_seconds(run.spec, placement.device(run.spec)) for run in plan.pending}
    for study in plan.studies.values():
        rows = [["model", "done", "to do", "each"]]
        for model in study.models:
            left = [seconds[stem] for stem in model.runs.values() if stem in seconds]
            each = duration(max(left)) if left else ""
            rows.append([model.name, str(len(model.runs) - len(left)), str(len(left)), each])
        print(f"{study.name}:")
        print_columns(rows, text_columns=1)
        print()
    print(f"{count(len(plan.runs), 'run')}: {len(plan.runs) - len(seconds):,} done, ", end="")
    print(f"{len(seconds):,} to do.")
    if seconds:
        on_gpu = sum(seconds[run.stem] for run in plan.pending if placement.on_gpu(run.spec))
        gpus = len(usable_gpus()) if on_gpu else 0
        total = sum(seconds.values()) + report_seconds(plan.studies.values())
        cores = min(cores, os.cpu_count() or cores)
        wall = max(total / cores, on_gpu / max(gpus, 1), max(seconds.values()))
        hardware = count(cores, "core") + (f" and {count(gpus, 'GPU')}" if gpus else "")
        print(f"Estimate: {duration(wall)} on {hardware} ({duration(total)} of work).")
