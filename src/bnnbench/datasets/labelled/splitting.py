"""A benchmark's splits, which are the same for every seed."""

from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.benchmarks import BENCHMARKS, VALIDATION_SHARE
from bnnbench.core.specs import LabelledDataset
from bnnbench.core.splits import Split, Splits
from bnnbench.datasets.labelled.encoding import fit_vocabulary, to_tokens
from bnnbench.datasets.labelled.readers import LabelledError, read_part

NO_CLASS = -1


def split_benchmark(spec: LabelledDataset, data_dir: Path) -> tuple[Splits, dict[str, Any]]:
    """The splits, with pixels still as bytes, and the classes and vocabulary that they use."""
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
    encoding: dict[str, Any] = {"target": "class", "classes": known}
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
    return splits, encoding
