"""Failed writes, damaged files, newer files, and the files of every released format."""

import errno
import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import bnnbench
from bnnbench.core.errors import StoreError
from bnnbench.core.files import write_atomically
from bnnbench.store import netcdf
from bnnbench.store.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from bnnbench.store.datasets import read_dataset
from bnnbench.store.formats import Format
from bnnbench.store.runs import read_probe, read_run, write_run
from bnnbench.store.scores import read_scores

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


def refusal(read, path):
    """The message, which must not call the file damaged. The file must stay as it is."""
    before = {file: file.stat().st_mtime_ns for file in path.parent.iterdir()}
    with pytest.raises(StoreError) as caught:
        read(path)
    assert {file: file.stat().st_mtime_ns for file in path.parent.iterdir()} == before
    message = str(caught.value).replace(str(path), "PATH")
    assert "damaged" not in message and "delete" not in message.lower(), message
    return message


def test_another_kind_of_file_is_named_as_such():
    message = refusal(bnnbench.load, FIXTURES / "dataset.nc")
    assert message.startswith("PATH is not a bnnbench run file, but a dataset file.")
    assert "is not a bnnbench run file" in refusal(bnnbench.load, FIXTURES / "scores.json")


def own_netcdf(format):
    return bytes(xr.Dataset({"t": ("x", [1.0])}).to_netcdf(engine="netcdf4", format=format))


READERS = pytest.mark.parametrize("read", [read_run, read_checkpoint, read_scores])
OWN_FILES = {
    "short text": b"a,b\n",
    "text": b"a,b\n1,2\n" * 100,
    "JSON": b"[1, 2]",
    "NetCDF-3": own_netcdf("NETCDF3_CLASSIC"),
    "NetCDF-4": own_netcdf("NETCDF4"),
    "part of a NetCDF-4": own_netcdf("NETCDF4")[:500],
}


@READERS
@pytest.mark.parametrize("kind", OWN_FILES)
def test_a_users_own_file_is_not_called_damaged(tmp_path, read, kind):
    (tmp_path / "own.nc").write_bytes(OWN_FILES[kind])
    assert refusal(read, tmp_path / "own.nc").startswith("PATH is not a bnnbench")


@READERS
def test_a_folder_is_called_a_folder(tmp_path, read):
    (tmp_path / "results").mkdir()
    assert refusal(read, tmp_path / "results").startswith("PATH is a folder.")


@READERS
def test_a_failing_disk_is_not_blamed_on_the_file(tmp_path, monkeypatch, read):
    def fail(path):
        raise OSError(errno.EIO, "Input/output error")

    path = Path(shutil.copy(FIXTURES / "checkpoint.nc", tmp_path))
    monkeypatch.setattr(Path, "read_bytes", fail)
    assert refusal(read, path).startswith("PATH cannot be read (Input/output error).")


def test_a_newer_checkpoint_stays_in_place(tmp_path):
    netcdf.write(tmp_path / "new.nc", Format("checkpoint", 99), netcdf.Contents({}, {}))
    assert "Upgrade bnnbench" in refusal(read_checkpoint, tmp_path / "new.nc")


def test_a_damaged_checkpoint_is_set_aside(tmp_path):
    (tmp_path / "cut.nc").write_bytes((FIXTURES / "checkpoint.nc").read_bytes()[:3000])
    assert read_checkpoint(tmp_path / "cut.nc") is None
    assert [file.name for file in tmp_path.iterdir()] == ["cut.damaged"]


def test_truncated_scores_are_damaged(tmp_path):
    (tmp_path / "cut.json").write_bytes((FIXTURES / "scores.json").read_bytes()[:300])
    with pytest.raises(StoreError, match=r"is damaged.*Delete it"):
        read_scores(tmp_path / "cut.json")


WITH_LITTLE_MEMORY = """
import pathlib, resource, sys, psutil
from bnnbench.core.errors import StoreError
from bnnbench.store.checkpoints import read_checkpoint
for spare in [8, *range(24, 200, 4)]:  # HDF5 crashes if the file itself only just fits
    limit = psutil.Process().memory_info().vms + spare * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
    try:
        print("read", read_checkpoint(pathlib.Path(sys.argv[1])).done)
        break
    except StoreError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_lack_of_memory_at_any_stage_of_reading_is_named(tmp_path):
    path = tmp_path / "large.nc"
    write_checkpoint(path, Checkpoint({"weights": np.ones((2000, 1000))}, 7, 1.0))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", WITH_LITTLE_MEMORY, path]
    *failures, last = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert failures and all("does not fit in memory" in line for line in failures), failures
    assert last == "read 7"


def test_reading_takes_no_lock(tmp_path):
    """HDF5 fails alike on a lock that is held and on a file system that has none."""
    path = Path(shutil.copy(RUN, tmp_path))
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert read_run(path).spec.method == "mfvi"


def test_xarray_opens_a_run():
    with xr.open_datatree(RUN) as tree:
        assert tree["in_domain/mean"].dims == ("row",)


@pytest.mark.parametrize("method", ["mfvi", "anchored", "deep-ensemble", "dropout", "gp", "nuts"])
def test_format_1_runs_predict_what_they_stored(method):
    path = FIXTURES / f"run-{method}.nc"
    stored = read_run(path).predictions["in_domain"]
    found = bnnbench.load(path).predict(read_dataset(FIXTURES / "dataset.nc").splits["in_domain"].x)
    for name in ("mean", "epistemic_sd", "noise_sd"):
        np.testing.assert_allclose(found[name], stored[name], rtol=1e-3, atol=1e-4)


def test_format_1_table_and_its_run_open():
    table = read_dataset(FIXTURES / "table.nc")
    assert (table.target, table.y[:2].tolist()) == ("cost", [100.0, 131.0])
    assert table.features[1].levels == ("east", "west")
    run = read_run(FIXTURES / "run-table.nc")
    found = bnnbench.load(FIXTURES / "run-table.nc").predict([[4, "east"], [4, "west"]])
    assert (run.target.name, len(run.notes["columns"])) == ("cost", 3)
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
    images = read_dataset(FIXTURES / "images.nc").splits["in_domain"].x.reshape(-1, 28, 28)
    stored = read_probe(FIXTURES / "probe.nc", members=2)["in_domain"]["log_probabilities"]
    found = bnnbench.load(FIXTURES / "run-classifier.nc").predict(images)
    np.testing.assert_allclose(found["probability"], np.exp(stored).mean(axis=0), atol=1e-5)
    assert found["class"][1] == "pullover"
