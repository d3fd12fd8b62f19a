"""The `gpu` tests, a file at a time. As a plugin of pytest, it skips what lacks a package."""

import re
import subprocess
import sys
from collections.abc import Generator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.pieces import Part, Row, Sitting

ROOT = Path(__file__).resolve().parents[1]
_MOST_SECONDS = 210  # of one file, so that an invocation of six minutes ends within ten
_NO_TESTS = 5  # pytest's exit status


def _skip_if_a_package_is_missing() -> Generator[None, Any, Any]:
    report = yield
    missing = re.search(r"ModuleNotFoundError: No module named '(\w+)'", str(report.longrepr))
    if report.failed and missing and not find_spec(missing[1]):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"needs {missing[1]}")
    return report


if pytest := sys.modules.get("pytest"):
    pytest_make_collect_report = pytest.hookimpl(wrapper=True)(_skip_if_a_package_is_missing)
    pytest_runtest_makereport = pytest_make_collect_report


def run_file(path: Path, sitting: Sitting) -> Row:
    if not find_spec("pytest"):
        return {"outcome": "not run", "skipped because it": "needs pytest"}
    log = sitting.folder / f"{path.parent.name}-{path.stem}.log"
    command = [sys.executable, "-m", "pytest", "-qra", "-m", "gpu", "-p", __name__, str(path)]
    with log.open("w") as file:
        ended = subprocess.run(command, stdout=file, stderr=file, cwd=ROOT, timeout=_MOST_SECONDS)
    output = log.read_text()
    outcome = output.splitlines()[-1]
    if ended.returncode not in (0, _NO_TESTS):
        raise AssertionError(f"{outcome}. See {log}")
    reasons = sorted(set(re.findall(r"^SKIPPED .*?: (.*)", output, re.MULTILINE)))
    return {"outcome": outcome, "skipped because it": "; ".join(reasons)}


TESTS = Part(
    {
        str(path.relative_to(ROOT)): partial(run_file, path)
        for path in sorted(ROOT.glob("tests/**/test_*.py"))
        if re.search(
            r"[@=]pytest\.mark\.gpu|[^.]on_gpu\(|^pytestmark.*gpu", path.read_text(), re.MULTILINE
        )
    }
)
