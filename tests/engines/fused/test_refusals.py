"""Where `engine: fused` cannot run, the user is told why. None of this needs Triton."""

import sys

import numpy as np
import pytest

from bnnbench.core.errors import ConfigError
from bnnbench.planning import placement
from bnnbench.planning.placement import Placement
from tests.helpers import linear_data, make_spec
from tests.methods.contract import fit, predict, restore
from tests.stages import make_plan

FUSED = {"engine": "fused"}
NO_TRITON = r"needs triton, which is not installed. Run `pip install '.\[fused\]'`"


@pytest.fixture
def no_triton(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("bnnbench.engines.fused.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "triton", None)


@pytest.mark.parametrize(
    ("device", "gpus", "on_cluster", "message"),
    [
        ("cpu", ["0"], False, "needs a GPU, but device = 'cpu'"),
        ("auto", [], False, "needs a GPU, and this machine has none"),
        ("auto", ["0"], False, NO_TRITON),
        ("auto", [], True, NO_TRITON),
    ],
)
def test_it_stops_before_any_job(
    tmp_path, monkeypatch, no_triton, device, gpus, on_cluster, message
):
    monkeypatch.setattr(placement, "usable_gpus", lambda: gpus)
    plan = make_plan(tmp_path, device=device, grid={"training": FUSED})
    with pytest.raises(ConfigError, match=message):
        Placement(plan, on_cluster=lambda: on_cluster).check()


def test_the_smallest_network_takes_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "usable_gpus", lambda: ["0"])
    monkeypatch.setattr("bnnbench.engines.choice.find_spec", lambda name: True)
    plan = make_plan(tmp_path, device="auto", grid={"architectures": "linear", "training": FUSED})
    Placement(plan).check()
    assert [Placement(plan).device(run) for run in plan.pending] == ["cuda"]


def test_tables_of_finished_runs_need_neither_a_gpu_nor_triton(tmp_path, no_triton):
    plan = make_plan(tmp_path, device="cpu", grid={"training": FUSED})
    Placement(make_plan(tmp_path, allow_missing=True, grid={"training": FUSED})).check()
    plan.folder.run(plan.pending[0].stem).parent.mkdir(parents=True)
    for run in plan.pending:
        plan.folder.run(run.stem).touch()
    Placement(make_plan(tmp_path, device="cpu", grid={"training": FUSED})).check()


@pytest.mark.parametrize(
    "grid", [{"activation": "tanh", "training": FUSED}, {"training": FUSED | {"estimator": "bbb"}}]
)
def test_what_it_does_not_support_is_refused(tmp_path, grid):
    with pytest.raises(ConfigError, match="'fused' runs only ReLU perceptrons"):
        make_plan(tmp_path, grid=grid)


def test_without_triton_it_cannot_train_but_its_runs_predict_on_the_cpu(no_triton):
    spec, train = make_spec(training=FUSED), linear_data()
    with pytest.raises(ConfigError, match=NO_TRITON):
        fit(spec, train)
    state = {"mean": np.ones(354, "f4"), "log_sd": np.zeros(354, "f4"), "noise_by_row": np.array(1)}
    assert np.isfinite(predict(restore(spec, state, 3), train.x)["mean"]).all()
