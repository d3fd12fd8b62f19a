"""What scoring reads and writes: a run's predictions, its scores, and the terms of those."""

import io
import json
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.files import write_atomically
from bnnbench.core.splits import Scores
from bnnbench.fitting.run import Run
from bnnbench.store.formats import SCORES
from bnnbench.store.runs import read_probe

TIMING = "timing"  # among a run's scores, in place of a split: how long it trained


def with_probe(run: Run, probe: Path, members: int | None) -> Run:
    """Return a run on images or text with a probe's sets as its splits, as any other run has."""
    sets = read_probe(probe, members)
    for arrays in sets.values():
        arrays["log_probabilities"] = arrays["log_probabilities"].transpose(1, 0, 2)
    return replace(run, predictions=sets)


def write_scores(path: Path, scores: Scores) -> None:
    """Write JSON, from which thousands of runs can be read fast."""
    write_atomically(path, json.dumps(SCORES.attributes() | {"scores": scores}))


def read_scores(path: Path) -> Scores:
    """Return the scores by split, and then by metric."""
    with SCORES.reading(path):
        contents = json.loads(path.read_bytes())
        SCORES.check(path, contents)
        return contents["scores"]


def write_terms(scores: Path, terms: dict[str, Arrays]) -> None:
    """Cache each split's terms beside a file of scores. NetCDF takes ten times as long to open."""
    records, file = {}, io.BytesIO()
    for split, arrays in terms.items():
        fields = [(name, values.dtype, values.shape) for name, values in arrays.items()]
        records[split] = np.array(tuple(arrays.values()), fields)
    np.savez(file, allow_pickle=False, **records)
    write_atomically(scores.with_suffix(".npz"), file.getbuffer())


def read_terms(scores: Path, split: str) -> Arrays | None:
    """Return one split's cached terms by metric, or None if they are missing or damaged."""
    try:
        with scores.with_suffix(".npz").open("rb") as file:
            record = np.load(file)[split]
    except (OSError, EOFError, KeyError, ValueError, BadZipFile):
        return None
    return {name: record[name] for name in record.dtype.names}
