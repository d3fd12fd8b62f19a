"""Which runs a change of code trains again: when their numbers could change, and only then."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.project import ROOT, tiny

pytestmark = pytest.mark.slow

MINE = '''"""My models."""
from dataclasses import dataclass
import numpy as np
import bnnbench
import helper
from tools.scales import FLOOR

LIMIT = 3
UNUSED = 1

@dataclass
class Ridge:
    """Shrinks."""
    alpha: float = 1.0
    def fit(self, x, y):
        if len(y) < LIMIT:
            raise ValueError("too few")
    def predict(self, x):
        return bnnbench.Normal(np.zeros(len(x)), helper.spread())

class Mean:
    def fit(self, x, y): ...
    def predict(self, x):
        return bnnbench.Normal(np.zeros(len(x)), FLOOR)

def data(seed, rows=30):
    return {}

def net(inputs, outputs):
    return 16

def loss(predictive, y):
    return 0.5
'''
FILES = {
    "mine.py": MINE,
    "helper.py": "def spread():\n    return 2.0\n\ndef other():\n    return 7\n",
    "tools/scales.py": "FLOOR = 0.1\n",
    "site-packages/library/__init__.py": "class Model:\n fit = predict = lambda *_: 0\n",
    "site-packages/library-1.0.dist-info/METADATA": "Name: library\nVersion: 1.0\n",
    "site-packages/library-1.0.dist-info/top_level.txt": "library\n",
    "patches.py": "",
    "t.csv": "x,y\n1,2\n",
}
NETWORK = {"architectures": "1x8", "sigmas": 1, "datasets": "small"}
GRIDS = {
    "mfvi": NETWORK,
    "pyro": NETWORK | {"training": {"engine": "pyro"}},
    "anchored": NETWORK | {"methods": "anchored"},
    "gp": NETWORK | {"methods": "gp"},
    "nuts": NETWORK | {"methods": "nuts"},
    "uci": NETWORK | {"methods": "gp", "datasets": "yacht"},
    "table": NETWORK | {"methods": "gp", "datasets": "t"},
    "generated": NETWORK | {"methods": "gp", "datasets": "made"},
    "own-network": NETWORK | {"methods": "anchored", "architectures": "net"},
    **{
        name: {"methods": name, "datasets": "small"}
        for name in ("ridge", "mean", "library", "best")
    },
}
SETTINGS = tiny(
    run=list(GRIDS),
    studies=GRIDS,
    datasets={"t": {"path": "t.csv"}, "made": {"use": "mine.py:data"}},
    architectures={"net": {"use": "mine.py:net"}},
    metrics={"loss": {"use": "mine.py:loss"}},
    methods={
        "ridge": {"use": "mine.py:Ridge"},
        "mean": {"use": "mine.py:Mean"},
        "library": {"use": "library:Model"},
        "best": {"select": {"methods": "ridge", "params": {"alpha": [1, 2]}}},
    },
)
PLAN = f"""
import json
from bnnbench.config.load import load_settings
from bnnbench.planning.planner import make_plan
plan = make_plan(load_settings({SETTINGS}))
assert not plan.failures(), plan.failures()
stems = {{name: study.models[0].runs[0] for name, study in plan.studies.items()}}
print(json.dumps(stems | {{"scores": plan.options.score_digest}}))
"""
# test_side_files.py has the edits that only a job's record shows.
NETWORKS = {"mfvi", "pyro", "anchored", "nuts", "own-network", "gp", "uci", "table", "generated"}
OURS = "src/bnnbench/"


def stems(folder, bytecode="-B"):
    paths = os.pathsep.join(str(folder / name) for name in ("src", "site-packages"))
    command = [sys.executable, bytecode, "-P", "-c", PLAN]
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": ""}
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    for name in ("src", "workflow"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "config.yaml", folder)
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder, stems(folder, bytecode="-s")  # this first call alone leaves compiled files


def changed_by(project, edits):
    folder, before = project
    originals = {folder / file: (folder / file).read_text() for file, *_ in edits}
    try:
        for file, old, new in edits:
            text = (folder / file).read_text()
            assert old in text
            (folder / file).write_text(text.replace(old, new))
        return {name for name, stem in stems(folder).items() if stem != before[name]}
    finally:
        for path, text in originals.items():
            path.write_text(text)


CASES = {
    "the wording of errors": (
        set(),
        (OURS + "fitting/training.py", "rows are not finite", "rows are infinite"),
        (OURS + "fitting/training.py", "Lower training", "Reduce training"),
        (OURS + "methods/gp.py", "has no kernel in closed form", "lacks a kernel"),
    ),
    "download retries": (
        set(),
        (OURS + "datasets/download.py", "attempts: int = 4", "attempts: int = 9"),
    ),
    "what only planning or reports use": (
        set(),
        (OURS + "methods/costs.py", "250 * parameters", "300 * parameters"),
        (
            OURS + "methods/registry.py",
            '"gp": ',
            '"a": "mcmc:Nuts", "gp": ',
        ),
        (OURS + "report/figures/plot.py", "WIDTH = 7.0", "WIDTH = 6.0"),
    ),
    "a rename in the Pyro engine": (
        {"pyro"},
        (OURS + "engines/mean_field/pyro_engine.py", "PyroMeanField", "Reference"),
        (OURS + "engines/mean_field/__init__.py", "PyroMeanField", "Reference"),
    ),
    "a compiled kernel": (
        {"anchored"},
        (OURS + "engines/compiled/ensembles/loops.py", "2 * pull", "3 * pull"),
    ),
    "the hidden width": (
        NETWORKS,
        (OURS + "core/specs.py", "[self.width] * self.depth", "[2 * self.width] * self.depth"),
    ),
    "the target's scaling": (
        {"uci", "table", "generated"},
        (
            OURS + "datasets/inputs/splitting.py",
            "target.scaled_to(table.y[train])",
            "target",
        ),
    ),
    "a new hyperparameter": (
        {"gp", "uci", "table", "generated"},
        (
            OURS + "methods/gp.py",
            "    max_rows: int =",
            "    jitter: float = 0.0\n    max_rows: int =",
        ),
    ),
    "a built-in metric": (
        {"scores", "best"},
        (OURS + "metrics/intervals.py", "(1, 100)", "(1, 10)"),
    ),
    "the user's comments, messages and unused code": (
        set(),
        ("mine.py", '"""Shrinks."""', '"""Penalises."""  # a comment'),
        ("mine.py", "too few", "not enough"),
        ("mine.py", "UNUSED = 1", "UNUSED = 2\ndef later(): ..."),
    ),
    "the user's class": (
        {"ridge", "best"},
        ("mine.py", "alpha: float = 1.0", "alpha: float = 2.0"),
    ),
    "a constant that it uses": ({"ridge", "best"}, ("mine.py", "LIMIT = 3", "LIMIT = 4")),
    "the user's dataset": ({"generated"}, ("mine.py", "rows=30", "rows=40")),
    "the user's network": ({"own-network"}, ("mine.py", "return 16", "return 32")),
    "the user's metric": ({"scores"}, ("mine.py", "return 0.5", "return 0.6")),
    "what the user's file does when imported": (
        {"ridge", "best", "mean", "generated", "own-network", "scores"},
        ("mine.py", "UNUSED = 1", "import random\nrandom.gauss = min"),
    ),
    "a further file of the user's that it imports": (
        {"ridge", "best", "mean", "generated", "own-network", "scores"},
        ("mine.py", "import helper", "import helper, patches"),
    ),
    "a package's version": (
        {"library"},
        ("site-packages/library-1.0.dist-info/METADATA", "1.0", "1.1"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_change_reruns_exactly_what_it_could_affect(project, case):
    expected, *edits = CASES[case]
    assert changed_by(project, edits) == expected
