"""Any list is an axis, with a column of its own."""

import re

import pytest

from bnnbench.core.errors import ConfigError
from tests.project import ROOT
from tests.stages import make_plan

OWN = {
    "methods": {"ridge": {"use": f"{ROOT}/examples/ridge.py:Ridge"}},
    "architectures": {"res": {"use": f"{ROOT}/examples/resnet.py:resnet"}},
    "datasets": {"made": {"use": f"{ROOT}/examples/friedman.py:friedman"}},
}
RIDGE = {"methods": "ridge", "architectures": None, "sigmas": None}


def plan_of(folder, **changes):
    own = {
        key: {n: entry | changes.get(key, {}).get(n, {}) for n, entry in OWN[key].items()}
        for key in OWN
    }
    return make_plan(folder, **changes | {key: changes.get(key, {}) | own[key] for key in OWN})


@pytest.mark.parametrize(
    ("changes", "column", "values"),
    [
        ({"grid": {"training": {"learning_rate": ["1e-3", 0.01]}}}, "learning_rate", [1e-3, 0.01]),
        ({"budget": {"training": {"epochs": [2, 3]}}}, "epochs", [2, 3]),
        ({"override": {"evaluation": {"draws": [2, 3]}}}, "draws", [2, 3]),
        ({"grid": {"methods": "nuts", "sampling": {"warmup": [5, 6]}}}, "warmup", [5, 6]),
        ({"grid": {"methods": "gp", "max_rows": [10, 20]}}, "max_rows", [10, 20]),
        ({"grid": {"methods": "anchored", "params": {"members": [2, 3]}}}, "members", [2, 3]),
        ({"grid": {"prior": {"first": {"weights": [1, 4]}}}}, "weights", [1, 4]),
        (
            {"grid": {"prior": [None, {"output": {"biases": 0}}]}},
            "prior",
            ["1,1;1,1;1,1", "1,1;1,1;1,0"],
        ),
        ({"grid": {"activation": ["gelu", "silu"]}}, "activation", ["gelu", "silu"]),
        ({"grid": {"architectures": ["8-4", "8-8"]}}, "architecture", ["8-4", "2x8"]),
        ({"grid": RIDGE | {"params": {"alpha": ["1e-2", 10]}}}, "alpha", [0.01, 10]),
        ({"grid": RIDGE, "methods": {"ridge": {"params": {"alpha": [1, 2]}}}}, "alpha", [1, 2]),
        ({"datasets": {"small": {"noise": [0.1, 1]}}}, "noise", [0.1, 1]),
        (
            {"grid": {"datasets": "made"}, "datasets": {"made": {"params": {"rows": [20, 30]}}}},
            "rows",
            [20, 30],
        ),
        (
            {
                "grid": {"architectures": "res"},
                "architectures": {"res": {"params": {"width": [4, 8]}}},
            },
            "width",
            [4, 8],
        ),
    ],
)
def test_a_list_gives_a_model_and_a_run_for_each_value(tmp_path, changes, column, values):
    plan = plan_of(tmp_path, **changes)
    models = plan.studies["mine"].models
    assert [model.coordinates[column] for model in models] == values
    assert len({model.name for model in models}) == len(plan.runs) == 2


def test_lists_multiply_and_keys_that_end_alike_get_columns_apart(tmp_path):
    prior = {"first": {"weights": [1, 2]}, "output": {"weights": [3, 4]}}
    models = plan_of(tmp_path, grid={"prior": prior, "sigmas": [1, 2]}).studies["mine"].models
    assert (
        len(models) == 8 and models[1].name == "small-2x8-s1-first_weights=1.0-output_weights=4.0"
    )


