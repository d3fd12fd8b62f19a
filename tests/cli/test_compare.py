"""`compare` beside another command, when it is stopped, and on data that would mislead."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from bnnbench.cli import main
from bnnbench.config.load import load_settings
from bnnbench.launch.field import Field, read_targets
from bnnbench.planning import planner
from bnnbench.report.page.contents import notices
from tests.datasets.tables.samples import FAULTS
from tests.project import ROOT, wait_until
from tests.stages import build_study, make_plan

pytestmark = pytest.mark.slow


def compare(method, *options, **environment):
    command = [sys.executable, "-m", "bnnbench", "compare", "t.csv", "--splits=1", *options]
    command += ["--methods", method, "mean"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, **pipes)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Each row is there twice, and `large` is about a thousand times `small`."""
    monkeypatch.chdir(tmp_path)
    x, first, second = np.random.default_rng(0).normal(size=(3, 20))
    rows = np.tile(np.column_stack([x, x + first, 1000 * (x + second)]), (2, 1))
    np.savetxt("t.csv", rows, "%.3f", ",", header="x,small,large", comments="")


def test_two_at_once_each_show_their_own_table_and_clean_keeps_both(capsys):
    calls = [compare("gp", "--target", target) for target in ("small", "large")]
    outputs = [call.communicate()[0] for call in calls]
    assert [call.returncode for call in calls] == [0, 0], outputs
    rows = [re.search(r"\n +\d +mean +1 +\S+ \(\S+ +(\S+)", text) for text in outputs]
    small, large = (float(row[1].replace(",", "")) for row in rows)
    assert all("has the best test log-likelihood" in output for output in outputs)
    assert small < 10 < 100 < large
    assert all("Notice: The rows are split by group" in output for output in outputs)
    assert "Notice:</strong> The rows are split by group" in Path("results/report.html").read_text()
    main(["clean", "--delete"])
    assert len(list(Path("results/runs").iterdir())) == 6
    main(["clean", "--forget", "compare", "--delete"])
    assert not list(Path("results/runs").iterdir())


def test_sigterm_stops_its_jobs_too_and_an_unwritable_home_does_not(tmp_path):
    (tmp_path / "home").touch()  # nothing can be made in a file, even by root
    call = compare("linear", HOME=str(tmp_path / "home"), XDG_CACHE_HOME="")
    wait_until(lambda: list(Path("results").glob("logs/*")) or call.poll() is not None)
    started = psutil.Process(call.pid).children(recursive=True)
    call.terminate()
    output = call.communicate(timeout=200)[0]
    assert started and call.returncode and "The comparison did not finish" in output
    assert not psutil.wait_procs(started, timeout=60)[1]


def test_the_command_to_predict_names_only_the_winners_code(capsys):
    shutil.copy(ROOT / "examples/ridge.py", ".")
    Path("far.py").write_text(Path("ridge.py").read_text().replace("Normal(", "Normal(1e6 + "))
    main(["compare", "t.csv", "--splits=1", "--methods", "far.py:Ridge", "ridge.py:Ridge"])
    _, *hint = capsys.readouterr().out.splitlines()[-1].split()
    assert " ".join(hint) == "predict results new.csv --use ridge.py:Ridge -o predictions.csv"
    shutil.copy("t.csv", "new.csv")
    main(hint)
    assert len(Path("predictions.csv").read_text().splitlines()) == 41


def test_no_cores_are_refused():
    with pytest.raises(SystemExit, match="--cores 0"):
        main(["compare", "t.csv", "--cores=0"])


def test_a_fitted_sigma_at_its_bound_gets_a_notice():
    def found(noise):
        grid = {"methods": "gp", "sigmas": "inferred", "architectures": "linear"}
        Path("line.csv").write_text(
            "x,y\n" + "".join(f"{i**0.5},{i**0.5 + noise * (i % 3)}\n" for i in range(30))
        )
        plan = make_plan(
            "results", datasets={"t": {"path": "line.csv"}}, grid=grid | {"datasets": "t"}
        )
        return [notice for notice in notices(build_study(plan)) if "fitted σ" in notice]

    assert "“gp” on t is at an end of the range" in found(0)[0] and not found(1)


def test_missing_codes_reach_the_table_from_the_config():
    table = {"path": str(FAULTS / "missing_code.csv")}
    grid = {"datasets": "t", "methods": "gp"}
    as_numbers, as_missing = (
        " ".join(
            notices(build_study(make_plan("results", datasets={"t": table | codes}, grid=grid)))
        )
        for codes in ({}, {"missing_codes": [-200, -9.5]})
    )
    assert "-200" in as_numbers and not as_missing


@pytest.mark.parametrize(("rows", "columns"), [(30, 200), (100, 2)])
def test_mfvi_gets_a_fair_prior(rows, columns):
    random = np.random.default_rng(5)
    x = random.uniform(-2, 2, (rows, columns))
    y = np.cos(1.5 * x[:, 0]) + 0.3 * x[:, 1] + 0.2 * random.normal(size=rows)
    np.savetxt("t.csv", np.column_stack([x, y]), "%.4f", ",")
    field = Field(["mfvi", "linear", "mean"], "medium")
    config = field.config("c", read_targets(Path("t.csv"), [], {}), 2) | {"device": "cpu"}
    metrics = build_study(planner.make_plan(load_settings(config)), "c").metrics
    network, line, mean = metrics["crps"].sel(split="in_domain").mean("seed").values
    assert network < (1.5 * mean if columns > rows else 0.6 * line)
