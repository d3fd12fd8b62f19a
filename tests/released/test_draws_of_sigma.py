"""Formats 1 and 2 kept a sampler's draws of σ as `sigmas`, and today's format as `sigma`."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from bnnbench.store import format_2, netcdf
from bnnbench.store.formats import RUN
from bnnbench.store.runs import read_run
from tests.methods.contract import predict, restore


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-2")
    with tarfile.open(Path(__file__).parent / "format-2" / "results.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "results" / "runs"


@pytest.mark.parametrize("method", ["nuts", "metropolis", "sghmc"])
def test_a_stored_sampler_predicts_its_noise_as_it_did(runs, method):
    (path,) = runs.glob(f"costs-{method}-*.nc")
    run, old = read_run(path), netcdf.read(path, RUN).groups["posterior"]
    assert "sigmas" not in run.posterior
    assert_equal(run.posterior["sigma"], old["sigmas"])
    inputs = (old["weights"].shape[-1] - 5) // 4 - 1  # the network is 1x4
    runner = restore(run.spec, run.posterior, inputs)
    noise = predict(runner, np.zeros((1, inputs)))["noise_sd"] * run.target.scaling[1]
    assert_allclose(noise, run.predictions["train"]["noise_sd"][0], rtol=1e-5)
    for name, value in run.target.decode_scores(runner.summary()).items():
        assert value == pytest.approx(run.summary[name])


def test_a_stacks_samplers_are_converted_and_a_users_method_is_not(runs):
    old = netcdf.read(next(runs.glob("costs-blend-seed*.nc")), RUN)
    first, second, _ = old.attributes["settings"]["candidates"]
    first["method"], second["use"] = "nuts", {"reference": "own.py:Resampled"}
    old.groups["posterior"] = {"0.sigmas": np.ones(3), "1.sigmas": np.ones(3)}
    assert format_2.upgraded(old).groups["posterior"].keys() == {"0.sigma", "1.sigmas"}
