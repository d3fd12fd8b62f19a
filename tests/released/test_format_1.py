"""The two promises: what users stored with commit 2f90c86 opens, and their programs keep working.

Never write this folder's data again. `results.tar.xz` is what `released.yaml` built, without its
figures; `predictions.json` is what those runs predicted; `studies.txt` has a digest of the names,
coordinates and settings digests of each built-in study's models.
"""

import hashlib
import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnnbench
from bnnbench.cli import main
from bnnbench.config.load import load_settings
from bnnbench.config.yaml_files import read_yaml
from bnnbench.methods import ensembles
from bnnbench.planning import planner
from tests.datasets.labelled.files import write_idx
from tests.project import Project, job_counts
from tests.stages import build_study

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent / "format-1"
STUDIES = ("every-method", "classes")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    with tarfile.open(HERE / "results.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copy(HERE / "released.yaml", "my.yaml")
    shutil.copy(HERE / "plant.csv", tmp_path)
    write_idx(tmp_path / "images", train=30, test=10, zipped=False)
    return project


def assert_scores_as_before(now, before, **tolerance):
    for name in ("model", "seed", *before.coords.keys() - {"split"}):
        np.testing.assert_equal(now[name].values, before[name].values)
    for name, values in before.data_vars.items():
        assert_allclose(now[name].sel(values.indexes), values, err_msg=name, **tolerance)


def test_every_stored_run_predicts_as_it_did(project):
    predictions = json.loads((HERE / "predictions.json").read_text())
    inputs = {
        "small": np.linspace(-2, 2, 15).reshape(5, 3),
        "plant": pd.read_csv("plant.csv")[:5],
        "pictures": (np.arange(2 * 28 * 28).reshape(2, 28, 28) % 251).astype(np.uint8),
    }
    methods = set()
    for name, expected in predictions.items():
        model = bnnbench.load(project.results / "runs" / name)
        found = model.predict(inputs[name.split("-")[0]])
        methods.add(model.settings.method)
        for column, values in expected.items():
            assert_allclose(found[column], values, rtol=1e-4, atol=1e-6, err_msg=name)
    assert len(methods) == 9 and model.settings.params["members"]


def test_the_folder_retrains_nothing_and_scores_as_it_did(project, capsys):
    runs = project.runs()
    before = {name: bnnbench.open_study(project.results / name) for name in STUDIES}
    assert "for that alone 15 stored runs will be trained again" in project.run("--dry-run")
    main(["clean", "--delete"])  # under the default config, which uses none of them
    assert "train" not in job_counts(project.run("--config", "ignore_code_changes=true"))
    assert project.runs() == runs
    for name, metrics in before.items():
        now = bnnbench.open_study(project.results / name)
        assert_scores_as_before(now, metrics, rtol=1e-5 if name == "classes" else 1e-12, atol=1e-6)
    main(["clean", "--forget", "classes", "--delete"])
    assert {name.split("-")[0] for name in runs.keys() - project.runs().keys()} == {"pictures"}


def test_training_again_gives_the_released_numbers(project, monkeypatch):
    """But for chains, in which another processor's rounding grows without bound, and for `mfvi`
    with a sampled layer, whose weights are the same but whose predictions draw other noise."""
    native, torch = ensembles.ENGINES  # as `auto` chose then, since each shuffles in its own way
    shallow = replace(native, supports=lambda spec: spec.architecture.depth == 1)
    monkeypatch.setattr(ensembles, "ENGINES", (shallow, torch))
    before = bnnbench.open_study(project.results / "every-method")
    plan = planner.make_plan(load_settings(read_yaml(Path("my.yaml"))))
    now = build_study(plan, "every-method").metrics
    is_sampled = (before["method"] == "mfvi") & (before["architecture"] == "2x6")
    steady = {"model": ~(before["method"].isin(["nuts", "metropolis"]) | is_sampled).values}
    trained = ["weight_sd_mean", "weight_sd_max"]
    assert_scores_as_before(now[trained], before[trained], rtol=2e-3)
    assert_scores_as_before(now.isel(steady), before.isel(steady), rtol=2e-3, atol=1e-4)


def test_the_built_in_studies_keep_their_names_columns_and_settings_digests(tmp_path):
    for preset, name, expected in map(str.split, (HERE / "studies.txt").read_text().splitlines()):
        settings = load_settings({"preset": preset, "run": [name], "results_dir": str(tmp_path)})
        models = planner.make_plan(settings).studies[name].models
        if name == "ood-fashion":  # it has gained a grid, which may only add rows and columns
            now = {model.name: model for model in models}
            settings.studies[name].pop()
            models = planner.make_plan(settings).studies[name].models
            for model in models:
                assert model.runs == now[model.name].runs
                assert model.coordinates.items() <= now[model.name].coordinates.items()
        rows = [
            [
                model.name,
                model.coordinates,
                [stem.rsplit("-", 1)[0] for stem in model.runs.values()],
            ]
            for model in models
        ]
        assert hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16] == expected, (
            preset,
            name,
        )
