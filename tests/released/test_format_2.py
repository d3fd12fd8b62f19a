"""What users stored with commit 2d0aa94 opens, predicts and scores as it did.

Never write this folder's data again. `results.tar.xz` is what `released.yaml` built from the
made-up `works.csv`, and a comparison, without their figures. `predictions.json` is what those
models predicted.
"""

import json
import pickle
import shutil
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnnbench
from bnnbench.config.load import load_settings
from bnnbench.config.yaml_files import read_yaml
from bnnbench.core.specs import Use
from bnnbench.planning.planner import make_plan
from bnnbench.store.runs import read_run, write_run
from tests.methods.contract import CORE_METHODS
from tests.released.test_format_1 import assert_scores_as_before
from tests.stages import build_report, build_study

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent / "format-2"
PREDICTIONS = json.loads((HERE / "predictions.json").read_text())
ROWS = pd.read_csv(HERE / "works.csv")[:4]
ROWS.loc[1, "heat"], ROWS.loc[2, "site"] = np.nan, None


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = shutil.copytree(HERE, tmp_path_factory.mktemp("released"), dirs_exist_ok=True)
    with tarfile.open(HERE / "results.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def in_its_folder(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def assert_predicts(model, name):
    found = model.predict(ROWS, levels=[0.9])
    for column, values in PREDICTIONS[name].items():
        assert_allclose(found[column], values, rtol=1e-4, atol=1e-6, err_msg=column)


def test_it_has_every_method():
    specs = [read_run(Path("results", name), ()).spec for name in PREDICTIONS]
    released = set(CORE_METHODS) - {"auto-guided"}
    assert {spec.method for spec in specs} >= {*released, "select", "stack", "own.py:Resampled"}


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_model_predicts_as_it_did_and_again_in_todays_format(name, tmp_path):
    assert_predicts(model := bnnbench.load(Path("results", name), use="own.py"), name)
    pickle.loads(pickle.dumps(model)).save(tmp_path / "today.nc")
    assert_predicts(bnnbench.load(tmp_path / "today.nc", use="own.py"), name)


def test_a_comparisons_winner_keeps_its_conformal_scores():
    model = bnnbench.load("results")
    tested = model.run.predictions["calibration"]
    scores = np.sort(np.abs(tested["y"] - tested["mean"]) / tested["total_sd"])
    found = model.predict(ROWS, levels=[0.5], intervals="conformal")
    ratio = (found["upper"][:, 0] - found["mean"]) / model.predict(ROWS)["total_sd"]
    assert_allclose(ratio, scores[len(scores) // 2])


def test_a_run_of_a_whole_module_opens_with_the_class_that_replaced_it(tmp_path):
    name = next(name for name in PREDICTIONS if "resampled" in name)
    run = read_run(Path("results", name))
    write_run(tmp_path / "run.nc", replace(run, spec=replace(run.spec, use=Use("exact.py", "0"))))
    assert_predicts(bnnbench.load(tmp_path / "run.nc", use="own.py:Resampled"), name)


@pytest.mark.parametrize("study", ["numbers", "labels"])
@pytest.mark.parametrize("build", [build_study, build_report])
def test_the_folder_trains_nothing_and_scores_as_it_did(study, build):
    before = bnnbench.open_study(Path("results", study))
    settings = read_yaml(Path("released.yaml")) | {"run": study, "ignore_code_changes": True}
    plan = make_plan(load_settings(settings))
    assert not plan.pending
    build(plan, study)
    now = bnnbench.open_study(Path("results", study))
    # These have one SD in every row, and their deciles were decided by its last bit.
    is_constant = before["method"].isin(["resampled", "chosen"])
    for name in (name for name in before.data_vars if "decile" in name):
        before[name] = before[name].where(~is_constant, before[name.partition("_decile")[0]])
    assert_scores_as_before(now, before, rtol=1e-6, atol=1e-9)
