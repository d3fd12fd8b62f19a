"""Score files: the metrics of one run, as JSON, which thousands of runs can be read from fast."""

import json
from pathlib import Path

from bnnbench.core.files import write_atomically
from bnnbench.store.formats import SCORES

WHOLE_RUN = ""  # the split under which metrics of the run as a whole are kept

Scores = dict[str, dict[str, float]]  # split -> metric -> value


def write_scores(path: Path, scores: Scores) -> None:
    write_atomically(path, json.dumps(SCORES.attributes() | {"scores": scores}))


def read_scores(path: Path) -> Scores:
    with SCORES.reading(path):
        contents = json.loads(path.read_bytes())
        SCORES.check(path, contents)
        return contents["scores"]
