"""The examples in the docs work."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import bnnbench
from bnnbench.cli.project import init
from bnnbench.config.load import load_settings, user_settings
from bnnbench.core.errors import UserError
from bnnbench.planning import planner
from tests.project import ROOT
from tests.stages import build_study

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def follow(tutorial):
    """Do a tutorial's steps in the working folder. Return what they print, and what it shows.

    A block that opens with a file's name in a comment is saved under that name.
    """
    text, printed = (ROOT / "docs/tutorials" / tutorial).read_text(), ""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        commands = []
        if name := re.match(r"# (\S+\.\w+)\n", block):
            Path(name[1]).write_text(block)
        elif language == "python":
            commands = [["-c", block]]
        elif language == "sh":
            commands = [["-m", *shlex.split(line)] for line in block.splitlines()]
        for command in commands:
            done = subprocess.run(
                [sys.executable, *command], env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            printed += done.stdout + done.stderr
    return printed, blocks(f"docs/tutorials/{tutorial}", "text")


def says(output, shown):
    """Whether the output has each line that a page shows. Numbers differ between processors."""

    def wording(text):
        return " ".join(re.sub(r"\d+(\.\d+)?", "0", text).split())

    return all(wording(line) in wording(output) for line in re.split("[\n…]", shown))


@pytest.mark.slow
def test_the_tutorial_from_a_table_to_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, (columns, verdict, predictions, means) = follow("table-to-model.md")
    assert says(printed, columns) and says(printed, verdict) and says(printed, means), printed
    names = predictions.splitlines()[0].split()
    assert list(pd.read_csv("predictions.csv"))[-len(names) :] == names
    assert Path("results/report.html").exists() and Path("results/compare/model.nc").exists()


@pytest.mark.slow
def test_the_tutorial_from_a_method_to_a_paper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, (checks, verdict, rows) = follow("method-to-paper.md")
    assert says(printed, checks) and says(printed, verdict), printed
    assert says(Path("results/paper/tables/custom-main.tex").read_text(), rows)


def test_copying_the_examples_replaces_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("examples").mkdir()
    Path("examples/ridge.py").write_text("mine")
    Path("examples/resnet.py").symlink_to("nowhere")
    Path("experiments").write_text("notes")
    with pytest.raises(UserError, match="experiments is already here"):
        init(examples=True)
    assert "Kept 2 files" in capsys.readouterr().out
    assert Path("examples/ridge.py").read_text() == "mine"
    assert Path("examples/resnet.py").is_symlink() and Path("examples/friedman.py").exists()
    assert Path("experiments").read_text() == "notes" and not Path("bnnbench.yaml").exists()


def test_the_example_config_is_valid():
    settings = load_settings(yaml.safe_load(blocks("docs/reference/configuration.md", "yaml")[0]))
    assert settings.studies["mine"][0].training[0].value.learning_rate == 0.005


@pytest.mark.slow
def test_the_examples_config_runs(tmp_path, monkeypatch):
    pytest.importorskip("ngboost")
    monkeypatch.chdir(ROOT / "examples")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    brief = {"results_dir": str(tmp_path), "override": {"seeds": 1, "training": {"epochs": 2}}}
    brief |= {
        "datasets": {"friedman": {"params": {"rows": 40}}},
        "methods": {"ngboost": {"params": {"trees": 5}}},
    }
    plan = planner.make_plan(load_settings(user_settings([], brief)))
    losses = build_study(plan, "examples").metrics["pinball"]
    assert losses.shape == (8, 1, 2) and (losses > 0).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def exists(name, anchor):
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text())
    assert [link for link in links if not exists(*link)] == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_estimators_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/how-to/python.md", "python")[0], found := {})
    assert np.mean(found["upper"] - found["lower"]) == pytest.approx(2 * 1.645 * 0.5, rel=0.15)
    assert found["scores"].min() > 0.75 and (tmp_path / "model.nc").exists()


def test_the_example_of_a_hold_out_runs():
    (first,) = blocks("docs/tutorials/method-to-paper.md", "python")
    (tuned,) = blocks("docs/reference/interface.md", "python")
    exec(first + tuned, found := {"__name__": __name__})
    x = np.random.default_rng(0).normal(size=(50, 2))
    model = bnnbench.Regressor(found["Tuned"]).fit(x, x[:, 0])
    assert model.model_.runners[0].method.alpha == 0.01
