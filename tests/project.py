"""A working folder in which tests drive the real Snakemake, as a user would."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

import bnnbench
from bnnbench.config.load import merge

ROOT = Path(__file__).parents[1]
TINY = {
    "device": "cpu",
    "run": ["mine"],
    "datasets": {
        "small": {
            "function": "multisin",
            "dimensions": 4,
            "n_train": 200,
            "n_test": 50,
            "bound": 3,
            "noise": 0.5,
        }
    },
    "studies": {"mine": {"datasets": "small", "architectures": "2x8", "sigmas": [0.5]}},
    "budget": {"seeds": 1, "training": {"epochs": 5, "batch_size": 64}, "evaluation": {"draws": 4}},
}


def tiny(**changes):
    """TINY's settings. `grid` changes its study."""
    grid = changes.pop("grid", {})
    return merge(merge(TINY, {"studies": {"mine": grid}}), changes)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


def job_counts(output):
    """Snakemake's table of the jobs that it is about to run."""
    table = re.search(r"Job stats:\n(.*?)\ntotal", output, re.DOTALL)
    return {job: int(n) for job, n in re.findall(r"(\S+) +(\d+)", table[1] if table else "")}


class Project:
    def __init__(self, folder, own_code=False):
        """With `own_code`, the folder gets a copy of the pipeline that a test may edit."""
        self.folder, self.results = folder, folder / "results"
        self.code = folder if own_code else ROOT
        folder.mkdir(parents=True, exist_ok=True)
        if own_code:
            for name in ("src", "workflow", "profiles"):
                shutil.copytree(ROOT / name, folder / name)
            for name in ("Snakefile", "config.yaml"):
                shutil.copy(ROOT / name, folder)
        self.configure()

    def configure(self, **changes):
        (self.folder / "my.yaml").write_text(yaml.safe_dump(tiny(**changes)))

    def command(self, *options):
        snakemake = [sys.executable, "-m", "snakemake", f"--snakefile={self.code / 'Snakefile'}"]
        return [*snakemake, "--cores=2", "--resources", "gpu=1", "--configfile=my.yaml", *options]

    def start(self, *options, environment=None):
        """In a process group of its own, with all output in `stdout`."""
        return subprocess.Popen(
            self.command(*options),
            cwd=self.folder,
            env=os.environ | (environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *options, succeeds=True, environment=None):
        process = self.start(*options, environment=environment)
        output, _ = process.communicate(timeout=600)
        assert (process.returncode == 0) == succeeds, output
        return output

    def jobs_to_do(self):
        return job_counts(self.run("--dry-run"))

    def runs(self):
        """Each run file, with the time at which it was written."""
        return {path.name: path.stat().st_mtime_ns for path in self.results.glob("runs/*.nc")}

    def metrics(self):
        return bnnbench.open_study(self.results / "mine")

    def edit(self, module, old, new):
        path = self.code / "src" / "bnnbench" / module
        assert self.code != ROOT and old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
