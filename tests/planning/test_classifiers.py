import pytest

from bnnbench.core.errors import ConfigError
from bnnbench.planning.placement import Placement
from tests.datasets.labelled.files import write_idx
from tests.stages import make_plan

GRID = {"datasets": "fashion", "methods": "anchored", "architectures": "3x100", "sigmas": None}


def plan_for(folder, dataset=None, device="cpu", **grid):
    datasets = {"fashion": dataset or {}}
    settings = {"data_dir": str(folder / "data"), "datasets": datasets, "device": device}
    return make_plan(folder, grid=GRID | grid, **settings)


def pretend(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def test_smaller_ensembles_share_the_largest_run_even_once_it_is_no_longer_asked_for(tmp_path):
    plan = plan_for(tmp_path, members=[2, 10, 5])
    (run,) = plan.pending
    assert run.spec.params["members"] == 10 and len(plan.studies["mine"].scored) == 3
    pretend(plan.folder.run(run.stem))
    later = plan_for(tmp_path, members=3)
    assert not later.pending and list(later.runs) == [run.stem]
    assert [run.spec.params["members"] for run in plan_for(tmp_path, members=[3, 12]).pending] == [
        12
    ]


def test_other_inputs_change_the_probes_but_not_the_runs(tmp_path):
    def plan(name, seed):
        return plan_for(tmp_path, {"others": {"mnist": str(write_idx(tmp_path / name, seed=seed))}})

    plans = [plan_for(tmp_path), plan("a", 0), plan("same", 0), plan("other", 1)]
    assert len({tuple(plan.runs) for plan in plans}) == 1
    assert len({tuple(plan.probings) for plan in plans}) == 3


def test_probes_outlive_the_data_that_they_were_made_from(tmp_path):
    folder = write_idx(tmp_path / "data" / "mnist")
    plan = plan_for(tmp_path)
    (model,) = plan.studies["mine"].models
    assert plan.probings[model.probing].supplied == {"mnist": None}
    folder.rename(tmp_path / "gone")
    assert plan_for(tmp_path).probings.keys() != plan.probings.keys()
    pretend(plan.folder.probe(model.probe(model.runs[0])))
    assert plan_for(tmp_path).probings == plan.probings
    assert len(plan_for(tmp_path, methods=["regularized", "anchored"]).probings) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": "mfvi"}, "cannot classify fashion. Allowed: regularized"),
        ({"sigmas": 0.5}, "fashion has classes and no σ"),
        ({"architectures": "textnet"}, "'textnet' cannot read fashion"),
        ({"datasets": "imdb"}, "'3x100' cannot read imdb. Allowed: textnet"),
        ({"datasets": "boston", "sigmas": 1, "architectures": "convnet"}, "for classification"),
        ({"training": {"engine": "native"}}, "'native' is for a table"),
        ({"dataset": {"others": {"minst": "m"}}}, "Did you mean 'mnist'"),
        ({"dataset": {"source": "."}}, "This folder has no IDX file"),
        ({"dataset": {"source": "nowhere"}}, "datasets.fashion.source = 'nowhere': No such file"),
    ],
)
def test_what_makes_no_sense_is_refused(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        plan_for(tmp_path, **changes)


def test_even_a_small_classifier_takes_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr("bnnbench.planning.placement.usable_gpus", lambda: ["0"])
    plan = plan_for(tmp_path, device="auto", architectures="1x4")
    assert [Placement(plan).device(run) for run in plan.pending] == ["cuda"]
