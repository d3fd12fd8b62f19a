"""All that needs a GPU: tests, timings and the thesis's wide models, a few minutes at a time.

PYTHONPATH=src python -m benchmarks.gpu [--folder results-gpu] [--minutes 6] [PART ...]

Give the same command until nothing is left. It needs only PyTorch, NumPy and Triton; pytest, JAX
and Numba are used where they are installed.

It begins nothing new after `--minutes`. Finished pieces are kept, in a folder named after the GPU
and a digest of bnnbench's source. A failed piece is tried again first, so name the other parts to
get past it.

If the tests pass and the wide models agree, put `fused` before `torch` in
engines/mean_field/__init__.py, and make `choose` pass over it on the CPU and where Triton is
missing. `steps` prints the size up to which one core is faster: set `_SMALL_STEP_MULTIPLICATIONS`
in planning/placement.py to it. Set `EAGER_SLOWDOWN` in methods/costs.py from `others` in the same
way.
"""

import argparse
import json
import os
import re
import sys
import time
import traceback
from pathlib import Path

import torch

from benchmarks import gpu_steps, gpu_tests, gpu_thesis
from benchmarks.pieces import Part, Paused, Row, Sitting
from benchmarks.timing import print_table, three_digits
from bnnbench.core.digests import PACKAGE, files_digest
from bnnbench.core.files import write_atomically

PARTS = {
    "tests": gpu_tests.TESTS,
    "steps": gpu_steps.MEAN_FIELD,
    "others": gpu_steps.OTHERS,
    "preset": gpu_thesis.PRESET,
    "wide": gpu_thesis.WIDE,
}
FAILED, UNFINISHED = 1, 3  # exit statuses


def _cell(value: object) -> str:
    return three_digits(value) if isinstance(value, float) else str(value)


def _show(name: str, part: Part, rows: dict[str, Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    cells = {key: [_cell(row.get(column, "")) for column in columns] for key, row in rows.items()}
    print_table([name, *columns], cells)
    if len(rows) == len(part.pieces) and (conclusion := part.conclusion(list(rows.values()))):
        print(conclusion, end="\n\n")


def advance(parts: dict[str, Part], sitting: Sitting) -> int:
    """Do the pieces that are not stored yet, until time is up. Returns the exit status."""
    stored = sitting.folder / "results.json"
    results = json.loads(stored.read_text()) if stored.exists() else {}
    failed, left = [], 0
    for name, part in parts.items():
        rows = results.setdefault(name, {})
        for key in [key for key in part.pieces if key not in rows]:
            try:
                sitting.require_time()
                print(f"{name}: {key}", flush=True)
                rows[key] = part.pieces[key](sitting)
                write_atomically(stored, json.dumps(results, indent=1))
            except Paused:
                left += 1
            except Exception:  # time on a GPU is too dear to stop at the first fault
                traceback.print_exc()
                failed.append(f"{name}: {key}")
    print()
    for name, part in parts.items():
        if results[name]:
            _show(name, part, results[name])
    if failed:
        print(f"These failed, and will be tried again: {'; '.join(failed)}.")
    print(f"Pieces left: {left}. Give the same command again." if left else "Nothing is left.")
    return FAILED if failed else UNFINISHED if left else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--folder", type=Path, default=Path("results-gpu"))
    parser.add_argument("--minutes", type=float, default=6, help="after which nothing is begun")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}. Allowed: {', '.join(PARTS)}.")
    if not torch.cuda.is_available():
        print("There is no GPU here, so nothing was run.")
        return 0
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # else JAX takes most of the memory
    # Figures of other code, or of another GPU, must not pass for these.
    gpu, code = torch.cuda.get_device_name(), files_digest(*sorted(PACKAGE.rglob("*.py")))
    folder = options.folder / re.sub(r"\W+", "-", f"{gpu} {code}")
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{gpu}, PyTorch {torch.__version__}. Results are in {folder}.")
    sitting = Sitting(folder, time.monotonic() + 60 * options.minutes)
    return advance({name: PARTS[name] for name in options.parts or PARTS}, sitting)


if __name__ == "__main__":
    sys.exit(main())
