"""Ways to run a method, and checks of what every built-in one promises."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
from numpy.testing import assert_equal

from bnnbench.core.context import Monitor
from bnnbench.distributions.storage import join
from bnnbench.methods.context import FitContext
from bnnbench.methods.registry import METHODS, runner_for

# The methods that need no optional extra. test_peers.py tests the others.
CORE_METHODS = [name for name in METHODS if name not in ("catboost", "tabicl", "tabpfn")]


class Recorder(Monitor):
    """Keeps every snapshot, and may resume from one."""

    def __init__(self, saved=None):
        self.saved, self.snapshots = saved, []

    def resume(self):
        return self.saved and dict(self.saved)

    def report(self, done, total, loss, snapshot=None):
        self.snapshots.append({name: array.copy() for name, array in snapshot().items()})


def fit(spec, train, validation=None, **context):
    runner, inputs = runner_for(spec), train.x.shape[1]
    runner.fit(*train, FitContext(spec=spec, inputs=inputs, validation=validation, **context))
    return runner


def restore(spec, state, inputs, **context):
    runner = runner_for(spec)
    runner.restore(state, FitContext(spec=spec, inputs=inputs, **context))
    return runner


def predict(runner, x, y=None):
    """The moments of each row; with targets, `log_density` too."""
    return join(
        chunk.moments() | ({} if y is None else {"log_density": chunk.log_density(y[rows])})
        for rows, chunk in runner.predict(x)
    )


def assert_resumes_exactly(spec, train, validation=None, device="cpu"):
    """From every point at which the fit reports. Returns how often each resumed fit reported."""
    first = Recorder()
    expected = fit(spec, train, validation, device=device, monitor=first)
    assert len(first.snapshots) > 1
    reports = []
    for snapshot in first.snapshots:
        monitor = Recorder(snapshot)
        resumed = fit(spec, train, validation, device=device, monitor=monitor)
        assert_equal(resumed.state(), expected.state())
        assert_equal(resumed.curves(), expected.curves())
        reports.append(len(monitor.snapshots))
    assert reports[-1] == 0
    return reports


def assert_restores_exactly(spec, train, validation=None):
    runner = fit(spec, train, validation)
    arrays = runner.method.state()
    assert all(type(array) is np.ndarray and array.dtype.kind in "if" for array in arrays.values())
    restored = restore(spec, {name: a.copy() for name, a in arrays.items()}, train.x.shape[1])
    x = np.vstack([train.x[:5], train.x[:5] + 1])
    assert_equal(predict(restored, x), predict(runner, x))
    assert restored.summary() == runner.summary()


def assert_follows_the_seed(spec, train, validation=None):
    first, again, other = (
        predict(fit(replace(spec, seed=seed), train, validation), train.x) for seed in (1, 1, 2)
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
