"""Files that the user's code imports or opens, which only a running job can tell."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bnnbench
from bnnbench.cli import main
from bnnbench.config.yaml_files import save_config
from bnnbench.store.runs import read_run
from tests.project import ROOT, tiny
from tests.stages import make_plan

pytestmark = pytest.mark.slow

MINE = """
import importlib.util, json, os, sys
from pathlib import Path
import numpy as np
import bnnbench
import helper

HERE = Path(__file__).parent
SHARED = 1.0

class Base:
    def fit(self, x, y):
        self.value = self.read()
    def predict(self, x):
        return bnnbench.Normal(np.full(len(x), self.value), helper.spread())

class Plain(Base):
    def read(self):
        return 0.0

class Settings(Base):
    def read(self):
        return json.loads((HERE / "settings.json").read_text())

class Nested(Base):
    def read(self):
        from tools.scales import FLOOR
        return FLOOR

class ByPath(Base):
    def read(self):
        spec = importlib.util.spec_from_file_location("far", "../far.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.VALUE

class Optional(Base):
    def read(self):
        try:
            return float(np.loadtxt(open("override.txt")))
        except FileNotFoundError:
            return 0.0

class Circular(Base):
    def read(self):
        import back
        return back.value()

class Logging(Base):
    def read(self):
        with open("log.txt", "a") as log:
            log.write("once more")
        Path("new.tmp").write_text(Path("log.txt").read_text())
        os.replace("new.tmp", "copy.txt")
        return 0.0 * len(Path("copy.txt").read_text())

def data(seed):
    rows = np.loadtxt("rows.txt")
    return {"train": (rows[:20], rows[:20]), "in_domain": (rows[20:], rows[20:])}

def loss(predictive, y):
    return float(Path("weight.txt").read_text()) * np.abs(predictive.mean).mean()
"""
FILES = {
    "mine.py": MINE,
    "helper.py": "def spread():\n    return 2.0\n",
    "back.py": "import mine\ndef value():\n    return mine.SHARED\n",
    "tools/scales.py": "FLOOR = 0.1\n",
    "../far.py": "VALUE = 0.3\n",
    "settings.json": "0.4",
    "rows.txt": "\n".join(map(str, range(30))),
    "weight.txt": "1",
}
OWN = ("Plain", "Settings", "Nested", "ByPath", "Optional", "Circular", "Logging")
METHODS = {name: {"use": f"mine.py:{name}"} for name in OWN} | {
    "Stack": {"stack": {"methods": ["Nested", "mean"]}},
    "Chosen": {"select": {"methods": ["mean", "Plain"]}, "by": "loss"},
}
STUDIES = {name: {"datasets": "small", "methods": name} for name in METHODS}
STUDIES["Made"] = {"datasets": "made", "methods": "mean"}
SETTINGS = {
    "methods": METHODS,
    "datasets": {"made": {"use": "mine.py:data"}},
    "metrics": {"loss": {"use": "mine.py:loss", "better": "lower"}},
    "studies": STUDIES,
    "run": list(STUDIES),
}
ALL = {*STUDIES, "scores"}


def job(plan, rule, name, *options):
    """In a process of its own, as the user's modules must be imported afresh."""
    plan.write(file := plan.folder.plan("test"))
    command = [sys.executable, "-m", "bnnbench", rule, f"--plan={file}", f"--name={name}", *options]
    subprocess.run(command, check=True, env={"PYTHONPATH": str(ROOT / "src")})


def train_pending(plan):
    for name in plan.datasets:
        if not plan.folder.dataset(name).exists():
            job(plan, "dataset", name)
    for run in sorted(plan.pending, key=lambda run: bool(run.trials)):
        job(plan, "train", run.stem, "--device=cpu", "--jobs-per-gpu=1", "--threads=1")


def enter(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("helper", "mine"):
        monkeypatch.setitem(sys.modules, name, None)
        monkeypatch.delitem(sys.modules, name)


def stem_of(plan, study):
    return plan.studies[study].models[0].runs[0]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("trained") / "project"
    for name, text in FILES.items():
        (home / name).resolve().parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    with pytest.MonkeyPatch.context() as monkeypatch:
        enter(home, monkeypatch)
        train_pending(plan := make_plan("results", **SETTINGS))
        stem = stem_of(plan, "Plain")
        job(plan, "score", stem, f"--source={plan.folder.run(stem)}", "--members=0")
    return home.parent, plan


@pytest.fixture
def before(trained, tmp_path, monkeypatch):
    """The plan that was trained, in a copy of its folder: a moved project trains nothing."""
    shutil.copytree(trained[0], tmp_path, dirs_exist_ok=True)
    enter(tmp_path / "project", monkeypatch)
    return trained[1]


def stale(before, **changes):
    plan = make_plan("results", **SETTINGS | changes)
    names = {name for name in STUDIES if not plan.runs[stem_of(plan, name)].finished}
    assert all(stem_of(plan, name) != stem_of(before, name) for name in names)
    return names | (
        {"scores"} if plan.options.score_digest != before.options.score_digest else set()
    )


def edit(name, old, new):
    text = Path(name).read_text() if old else ""
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (("helper.py", "def", '"""Helps."""\n# a comment\ndef'), set()),
        (("log.txt", "once", "twice"), set()),
        (("helper.py", "2.0", "3.0"), ALL),
        (("settings.json", "0.4", "0.5"), {"Settings"}),
        (("tools/scales.py", "0.1", "0.2"), {"Nested", "Stack"}),
        (("../far.py", "0.3", "0.6"), {"ByPath"}),
        (("override.txt", "", "0.7"), {"Optional"}),
        (("mine.py", "SHARED = 1.0", "SHARED = 2.0"), {"Circular"}),
        (("rows.txt", "29", "31"), {"Made"}),
        (("weight.txt", "1", "2"), {"Chosen", "scores"}),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_an_edit_makes_stale_exactly_what_read_the_file(before, change, expected):
    assert stale(before) == set()
    edit(*change)
    assert stale(before) == expected
    assert stale(before, ignore_code_changes=True) == expected


def test_runs_that_are_copied_alone_keep_their_record(before):
    shutil.rmtree("results/.reads")
    assert stale(before) == set()
    edit("tools/scales.py", "0.1", "0.2")
    assert stale(before) == {"Nested", "Stack"}


def test_each_version_of_a_file_keeps_its_run_until_it_is_cleaned(before, capsys):
    def mean():
        train_pending(plan := make_plan("results", **SETTINGS))
        run = read_run(plan.folder.run(stem_of(plan, "Settings")))
        return len(plan.pending), run.predictions["in_domain"]["mean"][0]

    edit("settings.json", "0.4", "0.5")
    assert mean() == (1, 0.5)
    edit("settings.json", "0.5", "0.4")
    assert mean() == (0, 0.4)
    edit("settings.json", "0.4", "0.5")
    save_config(Path("bnnbench.yaml"), tiny(**SETTINGS))
    main(["clean", "--delete"])
    assert "Deleted 1 run" in capsys.readouterr().out
    assert mean() == (0, 0.5)


def test_a_changed_dataset_is_built_again(before):
    edit("rows.txt", "29", "31")
    train_pending(plan := make_plan("results", **SETTINGS))
    assert read_run(plan.folder.run(stem_of(plan, "Made"))).predictions["in_domain"]["y"][-1] == 31
    assert not make_plan("results", **SETTINGS).pending


def test_a_copy_of_the_code_with_other_neighbours_has_its_own_runs(before):
    Path("other").mkdir()
    shutil.copy("mine.py", "other")
    Path("other/settings.json").write_text("0.9")
    methods = METHODS | {"Settings": {"use": "other/mine.py:Settings"}}
    assert stale(before, methods=methods) == {"Settings"}


RESUMED = """
import numpy as np, bnnbench
from pathlib import Path

class Resumed:
    def fit(self, x, y, context):
        state = context.monitor.resume() or {"value": np.loadtxt("start.txt", ndmin=1)}
        context.monitor.report(1, 2, 0.0, lambda: state)
        assert Path("go-on").exists()
        self.value = state["value"]
    def predict(self, x):
        return bnnbench.Normal(np.full(len(x), self.value), 1.0)
"""


def test_a_checkpoint_is_not_resumed_after_a_file_that_it_read_has_changed(tmp_path, monkeypatch):
    def plan():
        grid = {"methods": "resumed", "architectures": None, "sigmas": None}
        methods = {"resumed": {"use": "resumed.py:Resumed"}}
        return make_plan("results", methods=methods, grid=grid, checkpoint_seconds=0)

    enter(tmp_path, monkeypatch)
    Path("resumed.py").write_text(RESUMED)
    Path("start.txt").write_text("1")
    with pytest.raises(subprocess.CalledProcessError):
        train_pending(first := plan())
    assert first.folder.checkpoint(*first.runs).exists() and list(plan().runs) == list(first.runs)
    Path("start.txt").write_text("2")
    assert list(plan().runs) != list(first.runs)
    Path("start.txt").write_text("1")
    Path("go-on").touch()
    train_pending(plan())  # it resumes, and so does not open the file again
    assert not plan().pending
    Path("start.txt").write_text("2")
    assert plan().pending


def test_compare_trains_again_after_three_edits_that_the_source_does_not_show(
    tmp_path, monkeypatch
):
    def compare():
        methods = [f"mine.py:{name}" for name in ("Json", "Literal", "LazyPath")]
        found = bnnbench.compare("lin.csv", methods=methods, splits=1)
        return found.ranking.set_index("model")["rmse"]

    shutil.copytree(Path(__file__).parent / "stale-code", tmp_path, dirs_exist_ok=True)
    enter(tmp_path, monkeypatch)
    before = compare()
    for name in ("settings.json", "helper.py", "lib/mylib.py"):
        edit(name, "1000000", "1")
    assert (compare()[before.index] < before / 2).all()
