"""The scores that ship with bnnbench, which a study can take in place of training its baselines.

`scores.csv` has a row for each run, under the digest of its settings. Where a model has only one
seed, its paired tests need each test row's term of the ranking score, which `terms.npz` has.
"""

import csv
import io
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.digests import PACKAGE, digest
from bnnbench.core.files import write_atomically
from bnnbench.core.splits import WHOLE_RUN, Scores
from bnnbench.store.scores import TIMING

FOLDER = PACKAGE / "papers" / "baselines"
_PARTS = {"test.": "in_domain", "run.": WHOLE_RUN, "time.": TIMING}  # by a column's prefix
_DIGITS = 6


@cache
def shipped(folder: Path = FOLDER) -> dict[str, dict[str, str]]:
    """Return each run's row by the digest of its settings."""
    with (folder / "scores.csv").open(encoding="utf-8") as file:
        return {row["settings"]: row for row in csv.DictReader(file)}


def shipped_scores(settings: str) -> Scores:
    """Return a run's scores, as its `score` job would have given them for the test rows."""
    row = shipped()[settings]
    return {
        part: {n.removeprefix(start): float(v) for n, v in row.items() if n.startswith(start) and v}
        for start, part in _PARTS.items()
    }


def shipped_terms(settings: str) -> Arrays:
    """Return the terms that are kept of a run, by metric."""
    with np.load(FOLDER / "terms.npz") as file:
        own = (name for name in file.files if name.startswith(settings))
        return {name.partition(".")[2]: file[name].astype(float) for name in own}


def targets_digest(y: np.ndarray) -> str:
    """Return what tells whether two copies of a dataset have the same test rows."""
    return digest([f"{value:.5g}" for value in y.tolist()])


def as_columns(scores: Scores) -> dict[str, str]:
    """Undo `shipped_scores`."""
    return {
        start + name: f"{value:.{_DIGITS}g}"
        for start, part in _PARTS.items()
        for name, value in scores[part].items()
    }


def write_baselines(folder: Path, rows: list[dict[str, Any]], terms: Arrays) -> None:
    """Write both files. `terms` are named by the settings' digest, a dot, and the metric."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text := io.StringIO(), names, lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(rows, key=lambda row: (row["model"], int(row["seed"]))))
    halved: Any = {name: values.astype(np.float16) for name, values in sorted(terms.items())}
    np.savez_compressed(file := io.BytesIO(), **halved)
    write_atomically(folder / "terms.npz", file.getbuffer())
    write_atomically(folder / "scores.csv", text.getvalue())
