import re
from pathlib import Path

import pytest

from bnnbench.config.load import WORKFLOW_ROOT, load_settings, user_settings
from bnnbench.config.schema import Settings
from bnnbench.config.yaml_files import read_yaml
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import Sigma, TableDataset
from bnnbench.planning.planner import make_plan
from tests.project import tiny


def test_the_defaults_file_has_exactly_the_keys_of_the_schema():
    assert set(read_yaml(WORKFLOW_ROOT / "config.yaml")) == set(Settings.model_fields)


@pytest.mark.parametrize("preset", ["quick", "thesis"])
def test_every_built_in_study_plans(preset):
    names = list(load_settings({"preset": preset}).studies)
    plan = make_plan(load_settings({"preset": preset, "run": names}))
    assert all(plan.studies[name].models for name in names)


@pytest.mark.parametrize(
    "path", [WORKFLOW_ROOT / "workflow/starter.yaml", *WORKFLOW_ROOT.glob("experiments/*.yaml")]
)
def test_every_shipped_config_plans(path):
    assert make_plan(load_settings(read_yaml(path))).runs


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"presett": "quick"}, "presett = 'quick': There is no such key. Did you mean 'preset'?"),
        ({"preset": "theis"}, "preset = 'theis': Did you mean 'thesis'? Allowed: quick, thesis."),
        ({"device": "gpu"}, "Allowed: auto, cpu, cuda."),
        ({"run": ["misspecificaton"]}, "Did you mean 'misspecification'?"),
        ({"grid": {"datasets": "smal"}}, "studies.mine.datasets = 'smal': Did you mean 'small'?"),
        ({"grid": {"methods": "ancored"}}, "Did you mean 'anchored'?"),
        ({"grid": {"architectures": ["3*64"]}}, "architectures[0] = '3*64': Did you mean '3x64'?"),
        (
            {"grid": {"sigmas": [0]}},
            "studies.mine.sigmas[0] = 0: σ must be a finite number greater",
        ),
        ({"grid": {"sigmas": -1}}, "studies.mine.sigmas = -1: σ must be"),
        ({"grid": {"sigmas": "infered"}}, "Did you mean 'inferred'?"),
        ({"grid": {"seeds": 0}}, "studies.mine.seeds = 0: There must be at least 1 seed"),
        ({"grid": {"training": {"epoch": 3}}}, "training.epoch = 3: There is no such key. Did"),
        ({"grid": {"training": {"epochs": True}}}, "epochs = True: It must be a number."),
        (
            {"studies": {"runs": tiny()["studies"]["mine"]}, "run": "runs"},
            "has something else of that name",
        ),
        ({"studies": {"a/b": tiny()["studies"]["mine"]}}, "A name becomes a file name"),
        ({"datasets": {"small": {"noize": 1}}}, "datasets.small.noize = 1: There is no such key."),
        ({"datasets": {"small": {"function": "sin10"}}}, "`dimensions` to be exactly 10"),
        ({"datasets": {"t": {"pth": "a", "target": "y"}}}, "Did you mean 'path'?"),
        ({"datasets": {"t": {"path": "a", "gap": "x", "group": "g"}}}, "Keep one."),
        ({"datasets": {"t": {"path": "a", "target": False}}}, "Put it in quotes."),
        ({"datasets": {"t": {"path": "no.csv"}}, "grid": {"datasets": "t"}}, "relative to the"),
        ({"grid": {"members": 3}}, "sets `members`, which means nothing to mfvi"),
        ({"grid": {"methods": "gp", "training": {"epochs": 3}}}, "means nothing to gp"),
        ({"grid": {"methods": "deep-ensemble"}}, "predicts a σ for each point"),
        ({"grid": {"methods": "gp", "activation": "tanh"}}, "no kernel in closed form"),
        ({"grid": {"methods": "dropout", "architectures": "linear"}}, "no hidden units"),
        ({"grid": {"activation": "erf", "training": {"engine": "native"}}}, "only ReLU"),
        ({"grid": {"seeds": 60_000, "sigmas": [1, 2]}}, "120,000 runs, and the limit is 100,000"),
        ({"grid": {"architectures": "9x9000"}}, "648,126,001 parameters"),
        ({"datasets": {"small": {"n_train": 10**9}}}, "(40 GB), and the limit is"),
    ],
)
def test_bad_settings_are_named_with_the_fix(changes, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        make_plan(load_settings(tiny(**changes)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("preset: quick\npreset: thesis", "line 2: the key 'preset' appears twice"),
        ("budget: {seeds: 010}", "base 8 or 60"),
        ("sigmas: [0,05]", "write decimals with a point"),
        ("sigmas: [0,5, 1]", "write decimals with a point"),
        ("", "must hold `key: value` lines"),
        ("preset:\xa0quick\nthreads: 2", "no-break spaces"),
        ("- preset", "must hold `key: value` lines"),
    ],
)
def test_what_yaml_would_misread_is_refused(tmp_path, text, message):
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_yaml(tmp_path / "my.yaml")


def only_spec(**changes):
    (run,) = make_plan(load_settings(tiny(**changes))).runs.values()
    return run.spec


def test_numbers_that_arrive_as_text_mean_the_same():
    as_text = only_spec(grid={"sigmas": "5e-1", "training": {"learning_rate": "1e-4"}})
    assert as_text == only_spec(grid={"training": {"learning_rate": 0.0001}})
    assert only_spec(grid={"sigmas": {"standardized": 1}}).sigma == Sigma(1.0, standardized=True)


def test_a_preset_fills_gaps_a_study_keeps_what_it_states_and_override_wins():
    stated = {"training": {"particles": 2, "epochs": 7}}
    training = only_spec(
        preset="thesis", grid=stated, override={"training": {"epochs": 2}}
    ).training
    assert (training.learning_rate, training.particles, training.epochs) == (1e-4, 2, 2)


def test_a_users_table_may_take_a_built_in_name(tmp_path):
    (tmp_path / "a.csv").write_text("")
    table = {"sin10-s03": {"path": str(tmp_path / "a.csv")}}
    assert isinstance(
        only_spec(datasets=table, grid={"datasets": "sin10-s03"}).dataset, TableDataset
    )


def test_the_local_config_is_read_only_when_no_file_is_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bnnbench.yaml").write_text("preset: thesis\ndevice: cuda")
    Path("other.yaml").write_text("threads: 2")
    assert user_settings([], {"device": "cpu"}) == {"preset": "thesis", "device": "cpu"}
    assert user_settings([Path("other.yaml")], {}) == {"threads": 2}
