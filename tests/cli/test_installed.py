"""The wheel, installed apart from the checkout and used in an empty folder."""

import html
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pandas as pd
import pytest
import yaml

from bnnbench.config.load import merge
from tests.datasets.tables.samples import FAULTS
from tests.project import ROOT, tiny
from tests.test_docs import blocks

pytestmark = [pytest.mark.slow, pytest.mark.install]
TARGET = "yield_%  & $cost <b>"


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """A new environment that borrows the dependencies. A .pth file's own .pth files are ignored,
    so the checkout stays out of it."""
    folder = tmp_path_factory.mktemp("installed") / "new env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", *folder.glob("*.whl")], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/bnnbench"


@pytest.fixture
def bnnbench(command, tmp_path, monkeypatch):
    (tmp_path / "my data").mkdir()
    monkeypatch.chdir(tmp_path / "my data")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def call(*arguments, succeeds=True):
        done = subprocess.run(
            [command, *arguments], env=environment, capture_output=True, text=True
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    return call


def test_init_then_run(bnnbench, tmp_path):
    bnnbench("init")
    (tmp_path / "my data/bnnbench.yaml").write_text(yaml.safe_dump(tiny()))
    output = bnnbench("run", "--verbose")
    assert "site-packages/bnnbench/pipeline/profiles/default" in output
    assert "small-2x8-s05" in (tmp_path / "my data/results/report.html").read_text()


def test_the_wheel_has_the_examples_and_experiments(bnnbench, tmp_path):
    bnnbench("init", "--examples")
    for name in ("examples/ridge.py", "experiments/wide.yaml"):
        assert (tmp_path / "my data" / name).read_bytes() == (ROOT / name).read_bytes()


def test_compare_on_200_rows_keeps_an_awkward_name_as_text(bnnbench, tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 200)
    table = pd.DataFrame({"x $a$": x, TARGET: 50 + 9 * x**2 + random.normal(size=200)})
    table.to_csv("it's $(my) data.csv", index=False)
    output = bnnbench("compare", "it's $(my) data.csv", "--target", TARGET, "--effort=low")
    assert re.search(r"\n +1 +(laplace, 1x50|boosting) ", output), output
    bnnbench("predict", "results", "it's $(my) data.csv", "-o", "out.csv")
    assert (pd.read_csv("out.csv")["mean"] - table[TARGET]).std() < 1.5
    results = tmp_path / "my data/results"
    page = (results / "report.html").read_text()
    assert html.escape(TARGET) in page and TARGET not in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "tables.tex"], cwd=results, check=True)


def test_compare_names_the_bad_cell(bnnbench, tmp_path):
    rows = "".join(f"{'warm' if i == 4 else i * 0.7},{i * i}\n" for i in range(20))
    (tmp_path / "my data/plant.csv").write_text(f"temp,y\n{rows}")
    output = bnnbench("compare", "plant.csv", "--target=y", succeeds=False)
    assert "plant.csv, row 6, column 'temp'" in output and "Traceback" not in output


def test_the_docs_example_runs_and_the_users_methods_are_in_every_output(bnnbench, tmp_path):
    pytest.importorskip("sklearn")
    folder, page = tmp_path / "my data", "docs/how-to/extending.md"
    (folder / "ridge.py").write_text(blocks("docs/tutorials/method-to-paper.md", "python")[0])
    (folder / "mine.py").write_text("\n".join(blocks(page, "python")))
    settings = merge(*map(yaml.safe_load, blocks(page, "yaml")[:2]))
    # A table of that name stands in for the UCI set, which would be downloaded.
    settings["datasets"]["concrete"] = {"path": str(FAULTS / "plain.csv")}
    settings["override"] = {"seeds": 1, "training": {"epochs": 3}}
    (folder / "bnnbench.yaml").write_text(yaml.safe_dump(settings))
    assert "keeps the contract" in bnnbench("check", "ridge.py:Ridge")
    assert "to do." in bnnbench("plan")
    bnnbench("run")
    home = folder / "results/mine"
    metrics = pd.read_csv(home / "metrics.csv")
    assert set(metrics.method) == {"ard", "tuned-ridge", "blend", "ridge", "anchored"}
    assert set(metrics.alpha.dropna()) == {0.1, 10} and "pinball" in set(metrics.metric)
    assert set(metrics.learning_rate.dropna()) == {1e-3, 1e-2}
    assert set(pd.read_csv(home / "selection.csv").method) == {"tuned-ridge", "blend"}
    for kind in ("ranking", "errors", "predictive-sd", "calibration", "intervals", "own-metrics"):
        table = (home / f"tables/{kind}-concrete.tex").read_text()
        assert all(name in table for name in ("Ridge (ours), alpha=0.1", "ard &", "blend &"))
    assert "Ridge (ours)" in (folder / "results/report.html").read_text()
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "tables.tex"], cwd=home.parent, check=True)
        for figure in ("calibration", "predictions"):
            drawn = ["pdftotext", home / f"figures/{figure}-concrete.pdf", "-"]
            assert "Ridge (ours)" in subprocess.check_output(drawn, text=True)
    assert "Nothing to be done" in bnnbench("run")
