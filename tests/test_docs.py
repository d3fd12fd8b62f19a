"""The examples in the docs work."""

import re
import sys

import numpy as np
import pytest
import yaml

import bnnbench
from bnnbench.config.load import load_settings, user_settings
from bnnbench.planning import planner
from tests.project import ROOT
from tests.stages import build_study

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_example_config_is_valid():
    settings = load_settings(yaml.safe_load(blocks("docs/configuration.md", "yaml")[0]))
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
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_estimators_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/python.md", "python")[0], found := {})
    assert np.mean(found["upper"] - found["lower"]) == pytest.approx(2 * 1.645 * 0.5, rel=0.15)
    assert found["scores"].min() > 0.75 and (tmp_path / "model.nc").exists()


def test_the_example_of_a_hold_out_runs():
    first, *_, tuned = blocks("docs/extending.md", "python")
    exec(first + tuned, found := {"__name__": __name__})
    x = np.random.default_rng(0).normal(size=(50, 2))
    model = bnnbench.Regressor(found["Tuned"]).fit(x, x[:, 0])
    assert model.model_.runners[0].method.alpha == 0.01