def test_a_method_is_not_multiplied_by_what_it_does_not_read(tmp_path):
    grid = {"methods": ["ridge", "anchored"], "architectures": ["1x4", "1x8"], "members": [2, 3]}
    names = [model.name for model in plan_of(tmp_path, grid=grid).studies["mine"].models]
    assert len(names) == 5 and names[0] == "small-ridge"
    budget = {"training": {"epochs": 9}, "evaluation": {"draws": 9}}
    assert set(plan_of(tmp_path, grid=RIDGE).runs) == set(
        plan_of(tmp_path, grid=RIDGE, budget=budget).runs
    )


def test_a_stated_default_a_label_and_a_name_make_no_other_run(tmp_path):
    def digests(**changes):
        return [stem.split("-seed")[1] for stem in plan_of(tmp_path, **changes).runs]

    renamed = {"other": OWN["methods"]["ridge"] | {"label": "Mine", "params": {"alpha": 1}}}
    assert digests(grid=RIDGE) == digests(grid=RIDGE | {"methods": "other"}, methods=renamed)
    alias = {"big": {"use": "anchored", "params": {"members": 9}}}
    assert digests(grid={"methods": "big"}, methods=alias) == digests(
        grid={"methods": "anchored", "members": 9}
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"grid": RIDGE | {"params": {"alhpa": 1}}},
            "mine.params.alhpa = 1: That is no param of ridge. Did you mean 'alpha'?",
        ),
        (
            {"grid": RIDGE, "methods": {"ridge": {"params": {"alhpa": 1}}}},
            "ridge.params.alhpa = 1: ridge has no such param. Did you mean 'alpha'?",
        ),
        (
            {"grid": {"datasets": "made"}, "datasets": {"made": {"params": {"row": 1}}}},
            "Did you mean 'rows'?",
        ),
        (
            {"grid": {"architectures": "res"}, "architectures": {"res": {"params": {"widht": 1}}}},
            "Did you mean 'width'?",
        ),
        (
            {"grid": RIDGE | {"params": {"alpha": "high"}}},
            "alpha = 'high': It must be a valid number",
        ),
        ({"grid": RIDGE | {"params": {"alpha": []}}}, "The list under `alpha` has no entry."),
        (
            {"grid": {"methods": "anchored", "members": 0}},
            "mine.members = 0: It must be greater than 0.",
        ),
        ({"grid": {"methods": "dropout", "dropout_rate": 2}}, "It must be less than 1."),
        ({"grid": {"protocol": "theis"}}, "Did you mean 'thesis'?"),
        ({"grid": {"sigma": 1}}, "mine.sigma = 1: There is no such key. Did you mean 'sigmas'?"),
        (
            {"grid": {"training": {"epochs": [2, -1]}}},
            "training.epochs = -1: It must be greater than 0.",
        ),
        (
            {"grid": {"methods": "ridge", "sigmas": None}},
            "sets `architectures`, which means nothing to ridge",
        ),
        ({"grid": {"architectures": None}}, "studies.mine.architectures is missing"),
        ({"grid": {"architectures": "rez"}}, "Did you mean 'res'?"),
        (
            {"grid": {"architectures": "res", "methods": "gp"}},
            "only a perceptron has a known kernel",
        ),
        (
            {"grid": {"architectures": "res", "methods": "dropout"}},
            "cannot tell which hidden units",
        ),
        (
            {"grid": {"architectures": "res", "training": {"engine": "native"}}},
            "Allowed: auto, torch.",
        ),
        (
            {
                "grid": {
                    "training": {
                        k: list(range(1, 101)) for k in ("epochs", "particles", "batch_size")
                    }
                }
            },
            "1,000,000 combinations",
        ),
        ({"methods": {"m": {"label": "M"}}}, "exactly one of `use`, `select` and `stack`"),
        ({"methods": {"m": {"use": "a b"}}}, "It must be file.py:Name or package.module:Name."),
        ({"metrics": {"rmse": {"use": "m.py:f"}}}, "metrics.rmse: bnnbench uses that name"),
    ],
)
def test_mistakes_are_refused_before_any_job(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        plan_of(tmp_path, **changes)
