import pytest
import yaml

from bnnbench.cli import main, run
from bnnbench.config.load import load_settings
from bnnbench.planning.planner import make_plan
from tests.project import ROOT


@pytest.mark.parametrize(("study", "runs"), [("density-suite", 70), ("arena", 23)])
def test_only_the_users_method_is_trained(tmp_path, monkeypatch, study, runs):
    monkeypatch.setattr(run, "main", (options := []).extend)
    ridge = f"{ROOT}/examples/ridge.py:Ridge"
    main(["rank", ridge, f"--study={study}", f"--results-dir={tmp_path}"])
    pairs = (option.split("=", 1) for option in options[2:])
    plan = make_plan(load_settings({name: yaml.safe_load(value) for name, value in pairs}))
    assert [each.spec.use.name for each in plan.runs.values()] == ["Ridge"] * runs
