"""`bnnbench compare`: several methods on one table, with no config to write."""

import math
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from bnnbench.cli.columns import print_columns
from bnnbench.cli.run import snakemake_command
from bnnbench.config.load import WORKFLOW_ROOT, load_settings
from bnnbench.config.yaml_files import read_yaml
from bnnbench.core.files import write_atomically
from bnnbench.datasets.tables.loading import load_table
from bnnbench.datasets.tables.notes import describe
from bnnbench.planning.plan import Plan
from bnnbench.report.ranking import ranked, ranking_table
from bnnbench.report.results import StudyResults
from bnnbench.store.metrics import read_metrics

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
    results = StudyResults(plan.studies[STUDY], read_metrics(plan.folder.study(STUDY)), plan.folder)
    (table,) = ranking_table(results, dataset)
    print(f"\n{table.caption}\n")
    print_columns([table.header, *table.parts[""]], table.text_columns)
    best = plan.folder.run(next(iter(ranked(results, dataset)[0].runs.values())))
    print(f"\nThe report is {plan.folder.page}. To use the best model's first split:")
    print(f"  bnnbench predict {shlex.quote(str(best))} new.csv -o predictions.csv")


def main(path: Path, splits: int, results_dir: Path, cores: str, device: str, **keys: Any) -> None:
    """`keys` are those of a table dataset."""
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
    dataset = load_settings(config).datasets[name].resolve(name)
    table = load_table(dataset)  # type: ignore[arg-type]
    print("\n".join(describe(table.notes)), flush=True)
    training = _training(len(table.y))
    config["budget"] |= {
        "training": training,
        "evaluation": {"curve_every": math.ceil(training["epochs"] / 20)},
    }
    plan = Plan(load_settings(config))
    saved = plan.folder.study(STUDY) / "config.yaml"
    write_atomically(saved, yaml.safe_dump(config, sort_keys=False))
    print(
        f"Training {len(plan.pending)} of {len(plan.runs)} runs, as set out in {saved}.", flush=True
    )
    options = [f"--configfile={saved}", f"--cores={cores}", "--quiet=all"]
    outcome = subprocess.run(snakemake_command(options), capture_output=True, text=True)
    if outcome.returncode:
        sys.exit(outcome.stderr.strip())
    _show(plan, name)
