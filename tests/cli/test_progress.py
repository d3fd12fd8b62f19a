"""What `bnnbench run` shows."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from bnnbench.cli import main
from bnnbench.launch.progress import describe
from tests.project import Project
from tests.stages import make_plan

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-m", "bnnbench", "run", "--configfile=my.yaml"]
QUICK = {"methods": "gp", "architectures": "linear"}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.configure(grid=QUICK)
    return project


def run(project, *options):
    return subprocess.run([*RUN, *options], cwd=project.folder, capture_output=True, text=True)


def test_a_terminal_gets_one_live_line_and_then_the_verdict(project):
    (screen, end), terminal = pty.openpty(), os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    call = subprocess.Popen(RUN, cwd=project.folder, stdout=end, stderr=end, env=terminal)
    os.close(end)
    shown = b""
    with suppress(OSError):  # as Linux ends a terminal's output
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    before, *updates, after = shown.decode().split("\x1b[2K")
    assert call.wait() == 0 and any("0 of 1 run done" in line and "━" in line for line in updates)
    assert before.startswith("Snakemake's log is") and before.count("\n") == 1
    assert after.strip().startswith("mine: On small") and "report.html" in after
    assert "rule train" not in before + after
    (log,) = project.results.glob("logs/snakemake-*.log")
    assert "rule train" in log.read_text() and log.name in before


def test_verbose_shows_the_log(project):
    assert "rule dataset" in run(project, "--verbose", "--until", "dataset").stderr


def test_the_message_of_a_job_without_a_log_of_its_own_is_shown(project):
    (project.folder / "mine.py").write_text("def bad(predictive, y):\n    return 1 / 0\n")
    project.configure(grid=QUICK, metrics={"bad": {"use": "mine.py:bad"}})
    done = run(project)
    assert done.returncode and "ZeroDivisionError" in done.stderr and "line 2" in done.stderr
    assert len(done.stderr.splitlines()) < 30 and "\x1b" not in done.stderr


def test_the_time_left_weighs_runs_by_their_cost(tmp_path):
    plan = make_plan(tmp_path, grid={"training": {"epochs": [1_000_000, 3_000_000]}})
    short, long = (run.stem for run in plan.pending)
    found = describe(plan, {short}, [long], 600)
    assert found == "1 of 2 runs done; about 30.0 min left; running small-2x8-s05-seed0"
    assert "about 20.0 min left" in describe(plan, {short}, [], 600, since=600)
    assert describe(plan, set(), [], 5) == "0 of 2 runs done"


def test_the_first_seconds_of_a_long_plan_give_no_estimate(tmp_path):
    plan = make_plan(tmp_path, grid={"seeds": 10})
    first = {next(iter(plan.pending)).stem}
    assert describe(plan, first, [], 10) == "1 of 10 runs done"
    assert describe(plan, first, [], 60).endswith("about 9.0 min left")


def test_the_help_of_run_fits_on_a_screen(capsys):
    main(["run", "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 90 and "--verbose" in "".join(lines)
