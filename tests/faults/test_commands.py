"""Settings, surroundings and interruptions that must end in a result or in a plain message."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bnnbench
from bnnbench.cli import run
from bnnbench.config.yaml_files import read_yaml
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import Sigma
from bnnbench.launch import comparison, library
from bnnbench.launch.field import read_targets
from bnnbench.store import netcdf
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.formats import RUN
from tests.stages import make_plan

HERE = Path(__file__).parent
X, K = np.random.default_rng(3).normal(size=120), np.arange(120) % 3
BASE = pd.DataFrame({"x": X, "y": X + np.random.default_rng(4).normal(size=120) / 10})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("alias_params", "line 3: with its aliases"),
        ("nest", "line 6: it is nested"),
        ("cycle", "line 6: an alias is inside"),
        ("absent", "cannot read"),
    ],
)
def test_a_config_that_cannot_be_is_refused_before_snakemake_sees_it(name, message, monkeypatch):
    monkeypatch.setattr(os, "execv", None)
    with pytest.raises(ConfigError, match=message):
        run.main(["--cores", "1", "--configfile", str(HERE / "config" / f"{name}.yaml")])


def test_aliases_work_but_do_not_hide_depth(tmp_path):
    (path := tmp_path / "a.yaml").write_text("a: &a {b: 1}\nc: {<<: *a, d: *a}")
    assert read_yaml(path)["c"] == {"b": 1, "d": {"b": 1}}
    path.write_text("k0: &k0 1\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(500)))
    with pytest.raises(ConfigError, match="nested"):
        read_yaml(path)


def test_a_grid_without_sigmas_infers_them(tmp_path):
    plan = make_plan(tmp_path, grid={"methods": "gp-ard", "sigmas": None, "architectures": None})
    assert {each.spec.sigma for each in plan.runs.values()} == {Sigma()}


def test_a_state_may_have_the_name_that_an_axis_would_get(tmp_path):
    state = {"w_0": np.ones((2, 3)), "w": np.arange(4.0), "b": np.ones(2), "b_0": np.array(7.0)}
    netcdf.write(tmp_path / "a.nc", RUN, netcdf.Contents({}, {"posterior": state}))
    np.testing.assert_equal(netcdf.read(tmp_path / "a.nc", RUN).groups["posterior"], state)


DICTIONARY = pd.arrays.ArrowExtensionArray(pa.array(["a", "b"] * 60).dictionary_encode())


@pytest.mark.parametrize(
    ("cells", "action"),
    [
        (pd.Categorical(K + 1), "one-hot"),
        (pd.cut(X, 3), "one-hot"),
        (pd.Categorical(["a", 1, "b"] * 40), "one-hot"),
        (pd.Categorical(["0", "1", "3+"] * 40), "one-hot"),
        (DICTIONARY, "one-hot"),
        (K.astype(str), "one-hot"),
        (pd.arrays.SparseArray(K), "numbers"),
        (pd.to_timedelta(np.arange(120), unit="D"), "numbers"),
        (pd.period_range("2010-01", periods=120, freq="M"), "later rows"),
    ],
)
def test_a_frames_declared_type_wins(cells, action, tmp_path):
    path = library._stored(library.as_pandas(BASE.assign(c=cells)), ResultsFolder(tmp_path))
    (target,) = read_targets(path, ["y"], {"task": "regression"})
    assert target.size.rows == 120 and target.notes["columns"][-1]["action"].startswith(action)


def compare(frame, target="y", **keys):
    return bnnbench.compare(frame, target, methods="boosting", splits=1, cores=1, **keys)


@pytest.mark.slow
def test_a_comparison_changes_whole_or_not_at_all_and_keeps_another_tables(tmp_path, monkeypatch):
    def files():
        return {p: p.read_bytes() for p in Path("results/compare").rglob("*") if p.is_file()}

    def killed(*_):
        with pytest.raises(bnnbench.UserError, match="name an earlier one: results/compare/earl"):
            bnnbench.load("results")
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    dated = BASE.set_index(pd.date_range("2020-01-01", periods=120, name="day"))
    first, before = compare(dated, time="day").model.predict(dated), files()
    flags = BASE.assign(ok=X > 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(comparison, "_model_file", killed)  # when the new scores are written
        compare(flags, "ok")
    assert files() == before
    second = compare(flags, "ok")
    swapped = pa.Table.from_pandas(flags[["y", "x"]])
    assert (second.model.predict(swapped)["label"].values == flags.ok).mean() > 0.95
    (kept,) = Path("results/compare/earlier").iterdir()
    assert str(kept) in second.notices[-1] and bnnbench.load(kept).predict(dated).equals(first)
    assert (
        "_ok" not in (kept / "report.html").read_text() and bnnbench.load("results").target == "ok"
    )


def command(folder, *words, **variables):
    given = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    given |= {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    done = subprocess.run(
        [sys.executable, "-m", "bnnbench", *words], cwd=folder, env=given, capture_output=True
    )
    assert not done.returncode, done.stderr.decode()
    return done.stdout


@pytest.mark.slow
def test_a_notebooks_backend_and_a_plain_locale_do_no_harm(tmp_path):
    BASE.rename(columns={"y": "Größe"}).to_csv(tmp_path / "t.csv", index=False)
    given = {"MPLBACKEND": "widget", "LC_ALL": "C", "PYTHONUTF8": "0"}
    assert (
        "“mean”"
        in command(
            tmp_path,
            "compare",
            "t.csv",
            "--methods",
            "mean",
            "--splits=1",
            "--cores=1",
            **given,
        ).decode()
    )
    assert "Größe" in command(tmp_path, "predict", "results", "t.csv", **given).decode()


def test_check_spins_no_threads(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import bnnbench, threadpoolctl\n"
        "class Mine:\n"
        "    def fit(self, x, y):\n"
        "        assert {pool['num_threads'] for pool in threadpoolctl.threadpool_info()} == {1}\n"
        "    def predict(self, x):\n"
        "        return bnnbench.Normal(x[:, 0], 1)\n"
    )
    assert b"keeps the contract" in command(tmp_path, "check", "mine.py:Mine")
