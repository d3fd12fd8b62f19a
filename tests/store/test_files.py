"""Failed writes, damaged files, newer files, and the files of every released format."""

import resource
import shutil
import signal
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import bnnbench
from bnnbench.core.errors import StoreError
from bnnbench.core.files import write_atomically
from bnnbench.store.checkpoints import read_checkpoint
from bnnbench.store.datasets import read_dataset
from bnnbench.store.probes import read_probe
from bnnbench.store.runs import read_run, write_run
from bnnbench.store.scores import read_scores
from bnnbench.store.tables import read_table

# Never write these again: users have files just like them. A new format gets a new folder.
FIXTURES = Path(__file__).parent / "format-1"
RUN = FIXTURES / "run-mfvi.nc"


@pytest.fixture
def full_disk():
    """No file can grow past 1,000 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def during(action):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            action()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    yield during
    signal.signal(signal.SIGXFSZ, handler)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, full_disk):
    path, run = tmp_path / "run.nc", read_run(RUN)
    write_atomically(path, "old")
    with pytest.raises(StoreError, match=r"cannot write .*run.nc.*Free some space"):
        full_disk(lambda: write_run(path, run))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("share", [0, 0.01, 0.3])
def test_a_truncated_run_is_named_with_the_remedy(tmp_path, share):
    content = RUN.read_bytes()
    (tmp_path / "cut.nc").write_bytes(content[: int(share * len(content))])
    with pytest.raises(StoreError, match=r"cut.nc is damaged.*delete it to train that run again"):
        read_run(tmp_path / "cut.nc")


def test_a_flipped_bit_is_noticed(tmp_path):
    content = bytearray(RUN.read_bytes())
    content[content.index(read_run(RUN).posterior["mean"].tobytes()) + 5] ^= 1
    (tmp_path / "run.nc").write_bytes(content)
    with pytest.raises(StoreError, match="is damaged"):
        read_run(tmp_path / "run.nc")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    file = netCDF4.Dataset(tmp_path / "new.nc", "w")
    file.setncatts({"bnnbench_file": "run", "format_version": 99})
    file.close()
    with pytest.raises(StoreError, match=r"new.nc has format version 99.*Upgrade bnnbench"):
        read_run(tmp_path / "new.nc")


def test_another_kind_of_file_is_named_as_such():
    with pytest.raises(StoreError, match="is not a bnnbench run file"):
        bnnbench.load(FIXTURES / "dataset.nc")


def test_xarray_opens_a_run():
    with xr.open_datatree(RUN) as tree:
        assert tree["in_domain/mean"].dims == ("row",)


@pytest.mark.parametrize("method", ["mfvi", "anchored", "deep-ensemble", "dropout", "gp", "nuts"])
def test_format_1_runs_predict_what_they_stored(method):
    path = FIXTURES / f"run-{method}.nc"
    stored = read_run(path).predictions["in_domain"]
    found = bnnbench.load(path).predict(read_dataset(FIXTURES / "dataset.nc")["in_domain"].x)
    for name in ("mean", "epistemic_sd", "noise_sd"):
        np.testing.assert_allclose(found[name], stored[name], rtol=1e-3, atol=1e-4)


def test_format_1_table_and_its_run_open():
    table = read_table(FIXTURES / "table.nc")
    assert (table.target, table.y[:2].tolist()) == ("cost", [100.0, 131.0])
    assert table.features[1].levels == ("east", "west")
    run = read_run(FIXTURES / "run-table.nc")
    found = bnnbench.load(FIXTURES / "run-table.nc").predict([[4, "east"], [4, "west"]])
    assert (run.target, len(run.notes["columns"])) == ("cost", 3)
    np.testing.assert_allclose(found["mean"], [104, 134], atol=1)


def test_format_1_scores_metrics_and_checkpoint_open(tmp_path):
    errors = np.subtract(*(read_run(RUN).predictions["train"][name] for name in ("y", "mean")))
    rmse = pytest.approx(np.sqrt(np.mean(errors**2)))
    assert read_scores(FIXTURES / "scores.json")["train"]["rmse"] == rmse
    metrics = bnnbench.open_study(FIXTURES)
    assert metrics["rmse"].sel(model="small-1x8-sl", seed=0, split="train").item() == rmse
    checkpoint = read_checkpoint(Path(shutil.copy(FIXTURES / "checkpoint.nc", tmp_path)))
    assert (checkpoint.done, checkpoint.arrays["parameters"].shape) == (1, (2, 50))


def test_format_1_classifier_predicts_what_its_probe_stored():
    images = read_dataset(FIXTURES / "images.nc")["in_domain"].x.reshape(-1, 28, 28)
    stored = read_probe(FIXTURES / "probe.nc", members=2)["in_domain"]["log_probabilities"]
    found = bnnbench.load(FIXTURES / "run-classifier.nc").predict(images)
    np.testing.assert_allclose(found["probability"], np.exp(stored).mean(axis=0), atol=1e-5)
    assert found["class"][1] == "pullover"
