"""The `probe` rule: a trained classifier's predictions for the test rows and the other inputs.

It is apart from `train`, so that supplying one more set of inputs trains nothing.
"""

import json
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np

from bnnbench.cli.jobs.device import claimed_device
from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import LabelledDataset
from bnnbench.datasets.labelled.encoding import network_inputs
from bnnbench.datasets.labelled.other_inputs import other_inputs
from bnnbench.methods.interface import Context
from bnnbench.methods.registry import METHODS
from bnnbench.store.datasets import read_dataset
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.probes import write_probe
from bnnbench.store.runs import read_run

_SAMPLES = 8
_LABELLED = ("validation", "in_domain")


def main(
    results: Path,
    stem: str,
    dataset: Path,
    supplied: str,
    data: Path,
    device: str,
    jobs_per_gpu: int,
    threads: int,
    output: Path,
) -> None:
    folder = ResultsFolder(results)
    run, splits = read_run(folder.run(stem)), read_dataset(dataset, (*_LABELLED, "edge"))
    own = {name: network_inputs(split.x) for name, split in splits.items()}
    benchmark = cast(LabelledDataset, run.spec.dataset).benchmark
    vocabulary = (run.encoding or {}).get("vocabulary", [])
    others = other_inputs(benchmark, own["in_domain"], vocabulary, json.loads(supplied), data)
    sets = {}
    with claimed_device(folder, device, jobs_per_gpu) as device:
        method, context = METHODS[run.spec.method].load_classifier(), Context(device, threads)
        classifier = method.restore_classifier(run.posterior, run.spec, context)
        for name, x in chain(own.items(), others):
            beliefs = classifier.log_probabilities(x)
            if not np.isfinite(beliefs).all():
                raise DivergedError(
                    f"{stem}: the predictions for {name} are not finite. "
                    "Lower training.learning_rate."
                )
            samples = x[np.linspace(0, len(x) - 1, _SAMPLES).astype(int)]
            labels = {"y": splits[name].y} if name in _LABELLED else {}
            sets[name] = {"log_probabilities": beliefs, "samples": samples} | labels
    write_probe(output, sets)
