"""The commands that look after a project folder: `init`, `download`, `plan` and `status`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnnbench.config.load import LOCAL_CONFIG, WORKFLOW_ROOT, load_settings, user_settings
from bnnbench.config.schema import Settings
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.core.files import is_locked, write_atomically
from bnnbench.core.wording import choices, count, duration
from bnnbench.datasets.kinds import fetch, public_files
from bnnbench.datasets.labelled.catalogue import MAKERS
from bnnbench.datasets.uci import UCI_SETS
from bnnbench.launch import messages
from bnnbench.planning.devices import usable_gpus
from bnnbench.planning.estimates import REPORT_SECONDS_A_DATASET, run_seconds
from bnnbench.planning.placement import Placement
from bnnbench.planning.plan import Plan
from bnnbench.planning.planner import make_plan


def key_values(flag: str, words: list[str]) -> dict[str, Any]:
    """Read KEY=VALUE words as Snakemake reads those of --config."""
    if not words:
        return {}
    from snakemake.cli import parse_config  # slow to import

    try:
        return dict(parse_config(words))
    except ValueError as error:
        raise ConfigError(f"{flag}: {error} Write nested keys as a={{b: 2}}, in quotes.") from None


def read_settings(configfile: list[Path], config: list[str]) -> Settings:
    """Return the settings that `snakemake` would have from the same options."""
    return load_settings(user_settings(configfile, key_values("--config", config)))


def whole_plan(configfile: list[Path], config: list[str]) -> Plan:
    """Make the plan, and refuse it if some of the user's code cannot be loaded."""
    found = make_plan(read_settings(configfile, config))
    if failures := found.failures():
        raise UserError("\n".join(failures))
    return found


def print_columns(rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """Print a table, with the first `text_columns` flush left and the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print(f"  {'  '.join(cells)}".rstrip())


def _copy_examples(name: str) -> None:
    """Copy one of the package's folders into the working folder, and keep what is already there."""
    folder = Path(name)
    if os.path.lexists(folder) and not folder.is_dir():
        raise UserError(f"{name} is already here, and is not a folder. Move it away first.")
    sources = [path for path in (WORKFLOW_ROOT / name).iterdir() if path.suffix in (".py", ".yaml")]
    missing = [source for source in sources if not os.path.lexists(folder / source.name)]
    for source in missing:
        write_atomically(folder / source.name, source.read_bytes())
    kept = len(sources) - len(missing)
    note = f" Kept {count(kept, 'file')} of yours with the same name." if kept else ""
    print(f"Copied {count(len(missing), 'file')} to {name}/.{note}")


def init(examples: bool = False) -> None:
    """Write a commented config to start from, or copy the examples and the experiments' configs."""
    if examples:
        for name in ("examples", "experiments"):
            _copy_examples(name)
        return
    if LOCAL_CONFIG.exists():
        raise UserError(f"{LOCAL_CONFIG} is already here. Edit it, or move it away first.")
    write_atomically(LOCAL_CONFIG, (WORKFLOW_ROOT / "workflow" / "starter.yaml").read_bytes())
    print(f"Wrote {LOCAL_CONFIG}. Edit it, see the cost with `bnnbench plan`, then `bnnbench run`.")


def download(names: list[str], configfile: list[Path], config: list[str]) -> None:
    """Fetch public datasets into `data_dir` ahead of a run."""
    known = [*MAKERS, *UCI_SETS]
    for name in names:
        if name not in known:
            raise UserError(f"There is no dataset {name!r}. {choices(name, known)}")
    data_dir = Path(read_settings(configfile, config).data_dir).expanduser()
    for name in names:
        for file in public_files(name, data_dir):
            fetch(file)
            print(file)


def plan(configfile: list[Path], config: list[str], cores: int | None) -> None:
    """List the runs that are done and to do, and how long those will take here."""
    # The cost of the missing runs is the question.
    planned = whole_plan(configfile, [*config, "allow_missing=false"])
    cores = max(cores or os.cpu_count() or 1, 1)
    placement = Placement(planned, cores)
    placement.check()
    seconds = {run.stem: run_seconds(run.spec, placement.device(run)) for run in planned.pending}
    for study in planned.studies.values():
        rows = [["model", "done", "to do", "each"]]
        for model in study.trained:
            runs = [planned.runs[stem] for stem in model.runs.values() if stem in seconds]
            left = [
                sum(seconds.get(stem, 0) for stem in (run.stem, *run.trials, *run.refits))
                for run in runs
            ]
            each = duration(max(left)) if left else ""
            rows.append([model.name, str(len(model.runs) - len(left)), str(len(left)), each])
        print(f"{study.name}:")
        print_columns(rows, text_columns=1)
        print()
    runs_in_all, done = len(planned.wanted), len(planned.wanted) - len(seconds)
    print(f"{count(runs_in_all, 'run')}: {done:,} done, {len(seconds):,} to do.")
    if seconds:
        on_gpu = sum(seconds[run.stem] for run in planned.pending if placement.on_gpu(run))
        gpus = len(usable_gpus()) if on_gpu else 0
        datasets = sum(len(study.datasets) for study in planned.studies.values())
        total = sum(seconds.values()) + REPORT_SECONDS_A_DATASET * datasets
        cores = min(cores, os.cpu_count() or cores)
        wall = max(total / cores, on_gpu / max(gpus, 1), max(seconds.values()))
        hardware = count(cores, "core") + (f" and {count(gpus, 'GPU')}" if gpus else "")
        print(f"Estimate: {duration(wall)} on {hardware} ({duration(total)} of work).")
    for line in messages.before(planned):
        print(line)


def status(configfile: list[Path], config: list[str]) -> None:
    """Show the runs in progress, under any settings, since they use the same machine."""
    planned = make_plan(read_settings(configfile, config))
    folder, wanted = planned.folder, len(planned.wanted)
    locks = sorted(folder.run_lock("*").parent.glob("*.lock"))
    running = [lock.stem for lock in locks if is_locked(lock)]
    finished = f"{wanted - len(planned.pending):,} of {count(wanted, 'run')} finished"
    print(f"{finished}; {len(running):,} in progress.")
    for stem in running:
        try:
            progress = "{text}, on {host}".format_map(
                json.loads(folder.progress(stem).read_bytes())
            )
        except FileNotFoundError:
            progress = "no progress reported yet"
        print(f"  {stem}: {progress}")
    for run in planned.pending:
        if run.stem not in running and folder.checkpoint(run.stem).exists():
            print(f"  {run.stem}: stopped, and will resume from its checkpoint")
