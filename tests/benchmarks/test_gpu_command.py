"""The command for a GPU machine, as far as it can be tried without one."""

import csv
import math
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest

from benchmarks import gpu, gpu_tests, gpu_thesis
from benchmarks.pieces import Part, Paused, Sitting, fit
from bnnbench.config.load import load_settings, user_settings
from bnnbench.core.context import Monitor
from bnnbench.datasets.kinds import build
from bnnbench.datasets.synthetic import generate
from bnnbench.fitting.fit import fit as fit_model
from bnnbench.papers.honsi2023 import comparison
from bnnbench.planning.planner import make_plan
from bnnbench.targets.scoring import score_run
from tests.helpers import make_spec

BRIEF = make_spec("2x8", training={"engine": "torch"})


@pytest.fixture(scope="module")
def thesis(tmp_path_factory):
    settings = {"preset": "thesis", "run": ["sigma-extremes", "misspecification"]}
    settings |= {"override": {"training": {"engine": "fused"}}}
    settings |= {"results_dir": str(tmp_path_factory.mktemp("results"))}
    return make_plan(load_settings(user_settings([], settings)))


def test_its_models_are_those_of_the_preset(thesis):
    ours = {spec.with_seed(n) for spec, seeds in gpu_thesis.MODELS.values() for n in range(seeds)}
    assert ours == {run.spec for run in thesis.pending}
    assert sum(piece.args[1] for piece in gpu_thesis.PRESET.pieces.values()) == 290
    assert len(gpu_thesis.WIDE.pieces) == 10


def test_it_scores_and_compares_as_the_pipeline_does(thesis, tmp_path):
    splits = generate(BRIEF.dataset)
    run = fit_model(BRIEF, build(BRIEF.dataset, tmp_path)).run
    expected = score_run(run.target, run.predictions, run.summary, {})
    scores = gpu_thesis.scores_of(fit(BRIEF, splits, "cpu", Monitor()), splits)
    for split, found in scores.items():
        assert found == pytest.approx({name: expected[split][name] for name in found}, rel=1e-5)
    study = thesis.studies["misspecification"]
    known = {"mean": lambda metric, split: scores[split][metric]}
    models = [SimpleNamespace(**vars(model), **known) for model in study.models]
    cells = [cell for model in study.models for cell in gpu_thesis.compare(model.name, scores)]
    assert cells == comparison.compare(models)[list(cells[0])].to_dict("records")
    assert {cell["agrees"] for cell in cells} == {True, False}


def test_a_model_that_is_paused_at_every_report_ends_as_one_that_is_not(tmp_path):
    name, tables = "sin10-3x256-sl", []
    for deadline in (math.inf, -math.inf):
        sitting = Sitting(tmp_path / str(deadline), deadline, "cpu")
        for pauses in range(BRIEF.training.epochs + 1):
            try:
                row = gpu_thesis.train_and_compare(name, BRIEF, sitting)
                break
            except Paused:
                assert pauses < BRIEF.training.epochs
        assert (pauses > 0) == (deadline < 0) and row["cells that agree"].endswith("of 16")
        (table,) = sitting.folder.iterdir()
        tables.append(list(csv.DictReader(table.read_text().splitlines())))
    assert tables[0] == tables[1]


def test_an_estimate_counts_every_epoch_and_run(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.pieces.Stopwatch.pace", lambda self, since: 2.0)
    spec = replace(BRIEF, training=replace(BRIEF.training, epochs=900))
    row = gpu_thesis.estimate(spec, 4, Sitting(tmp_path, math.inf, "cpu"))
    assert row["hours"] == pytest.approx(2 + 4 * row["predicting, s"] / 3600)


def test_finished_pieces_are_kept_and_the_others_are_tried_again(tmp_path, capsys):
    steady = mock.Mock(return_value={"ms": 1.0})
    shaky = mock.Mock(side_effect=[RuntimeError, Paused, {"ms": 2.0}])
    parts = {"part": Part({"shaky": shaky, "steady": steady}, lambda rows: f"{len(rows)} rows")}
    assert gpu.advance(parts, Sitting(tmp_path, -math.inf)) == gpu.UNFINISHED
    assert not shaky.called
    for status in (gpu.FAILED, gpu.UNFINISHED, 0):
        assert gpu.advance(parts, Sitting(tmp_path, math.inf)) == status
        output = capsys.readouterr().out
        assert "| steady | 1.00 |" in output and ("2 rows" in output) == (status == 0)
    assert steady.call_count == 1


def test_a_test_that_lacks_a_package_is_skipped_by_name_and_any_other_fault_counts(tmp_path):
    header, sitting = "import pytest\npytestmark = pytest.mark.gpu\n", Sitting(tmp_path, math.inf)
    (path := tmp_path / "test_some.py").write_text(f"{header}import not_installed")
    assert gpu_tests.run_file(path, sitting)["skipped because it"] == "needs not_installed"
    path.write_text(f"{header}def test_a(): import not_installed\ndef test_b(): import json.gone")
    with pytest.raises(AssertionError, match="1 failed, 1 skipped"):
        gpu_tests.run_file(path, sitting)


@pytest.mark.slow
def test_it_needs_only_torch_and_numpy_to_start_and_to_train(tmp_path):
    absent = "scipy pandas pydantic yaml numba pyro jax pytest netCDF4 xarray matplotlib snakemake"
    code = f"""
import dataclasses, pathlib, sys
sys.modules |= dict.fromkeys({absent.split()})
from benchmarks import gpu, gpu_steps, gpu_thesis
sitting = gpu.Sitting(pathlib.Path({str(tmp_path)!r}), float("inf"), "cpu")
spec, _ = gpu_thesis.MODELS["sin10-linear-sl"]
spec = dataclasses.replace(spec, training=gpu_thesis.Training(1, engine="torch"))
gpu_thesis.train_and_compare("sin10-linear-sl", spec, sitting)
gpu_steps._SECONDS = 0.05
for method in ("anchored", "mclmc"):
    assert list(gpu_steps.other(method, 100, "1x4", sitting)) == ["multiplications", "torch, ms"]
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
