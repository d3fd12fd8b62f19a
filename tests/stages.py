"""The pipeline's jobs, called in this process. It is ten times faster than through Snakemake."""

import json
import signal
from dataclasses import asdict
from pathlib import Path

from bnnbench.cli.jobs import aggregate, dataset, score, train
from bnnbench.config.load import load_settings
from bnnbench.core.files import write_atomically
from bnnbench.planning.plan import Plan
from bnnbench.report.results import StudyResults
from bnnbench.store.metrics import read_metrics
from tests.project import tiny


def make_plan(folder, **changes):
    return Plan(load_settings(tiny(results_dir=str(folder), **changes)))


def train_options(plan, run, checkpoint_seconds=120):
    stored = plan.folder.dataset(run.dataset)
    if not stored.exists():
        dataset.main(json.dumps(asdict(run.spec.dataset)), Path(plan.settings.data_dir), stored)
    return {
        "spec": json.dumps(run.spec.to_dict()),
        "dataset": stored,
        "results": plan.folder.root,
        "stem": run.stem,
        "device": "cpu",
        "jobs_per_gpu": 1,
        "threads": 1,
        "checkpoint_seconds": checkpoint_seconds,
    }


def train_run(plan, run):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        train.main(**train_options(plan, run))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return plan.folder.run(run.stem)


def build_study(plan, name="mine"):
    """Train, score and aggregate. The study's manifest is named after it."""
    study, folder = plan.studies[name], plan.folder
    for stem in study.scored:
        train_run(plan, plan.runs[stem])
        score.main(folder.run(stem), folder.scores(stem, plan.score_digest))
    write_atomically(folder.manifest(name), study.to_json())
    aggregate.main(name, folder.root, folder.stamp(f"{name}/aggregate", "0"))
    return StudyResults(study, read_metrics(folder.study(name)), folder)
