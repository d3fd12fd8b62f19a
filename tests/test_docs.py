"""The examples in the docs work."""

import re

import numpy as np
import pytest
import yaml

import bnnbench
from bnnbench.config.load import load_settings
from bnnbench.methods.registry import METHODS, Method
from bnnbench.store.datasets import read_dataset
from tests.helpers import exact_linear_posterior
from tests.project import ROOT
from tests.stages import build_study, make_plan

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_example_method_runs_through_the_stages(tmp_path, monkeypatch):
    module, registry_line = blocks("docs/development.md", "python")
    (tmp_path / "exact.py").write_text(module)
    monkeypatch.syspath_prepend(tmp_path)
    entry = eval(f"{{{registry_line.replace('bnnbench.methods.', '')}}}", {"Method": Method})
    monkeypatch.setitem(METHODS, "exact", entry["exact"])
    plan = make_plan(tmp_path, grid={"methods": "exact", "architectures": "linear"})
    assert build_study(plan).metrics["sigma"].item() == 0.5
    (run,) = plan.runs.values()
    mean, _ = exact_linear_posterior(read_dataset(plan.folder.dataset(run.dataset))["train"], 0.5)
    found = bnnbench.load(plan.folder.run(run.stem)).predict(np.eye(4))["mean"]
    np.testing.assert_allclose(found, mean[:-1] + mean[-1])


def test_the_example_config_is_valid():
    settings = load_settings(yaml.safe_load(blocks("docs/configuration.md", "yaml")[0]))
    assert settings.studies["mine"][0].training.learning_rate == 0.005


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
