"""Checks of what every method promises."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
from numpy.testing import assert_equal

from bnnbench.methods.interface import Context, Monitor
from bnnbench.methods.prediction import predict


class Recorder(Monitor):
    """Keeps every snapshot, and may resume from one."""

    def __init__(self, saved=None):
        self.saved, self.snapshots = saved, []

    def resume(self):
        return self.saved and dict(self.saved)

    def report(self, done, total, loss, snapshot):
        self.snapshots.append({name: array.copy() for name, array in snapshot().items()})


def assert_resumes_exactly(method, data, spec, device="cpu"):
    """From every point at which the fit reports. Returns how often each resumed fit reported."""
    first = Recorder()
    expected = method.fit(data, spec, Context(device, monitor=first))
    assert len(first.snapshots) > 1
    reports = []
    for snapshot in first.snapshots:
        monitor = Recorder(snapshot)
        resumed = method.fit(data, spec, Context(device, monitor=monitor))
        assert_equal(resumed.posterior.arrays(), expected.posterior.arrays())
        assert_equal(resumed.curves, expected.curves)
        reports.append(len(monitor.snapshots))
    assert reports[-1] == 0
    return reports


def assert_restores_exactly(method, data, spec):
    posterior = method.fit(data, spec, Context()).posterior
    arrays = posterior.arrays()
    assert all(type(array) is np.ndarray and array.dtype.kind in "if" for array in arrays.values())
    restored = method.restore({name: a.copy() for name, a in arrays.items()}, spec, Context())
    x = np.vstack([data.train.x[:5], data.train.x[:5] + 1])
    assert_equal(predict(restored, x, 8), predict(posterior, x, 8))
    assert restored.summary() == posterior.summary()


def assert_follows_the_seed(method, data, spec):
    first, again, other = (
        predict(method.fit(data, replace(spec, seed=seed), Context()).posterior, data.train.x, 8)
        for seed in (1, 1, 2)
    )
    assert_equal(first, again)
    assert not np.allclose(first["mean"], other["mean"])


def heavy_imports(code):
    """Which of the slow or optional packages a new process has loaded after running `code`."""
    heavy = {"torch", "pyro", "numba", "netCDF4", "pydantic", "snakemake"}
    script = f"{code}\nimport sys\nprint(*{heavy} & set(sys.modules))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    return set(output.split())
