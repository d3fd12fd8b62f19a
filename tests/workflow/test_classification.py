"""The classification studies from end to end, on generated files in the makers' formats."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bnnbench
from bnnbench.core.errors import UserError
from bnnbench.store.runs import read_probe
from tests.datasets.labelled import files
from tests.project import Project, job_counts

pytestmark = pytest.mark.slow

BRIEF = {"seeds": 1, "training": {"epochs": 1}, "evaluation": {"curve_rows": 4}}


def test_ood_cifar10_runs_and_marks_what_is_missing(tmp_path):
    project = Project(tmp_path)
    own = {"source": str(files.write_cifar(tmp_path / "cifar.tar.gz")), "train_rows": 8}
    own["others"] = {"fashion": str(files.write_idx(tmp_path / "fashion", test=10))}
    project.configure(run=["ood-cifar10"], datasets={"cifar10-2k": own}, override=BRIEF)
    output = project.run()
    assert job_counts(output)["train"] == 3
    assert "mnist is not available" in output and "bnnbench download mnist" in output
    metrics = bnnbench.open_study(project.results / "ood-cifar10")
    assert metrics["high_confidence"].notnull().all() and metrics.sizes["model"] == 4
    assert set(metrics["split"].values) == {
        *("validation", "in_domain", "edge", "fashion", "scramble", "invert", "noise")
    }
    table = (project.results / "ood-cifar10/tables/confidence-cifar10-2k.tex").read_text()
    assert table.count("not available") == 4 and "0.948" in table


def test_text_is_learned_and_a_later_set_of_inputs_trains_nothing(tmp_path):
    project = Project(tmp_path)
    grid = {"datasets": "imdb", "architectures": "textnet", "sigmas": None, "members": [1, 2]}
    grid |= {"methods": "unconstrained", "training": {"epochs": 10, "learning_rate": 0.01}}
    scaled = {"per_input": True, "biases": 0.01}
    grid["prior"] = {"first": {"weights": 0.1, "biases": 0}, "hidden": scaled, "output": scaled}
    imdb = {"source": str(files.write_imdb(tmp_path / "imdb.tar.gz"))}
    project.configure(grid=grid, datasets={"imdb": imdb})
    assert job_counts(project.run("--until", "aggregate_mine"))["train"] == 1
    assert (project.metrics()["accuracy"].sel(split="in_domain") > 0.9).all()

    (tmp_path / "news.csv").write_text("text\nrain is expected\nthe plot thickens\n")
    project.configure(grid=grid, datasets={"imdb": imdb | {"others": {"other-domain": "news.csv"}}})
    jobs = job_counts(project.run())
    assert "train" not in jobs and jobs["probe"] == 1
    assert (project.metrics()["rows"].sel(split="other-domain") == 2).all()
    assert job_counts(project.run("--dry-run", "--config", "data_dir=elsewhere")) == {}
    probes = shutil.move(project.results / "probes", tmp_path)
    (project.results / "mine/tables/models.tex").unlink()
    assert project.jobs_to_do()["probe"] == 1

    model = bnnbench.load(next(project.results.glob("runs/*")))
    found = model.predict([files.review(200), files.review(201)])
    assert found["label"].values.tolist() == ["negative", "positive"]
    stored = read_probe(next(Path(probes).iterdir()), 2)["in_domain"]
    expected = np.exp(stored["log_probabilities"][:, 0]).mean(axis=0)
    np.testing.assert_allclose(found["probability"][0], expected, atol=1e-5)
    with pytest.raises(UserError, match="a list of texts"):
        model.predict("one text")
