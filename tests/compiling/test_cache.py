"""The cache of kernels, and what it and the compiler rely on among Numba's internals."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest
from packaging.requirements import Requirement

from bnnbench.compiling.compiler import kernel
from bnnbench.core.digests import PACKAGE

JOB = """
from bnnbench.compiling import cache, compiler

locks, locked = [], cache.locked
cache.locked = lambda path: locks.append(path) or locked(path)

@compiler.entry_point
def double(x):
    return 2 * x

print(double(21), "loaded" if double.stats.cache_hits else "compiled", len(locks))
"""
READS_A_CONSTANT = """
from bnnbench.compiling.compiler import entry_point, kernel
from bnnbench.models.likelihoods.base import VARIANCE_FLOOR

@kernel
def inner():
    return VARIANCE_FLOOR

@entry_point
def floor():
    return inner()
"""
UNKNOWN_USER = "import pwd; pwd.getpwuid = {}.__getitem__"
ONLY_NUMPY_AND_NUMBA = """
import importlib.metadata, pkgutil, sys
allowed = {"bnnbench", "llvmlite", "numba", "numpy", *sys.stdlib_module_names}
sys.modules |= dict.fromkeys(set(importlib.metadata.packages_distributions()) - allowed)
import bnnbench.engines.compiled as package
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    print(importlib.import_module(module.name).__name__)
"""


@pytest.fixture
def run(tmp_path):
    def run(script, **variables):
        (tmp_path / "tmp").mkdir(exist_ok=True)
        (tmp_path / "job.py").write_text(script)
        homes = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
        environment = {name: value for name, value in os.environ.items() if name not in homes}
        environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": tmp_path / "tmp"}
        command = [sys.executable, tmp_path / "job.py"]
        done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.mark.slow
def test_numba_still_uses_our_cache_locator_and_calls_the_dispatchers_compile(run, tmp_path):
    assert run(JOB, HOME=tmp_path).stdout == "42 compiled 1\n"
    assert list(tmp_path.glob(".cache/bnnbench/*/*.nbc"))
    assert run(JOB, HOME=tmp_path).stdout == "42 loaded 1\n"


@pytest.mark.slow
def test_a_kernel_is_compiled_again_when_a_constant_from_any_module_changes(run, tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "bnnbench", ignore=lambda *_: ["__pycache__"])
    (copy / "engines/compiled/floor.py").write_text(READS_A_CONSTANT)
    job = "from bnnbench.engines.compiled.floor import floor\n"
    job += "print(floor(), len(floor.stats.cache_hits))"
    constants = copy / "models/likelihoods/base.py"

    def after_edit(new):
        constants.write_text(constants.read_text().replace("VARIANCE_FLOOR = 1e-6", new))
        return run(job, HOME=tmp_path).stdout

    assert run(job, HOME=tmp_path).stdout == "1e-06 0\n"
    assert after_edit("VARIANCE_FLOOR = 1e-6  # a comment") == "1e-06 1\n"
    assert after_edit("VARIANCE_FLOOR = 0.25") == "0.25 0\n"


@pytest.mark.slow
def test_our_own_kernels_follow_the_constants_that_they_take_from_other_packages(run, tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "bnnbench", ignore=lambda *_: ["__pycache__"])
    job = "from bnnbench.engines.compiled.posterior.microcanonical import _run_steps\n"
    job += "print(_run_steps.stats.cache_path)"
    folders = [run(job, HOME=tmp_path).stdout]
    for file, old, new in [
        ("models/likelihoods/base.py", "LOG_ROOT_2_PI = 0.5", "LOG_ROOT_2_PI = 0.6"),
        ("engines/posterior/microcanonical.py", "OUTER_KICK = 0.19", "OUTER_KICK = 0.29"),
        ("models/networks.py", '    "relu": ', '    "none": abs,\n    "relu": '),
    ]:
        (copy / file).write_text((copy / file).read_text().replace(old, new))
        folders.append(run(job, HOME=tmp_path).stdout)
    assert len(set(folders)) == 4


def test_numba_still_leaves_its_runtime_out_for_nrt_false():
    def allocate():
        return np.empty(3).size

    assert numba.njit(allocate)() == 3
    with pytest.raises(numba.core.errors.TypingError):
        kernel(allocate).compile(())


def test_numba_is_required_below_its_next_minor_release():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (allowed,) = (
        r.specifier for r in map(Requirement, project["dependencies"]) if r.name == "numba"
    )
    major, minor = numba.version_info.short
    assert numba.__version__ in allowed and f"{major}.{minor + 1}" not in allowed


@pytest.mark.parametrize("home", ["unwritable", "unknown"])
@pytest.mark.slow
def test_a_job_without_a_home_works_and_leaves_nothing(run, tmp_path, home):
    (tmp_path / "file").touch()  # not even root can make a folder in it
    done = run(JOB, HOME=tmp_path / "file") if home == "unwritable" else run(UNKNOWN_USER + JOB)
    assert done.stdout == "42 compiled 0\n" and done.stderr.count("XDG_CACHE_HOME") == 1
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "job.py", "tmp"]


def test_kernels_import_with_only_numpy_and_numba(run, tmp_path):
    assert "compiled.mean_field.engine" in run(ONLY_NUMPY_AND_NUMBA, HOME=tmp_path).stdout
