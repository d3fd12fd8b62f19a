"""A table of labels, from a study to `predict`."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import bnnbench
from bnnbench.core.errors import UserError
from tests.cli.test_predict import call
from tests.report.latex import compile_document, needs_latex
from tests.stages import build_report, make_plan, train_run

CLASSES = np.array(["=a", "b & c", "d"])


def flowers(rows, seed):
    """With each row's true probabilities."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["width", "noise"])
    truth = softmax(np.outer(frame.width, [-3, 0, 3]) + np.array([0, 1, 0]), axis=1)
    frame["kind"] = CLASSES[(random.random((rows, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    return frame, truth


def plan_for(folder, **grid):
    flowers(600, 0)[0].to_csv(folder / "t.csv", index=False)
    grid = {"datasets": "t", "architectures": "linear", "sigmas": None} | grid
    return make_plan(folder / "results", datasets={"t": {"path": str(folder / "t.csv")}}, grid=grid)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return build_report(plan_for(tmp_path_factory.mktemp("t"), methods=["laplace", "mean"]))


@pytest.fixture(scope="module")
def run(results):
    return results.folder.run(results.study.models[0].runs[0])


def test_the_model_finds_the_true_probabilities(run):
    frame, truth = flowers(300, 1)
    found = bnnbench.load(run).predict(frame)
    assert np.abs(found["probability"].values - truth).mean() < 0.04
    assert found["label"].values.tolist() == CLASSES[found["probability"].argmax("class")].tolist()


def test_the_report_ranks_by_log_loss_and_has_every_figure(results):
    page, figures = results.folder.page.read_text(), results.folder.study("mine") / "figures"
    assert "“laplace, linear” has the best test NLL" in page and "Brier" in page
    for kind in ("ranking", "calibration", "best", "importance", "unsure"):
        assert (figures / f"{kind}-t.png").exists()


@needs_latex
def test_the_tables_compile(results):
    root = results.folder.root
    assert "Brier" in compile_document(root, (root / "tables.tex").read_text())


def test_predict_writes_the_class_its_probabilities_and_a_set(run, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("noise,width\n0,-3\n0,0.35\n")
    call(run, tmp_path / "new.csv", levels=[0.8])
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert found["prediction"][0] == "'=a" and found["set_80"].tolist() == ["'=a", "b & c | d"]
    assert_allclose(found[[f"probability_{name}" for name in CLASSES]].sum(axis=1), 1, 1e-5)
    with pytest.raises(UserError, match="Leave out --above"):
        call(run, tmp_path / "new.csv", above=[1])


def test_conformal_sets_cover_as_they_say(tmp_path):
    plan = plan_for(tmp_path, methods="laplace", conformal="plain", calibration_fraction=0.6)
    model, (frame, _) = bnnbench.load(train_run(plan, *plan.runs.values())), flowers(4000, 2)
    sets = model.predict(frame, levels=[0.9, 0.9999])["in_set"].values
    covered = sets[np.arange(4000), np.searchsorted(CLASSES, frame.kind), 0].mean()
    assert covered == pytest.approx(0.9, abs=0.04)  # 288 scores leave an SD of 0.018
    assert sets[..., 1].all()  # they cannot bound so high a level


def test_a_set_has_the_fewest_classes_that_reach_its_level_and_any_ties():
    beliefs = bnnbench.Probabilities([[0.9, 0.1, 0], [0.6, 0.2, 0.2], [0.5, 0.45, 0.05]])
    assert beliefs.sets(0.7).tolist() == [[1, 0, 0], [1, 1, 1], [1, 1, 0]]
