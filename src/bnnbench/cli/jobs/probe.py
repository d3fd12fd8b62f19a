"""The `probe` rule: a trained classifier's predictions for the test rows and the other inputs.

It is apart from `train`, so that supplying one more set of inputs trains nothing.
"""

from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np

from bnnbench.cli.jobs.train import Machine
from bnnbench.core.context import Context
from bnnbench.core.errors import DivergedError
from bnnbench.core.fingerprints import require_as_planned
from bnnbench.core.specs import LabelledDataset
from bnnbench.core.splits import ReadySplits
from bnnbench.datasets.kinds import copy_digest, files_in_copy, unchanged
from bnnbench.datasets.labelled.encoding import network_inputs
from bnnbench.datasets.labelled.other_inputs import other_inputs
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.fitting.fit import fit
from bnnbench.fitting.model import Model
from bnnbench.planning.plan import Plan
from bnnbench.store.datasets import read_dataset
from bnnbench.store.netcdf import Groups
from bnnbench.store.runs import read_run, write_probe

_SAMPLES = 8
_LABELLED = ("validation", "in_domain")


def probe_sets(
    model: Model,
    content: ReadySplits,
    benchmark: str,
    supplied: dict[str, str | None],
    data_dir: Path,
) -> Groups:
    """Return each member's predictions for each set of inputs, with a few inputs to show."""
    own = {n: network_inputs(split.x) for n, split in content.splits.items() if n != "train"}
    vocabulary, sets = (content.encoding or {}).get("vocabulary", []), {}
    others = other_inputs(benchmark, own["in_domain"], vocabulary, supplied, data_dir)
    for name, x in chain(own.items(), others):
        chunks = [cast(Probabilities, chunk).members for chunk in model.chunks(x)]
        beliefs = np.concatenate(chunks, axis=1)
        if not np.isfinite(beliefs).all():
            raise DivergedError(
                f"The predictions for {name} are not finite. Lower training.learning_rate."
            )
        samples = x[np.linspace(0, len(x) - 1, _SAMPLES).astype(int)]
        labels = {"y": content.splits[name].y} if name in _LABELLED else {}
        sets[name] = {"log_probabilities": beliefs, "samples": samples} | labels
    return sets


def probe(plan: Plan, name: str, probing: str, **options: Any) -> None:
    """Store a run's probes. A method that keeps no state is fitted once more for this."""
    run, inputs, machine = plan.runs[name], plan.probings[probing], Machine(**options)
    content = cast(ReadySplits, read_dataset(plan.folder.dataset(run.dataset)))
    with ExitStack() as held:
        context = Context(held.enter_context(machine.claim(plan, run)), machine.threads)
        for other, planned in inputs.contents.items():
            path = str(inputs.supplied[other])
            held.enter_context(unchanged(files_in_copy(path) or [Path(path)], planned, copy_digest))
        require_as_planned(*run.spec.uses())
        stored = replace(read_run(plan.folder.run(name), ["posterior"]), spec=run.spec)
        model = Model(stored)
        model.restore(context, refit=lambda spec: fit(spec, content, context))
        benchmark = cast(LabelledDataset, run.spec.dataset).benchmark
        sets = probe_sets(model, content, benchmark, inputs.supplied, plan.data_dir)
    write_probe(plan.folder.probe(f"{name}-{probing}"), sets)
