"""Whole training jobs: what they spend outside training steps, and how they grow with the rows.

python -m benchmarks.jobs
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import print_table, three_digits
from bnnbench.cli.jobs.dataset import dataset
from bnnbench.config.load import load_settings
from bnnbench.core.specs import RunSpec
from bnnbench.planning.plan import Plan, PlannedRun
from bnnbench.planning.planner import make_plan

ROUNDS = 3
STUDY = "sigma-extremes"
# The job as the rule runs it, with a clock around the trainer's steps.
_JOB = """
import resource, time
from bnnbench.cli import main
from bnnbench.engines.compiled.mean_field.engine import NativeMeanField

run, seconds = NativeMeanField.run, []
def timed(self, epochs):
    started = time.perf_counter()
    losses = run(self, epochs)
    seconds.append(time.perf_counter() - started)
    return losses
NativeMeanField.run = timed
main()
# The first call is one epoch, and also loads the kernels.
print(sum(seconds[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def plan_for(spec: RunSpec, folder: str) -> tuple[Plan, PlannedRun]:
    """A study's plan, in which one run and its dataset take this spec."""
    plan = make_plan(load_settings({"run": STUDY, "results_dir": folder}))
    run = replace(plan.pending[0], spec=spec)
    data = replace(plan.datasets[run.dataset], spec=spec.dataset)
    return replace(plan, runs={run.stem: run}, datasets={run.dataset: data}), run


def run_job(spec: RunSpec) -> tuple[float, float, float]:
    """The job's seconds, those in training steps, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        plan, run = plan_for(spec, folder)
        dataset(plan, run.dataset)
        plan.write(plan_file := Path(folder, "plan.jsonl"))
        options = {"plan": plan_file, "name": run.stem}
        options |= {"device": "cpu", "jobs-per-gpu": 1, "threads": 1}
        arguments = [f"--{name}={value}" for name, value in options.items()]
        command = [sys.executable, "-c", _JOB, "train", *arguments]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        started = time.perf_counter()
        job = subprocess.run(command, env=environment, capture_output=True, check=True)
        steps, megabytes = map(float, job.stdout.split())
        return time.perf_counter() - started, steps, megabytes


def main() -> None:
    models = make_plan(load_settings({"run": STUDY})).studies[STUDY].models
    quick = next(model.spec for model in models if model.name == "multisin10-3x64-sl")
    brief = replace(quick, training=replace(quick.training, epochs=21, learning_rate=1e-4))
    larger = replace(brief, dataset=replace(quick.dataset, n_train=100_000))
    specs = {"quick": quick, "10,000 rows, 21 epochs": brief, "100,000 rows, 21 epochs": larger}
    rounds = [{name: run_job(spec) for name, spec in specs.items()} for _ in range(ROUNDS)]
    rows = {}
    for name, spec in specs.items():
        total, steps, megabytes = map(
            statistics.median, zip(*(r[name] for r in rounds), strict=True)
        )
        an_epoch = steps / (spec.training.epochs - 1)
        outside = 1 - an_epoch * spec.training.epochs / total
        rows[name] = list(map(three_digits, (total, 100 * outside, 1e3 * an_epoch, megabytes)))
    print_table(["a 3x64 job", "seconds", "% outside steps", "ms an epoch", "peak MB"], rows)


if __name__ == "__main__":
    main()
