import os
from types import SimpleNamespace

import pytest

from bnnbench.cli.jobs.train import Machine
from bnnbench.config.load import load_settings
from bnnbench.core.errors import UserError
from bnnbench.planning import planner
from bnnbench.planning.placement import Placement
from bnnbench.planning.plan import Plan
from tests.stages import make_plan


def names(folder, **grid):
    return [model.name for model in make_plan(folder, grid=grid).studies["mine"].models]


def test_the_thesis_has_30_models_and_290_runs():
    plan = planner.make_plan(
        load_settings({"preset": "thesis", "run": ["sigma-extremes", "misspecification"]})
    )
    models = {model.name for study in plan.studies.values() for model in study.models}
    assert (len(models), len(plan.runs)) == (30, 290)
    assert {"sin10-3x256-s003", "sin10-3x256-s3", "multisin20-linear-sl"} <= models


def test_names_tell_every_model_apart(tmp_path):
    assert names(tmp_path, sigmas=[1.5, 15, 0.15, {"standardized": 1.5}]) == [
        f"small-2x8-{code}" for code in ("s1p5", "s15", "s015", "sz1p5")
    ]
    assert names(tmp_path, methods=["mfvi", "anchored"], members=[2, 3], protocol=["thesis"]) == [
        "small-2x8-s05",
        "small-anchored-2x8-s05-members=2",
        "small-anchored-2x8-s05-members=3",
    ]


def test_the_device_and_the_names_are_no_part_of_a_run(tmp_path):
    (stem,) = make_plan(tmp_path).runs
    assert list(make_plan(tmp_path, device="auto", threads=4).runs) == [stem]
    stored = make_plan(tmp_path).folder.run(stem.replace("small", "renamed"))
    stored.parent.mkdir()
    stored.touch()
    assert not make_plan(tmp_path).pending


def test_a_table_is_known_by_its_content(tmp_path):
    def stem(name, text):
        (tmp_path / name).write_text(text)
        table = {"t": {"path": str(tmp_path / name)}}
        return next(iter(make_plan(tmp_path, datasets=table, grid={"datasets": "t"}).runs))

    first = stem("a.csv", "x,y\n1,2\n")
    os.utime(tmp_path / "a.csv", (1, 1))
    assert stem("a.csv", "x,y\n1,2\n") == stem("moved.csv", "x,y\n1,2\n") == first
    assert stem("a.csv", "x,y\n1,3\n") != first


def test_a_plan_is_read_back_as_it_was_written(tmp_path):
    methods = {
        "blend": {"stack": {"methods": ["gp", "dropout"], "architectures": "8-4", "sigmas": 1}}
    }
    plan = make_plan(tmp_path, methods=methods, grid={"methods": ["blend", "anchored"], "seeds": 2})
    plan.write(tmp_path / "plan.jsonl")
    found = Plan.read(tmp_path / "plan.jsonl")
    assert (found.options, list(found.runs)) == (plan.options, list(plan.runs))
    assert dict(found.datasets) == plan.datasets
    for stem, run in plan.runs.items():
        assert found.runs[stem].spec.identity() == run.spec.identity()
        assert (found.runs[stem].needs, list(found.runs[stem].trials)) == (run.needs, run.trials)


def test_with_a_cpu_partition_only_jobs_that_gain_from_a_gpu_queue_for_one(tmp_path):
    grid = {"methods": ["mfvi", "gp"], "architectures": ["2x8", "3x512"]}
    slurm = {"partition": "gpu", "cpu_partition": "cpu"}
    plan = make_plan(tmp_path, device="auto", grid=grid, slurm=slurm)
    asks = Placement(plan, on_cluster=lambda: True).resources()
    jobs = [SimpleNamespace(run=stem) for stem in plan.runs]
    assert [asks["slurm_partition"](job) for job in jobs] == ["cpu", "gpu", "cpu", "cpu"]
    assert [asks["gpu"](job) for job in jobs] == [0, 1, 0, 0]


def test_a_job_whose_gpu_is_unusable_takes_the_cpu_only_if_it_would_end_in_time(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("bnnbench.cli.jobs.train.usable_gpus", list)
    grid = {"architectures": ["2x8", "3x2000"], "training": {"epochs": 10_000}}
    plan = make_plan(tmp_path, device="auto", grid=grid)
    (small, large), node = plan.runs.values(), Machine("auto", jobs_per_gpu=0)
    with node.claim(plan, small) as device:
        assert device == "cpu"
    with pytest.raises(UserError, match="planned for one"), node.claim(plan, large):
        pass


def test_cluster_jobs_ask_for_a_gpu_and_for_more_when_larger_or_retried(tmp_path):
    plan = make_plan(tmp_path, device="auto", grid={"architectures": ["2x8", "3x2000"]})
    small, large = plan.runs.values()
    cluster = Placement(plan, on_cluster=lambda: True)
    assert cluster.on_gpu(small)
    assert not Placement(make_plan(tmp_path, device="cpu"), on_cluster=lambda: True).on_gpu(small)
    assert cluster.memory_mb(small, 1) < cluster.memory_mb(large, 1) < cluster.memory_mb(large, 2)
    assert cluster.runtime_minutes(small, 1) < cluster.runtime_minutes(small, 2)
    assert cluster.runtime_minutes(small, 30) == plan.options.max_job_minutes


@pytest.mark.parametrize(
    ("device", "grid", "expected"),
    [
        ("auto", {"architectures": "3x64"}, "cpu"),
        ("auto", {"architectures": "3x512"}, "cuda"),
        ("auto", {"architectures": "3x64", "training": {"particles": 20}}, "cuda"),
        ("auto", {"architectures": "1x512", "training": {"particles": 100}}, "cpu"),
        ("auto", {"training": {"engine": "torch"}}, "cuda"),
        ("auto", {"training": {"estimator": "bbb"}}, "cuda"),
        ("auto", {"methods": "anchored", "architectures": "1x50"}, "cpu"),
        ("auto", {"methods": "anchored", "architectures": "3x256"}, "cuda"),
        ("cuda", {"architectures": "linear"}, "cuda"),
    ],
)
def test_auto_keeps_small_compiled_runs_off_the_gpu(tmp_path, monkeypatch, device, grid, expected):
    monkeypatch.setattr("bnnbench.planning.placement.usable_gpus", lambda: ["0"])
    plan = make_plan(tmp_path, device=device, grid=grid)
    assert [Placement(plan).device(run) for run in plan.runs.values()] == [expected]


def test_idle_cores_go_to_wide_networks(tmp_path):
    plan = make_plan(tmp_path, grid={"architectures": ["3x64", "3x256"]})
    assert [Placement(plan, cores=8).threads(run) for run in plan.runs.values()] == [1, 4]
