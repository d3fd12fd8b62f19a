"""This checkout against the released version, 0.1, on one CPU thread.

python -m benchmarks.against_release PATH [--rounds 5] [--only steps jobs planning]

PATH is a checkout of that version. Both run under this interpreter, in processes of their own, and
take turns to go first. A first, untimed round leaves out compiling. A ratio above 1 is slower.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import print_table, three_digits

ROOT = Path(__file__).resolve().parents[1]
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_TINY = {
    "run": "tiny",
    "device": "cpu",
    "studies": {
        "tiny": {
            **{"datasets": "sin10-s03", "architectures": "1x16", "sigmas": 1, "seeds": 1},
            "training": {"epochs": 1},
        }
    },
}

Seconds = dict[str, float]


def _run(checkout: Path, folder: Path, command: list[str]) -> str:
    """With the checkout's package ahead of any that is installed."""
    path = os.pathsep.join(map(str, (checkout / "src", ROOT)))
    environment = os.environ | _ONE_THREAD | {"PYTHONPATH": path}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # as under `make`, and in an installed package
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"In {checkout}, {command} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def _timed(checkout: Path, folder: Path, *arguments: str) -> float:
    started = time.perf_counter()
    _run(checkout, folder, [sys.executable, "-m", "bnnbench", *arguments])
    return time.perf_counter() - started


def _ask(checkout: Path, folder: Path, *arguments: str) -> dict:
    command = [sys.executable, "-m", "benchmarks.either_version", *arguments]
    return json.loads(_run(checkout, folder, command))


def steps(checkout: Path, folder: Path) -> Seconds:
    return _ask(checkout, folder, "steps")


def jobs(checkout: Path, folder: Path) -> Seconds:
    """One epoch of a small network, so nearly all of the time is start-up."""
    commands = _ask(checkout, folder, "jobs", json.dumps(_TINY))
    return {name: _timed(checkout, folder, *arguments) for name, arguments in commands.items()}


def planning(checkout: Path, folder: Path) -> Seconds:
    dry_run = ("run", "--dry-run", "--quiet", "--cores=1")
    return {
        "a dry run": _timed(checkout, folder, *dry_run),
        "a dry run of thesis": _timed(checkout, folder, *dry_run, "--config", "preset=thesis"),
    }


PARTS = {part.__name__: part for part in (steps, jobs, planning)}


def compare(
    part: Callable[[Path, Path], Seconds], released: Path, rounds: int
) -> dict[str, list[str]]:
    """Median times; the median and range of each round's ratio; the fastest times' ratio."""
    old: list[Seconds] = []
    new: list[Seconds] = []
    for index in range(rounds + 1):
        for checkout, results in [(released, old), (ROOT, new)][:: -1 if index % 2 else 1]:
            with tempfile.TemporaryDirectory() as folder:
                results.append(part(checkout, Path(folder)))
    rows = {}
    for name in old[0]:
        before, after = ([each[name] for each in results[1:]] for results in (old, new))
        ratios = [b / a for a, b in zip(before, after, strict=True)]
        rows[name] = [three_digits(1e3 * statistics.median(times)) for times in (before, after)]
        rows[name] += [f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f}–{max(ratios):.2f}"]
        rows[name].append(f"{min(after) / min(before):.2f}")  # noise only ever adds time
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("released", type=Path, metavar="PATH")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    if not (options.released / "src" / "bnnbench").is_dir():
        parser.error(f"{options.released} is not a checkout of bnnbench.")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1.")
    for name in options.only:
        rows = compare(PARTS[name], options.released.resolve(), options.rounds)
        print_table([name, "released, ms", "new, ms", "new / released", "range", "fastest"], rows)


if __name__ == "__main__":
    main()
