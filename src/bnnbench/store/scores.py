"""A run's scores, as JSON, which thousands of runs can be read from fast."""

import json
from pathlib import Path

from bnnbench.core.files import write_atomically
from bnnbench.core.splits import Scores
from bnnbench.store.formats import SCORES


def write_scores(path: Path, scores: Scores) -> None:
    """Write the file whole or not at all."""
    write_atomically(path, json.dumps(SCORES.attributes() | {"scores": scores}))


def read_scores(path: Path) -> Scores:
    """Return the scores by split, and then by metric."""
    with SCORES.reading(path):
        contents = json.loads(path.read_bytes())
        SCORES.check(path, contents)
        return contents["scores"]
