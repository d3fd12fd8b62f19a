"""A benchmark's splits, which are the same for every seed."""

from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.benchmarks import BENCHMARKS, VALIDATION_SHARE
from bnnbench.core.specs import LabelledDataset, Size
from bnnbench.core.splits import ReadySplits, Split
from bnnbench.datasets.labelled.catalogue import MAKERS
from bnnbench.datasets.labelled.encoding import fit_vocabulary, network_inputs, to_tokens
from bnnbench.datasets.labelled.readers import LabelledError, read_part
from bnnbench.datasets.prepared import Prepared, Withheld, unscaled
from bnnbench.targets import target_of

NO_CLASS = -1


def size(spec: LabelledDataset) -> Size:
    """Return the published set's size, which a user's own copy is taken to have too."""
    benchmark, parts = BENCHMARKS[spec.benchmark], MAKERS[spec.benchmark].rows
    kept = parts["train"] * len(benchmark.classes) / len(benchmark.labels)
    usable = round((1 - VALIDATION_SHARE) * kept)
    train_rows = min(usable, spec.train_rows or usable)
    return Size(train_rows, train_rows + parts["test"], benchmark.inputs)


def prepare(
    content: ReadySplits,
    spec: LabelledDataset,
    seed: int,
    shares: Withheld = Withheld(),
) -> Prepared:
    """Return the splits that training reads. The test rows are left to the probes."""
    seen = {name: content.splits[name] for name in ("train", "validation")}
    scaled = {name: Split(network_inputs(x), y) for name, (x, y) in seen.items()}
    return unscaled(scaled, target_of(spec), seed, shares)._replace(encoding=content.encoding)


def build(spec: LabelledDataset, data_dir: Path, seed: int = 0) -> ReadySplits:
    """Return the splits, with pixels still as bytes, and the vocabulary of any texts."""
    benchmark = BENCHMARKS[spec.benchmark]
    known = benchmark.classes
    renumbered = np.array([known.index(n) if n in known else NO_CLASS for n in benchmark.labels])
    (x, y), (test_x, test_y) = (
        read_part(spec.benchmark, part, spec.source_path, data_dir) for part in ("train", "test")
    )
    y, test_y = renumbered[y], renumbered[test_y]
    order = np.random.default_rng(0).permutation(np.flatnonzero(y != NO_CLASS))
    validation, train = np.split(order, [round(VALIDATION_SHARE * len(order))])
    chosen = {
        "train": (x, y, train[: spec.train_rows]),
        "validation": (x, y, validation),
        "in_domain": (test_x, test_y, np.flatnonzero(test_y != NO_CLASS)),
    }
    if benchmark.held_out:
        chosen["edge"] = (test_x, test_y, np.flatnonzero(test_y == NO_CLASS))
    encoding: dict[str, Any] = {}
    splits = {}
    for name, (inputs, labels, rows) in chosen.items():
        if not len(rows):
            raise LabelledError(
                f"{spec.source_path} leaves no rows for the {name} split. Use a larger copy, with "
                "every class in it."
            )
        stored = inputs[rows]
        if benchmark.is_text:
            if name == "train":
                encoding["vocabulary"] = fit_vocabulary(stored)
            stored = to_tokens(stored, encoding["vocabulary"], benchmark.inputs)
        splits[name] = Split(stored.reshape(len(rows), -1), labels[rows])
    return ReadySplits(splits, encoding or None)
