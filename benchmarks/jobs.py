"""Whole training jobs: what they spend outside training steps, and how they grow with the rows.

python -m benchmarks.jobs
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import print_table, three_digits
from bnnbench.config.load import load_settings
from bnnbench.core.specs import RunSpec
from bnnbench.datasets.sources import build
from bnnbench.planning.plan import Plan

ROUNDS = 3
# The job as the rule runs it, with a clock around the trainer's steps.
_JOB = """
import resource, time
from bnnbench.cli import main
from bnnbench.engines.compiled.mean_field.engine import NativeEngine

run, seconds = NativeEngine.run, []
def timed(self, epochs):
    started = time.perf_counter()
    losses = run(self, epochs)
    seconds.append(time.perf_counter() - started)
    return losses
NativeEngine.run = timed
main()
# The first call is one epoch, and also loads the kernels.
print(sum(seconds[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def run_job(spec: RunSpec) -> tuple[float, float, float]:
    """The job's seconds, those in training steps, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        dataset = Path(folder, "dataset.nc")
        build(spec.dataset, Path(folder), dataset)
        options = {"spec": json.dumps(spec.to_dict()), "dataset": dataset, "results": folder}
        options |= {"stem": "run", "device": "cpu", "jobs-per-gpu": 1, "threads": 1}
        arguments = [f"--{name}={value}" for name, value in options.items()]
        command = [sys.executable, "-c", _JOB, "train", "--checkpoint-seconds=120", *arguments]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        started = time.perf_counter()
        job = subprocess.run(command, env=environment, capture_output=True, check=True)
        steps, megabytes = map(float, job.stdout.split())
        return time.perf_counter() - started, steps, megabytes


def main() -> None:
    models = Plan(load_settings({"run": "sigma-extremes"})).studies["sigma-extremes"].models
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
