"""`bnnbench compare`: several methods on one table, with no config to write."""

import math
import os
import re
import shlex
import signal
import subprocess
import textwrap
import time
from pathlib import Path
from typing import Any

import yaml

from bnnbench.cli import messages
from bnnbench.cli.progress import DISPLAY_VARIABLE
from bnnbench.cli.project import print_columns
from bnnbench.cli.run import snakemake_command
from bnnbench.config.load import WORKFLOW_ROOT, load_settings
from bnnbench.config.yaml_files import read_yaml
from bnnbench.core.digests import digest
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.core.files import locked, write_atomically
from bnnbench.datasets.tables.loading import load_table
from bnnbench.datasets.tables.notes import describe
from bnnbench.planning.plan import Plan
from bnnbench.planning.planner import make_plan
from bnnbench.report.results import StudyResults
from bnnbench.report.tables import ranked, ranking_table
from bnnbench.report.verdicts import verdict_on
from bnnbench.store.metrics import read_metrics
from bnnbench.store.outputs import claim

STUDY = "compare"
# Every network gets about this many steps, so that time hardly grows with the rows.
_STEPS = 20_000
_MOST_EPOCHS = 3000
_BATCHES_AN_EPOCH = 16
_BATCH_SIZES = (32, 512)


def _training(rows: int) -> dict[str, int]:
    smallest, largest = _BATCH_SIZES
    batch_size = min(max(2 ** round(math.log2(rows / _BATCHES_AN_EPOCH)), smallest), largest)
    epochs = min(math.ceil(_STEPS / math.ceil(rows / batch_size)), _MOST_EPOCHS)
    return {"epochs": epochs, "batch_size": batch_size}


def _dataset_name(path: Path) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-")[:40] or "data"


def _show(plan: Plan, dataset: str) -> None:
    results = StudyResults(plan.studies[STUDY], read_metrics(plan.folder.study(STUDY)), plan)
    (table,) = ranking_table(results, dataset)
    print(f"\n{table.caption}\n")
    print_columns([table.header, *table.parts[""]], table.text_columns)
    print(f"\n{textwrap.fill(verdict_on(results, dataset), 100)}")
    for line in messages.notices(plan):
        print(f"\n{line}")
    best = plan.folder.run(next(iter(ranked(results, dataset)[0].runs.values())))
    print(f"\nThe report is {plan.folder.page}. To use the best model's first split:")
    print(f"  bnnbench predict {shlex.quote(str(best))} new.csv -o predictions.csv")


def _run(plan: Plan, settings: Path, cores: str) -> None:
    """Snakemake's own lines are shown only if nothing else explains a failure."""
    options = [
        f"--configfile={settings}",
        f"--cores={cores}",
        "--quiet",
        "rules",
        "progress",
        "host",
    ]
    started = time.time()
    calls: list[subprocess.Popen[str]] = []

    def stop(*_: object) -> None:
        for call in calls:  # Snakemake and its jobs, which save checkpoints
            os.killpg(call.pid, signal.SIGTERM)

    handlers = {n: signal.signal(n, stop) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    call = subprocess.Popen(
        snakemake_command(options),
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        env=os.environ | {DISPLAY_VARIABLE: "beside"},
    )
    calls.append(call)
    output = call.communicate()[1]
    for number, handler in handlers.items():
        signal.signal(number, handler)
    if call.returncode:
        said = re.sub(
            r"(?m)^(Select jobs|Execute \d).*\n", "", output.partition("\nA job failed")[0]
        )
        causes = messages.failed_runs(plan, started) or [said.strip()]
        raise UserError("\n".join(["The comparison did not finish.", *causes, messages.KEPT]))


def main(path: Path, splits: int, results_dir: Path, cores: str, device: str, **keys: Any) -> None:
    """`keys` are those of a table dataset."""
    if not re.fullmatch(r"all|[1-9][0-9]*", cores):
        raise ConfigError(f"--cores {cores}: Give a whole number from 1, or `all`.")
    name = _dataset_name(path)
    grids = read_yaml(WORKFLOW_ROOT / "workflow" / "compare.yaml")["grids"]
    config: dict[str, Any] = {
        "results_dir": str(results_dir),
        "device": device,
        "run": [STUDY],
        "datasets": {name: {"path": str(path)} | {k: v for k, v in keys.items() if v is not None}},
        "studies": {STUDY: [{"datasets": name} | grid for grid in grids]},
        "budget": {"seeds": splits},
    }
    dataset = load_settings(config).datasets[name][0].value.resolve(name)
    table = load_table(dataset)  # type: ignore[arg-type]
    print("\n".join(describe(table.notes)), flush=True)
    training = _training(len(table.y))
    config["budget"] |= {
        "training": training,
        "evaluation": {"curve_every": math.ceil(training["epochs"] / 20)},
    }
    folder, text = make_plan(load_settings(config)).folder, yaml.safe_dump(config, sort_keys=False)
    # Comparisons in one folder share their outputs, so each reads its own before the next starts.
    with locked(folder.state / "compare.lock", messages.WAITING):
        plan, saved = make_plan(load_settings(config)), folder.study(STUDY) / "config.yaml"
        claim(folder, "compare", [saved])
        # A file for each table and target, so that `clean` keeps the runs of every comparison.
        own = folder.state / "compare" / f"{digest(config['datasets'])}.yaml"
        for file in (saved, own):
            write_atomically(file, text)
        print(
            f"Training {len(plan.pending)} of {len(plan.runs)} runs, as set out in {saved}.",
            flush=True,
        )
        _run(plan, own, cores)
        _show(make_plan(load_settings(config)), name)
