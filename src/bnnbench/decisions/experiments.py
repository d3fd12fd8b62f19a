"""Running an experiment, which fits its method many times, as one run that can resume."""

import math
import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bnnbench.core.context import Context, Monitor
from bnnbench.core.specs import RunSpec, TestbedProblems
from bnnbench.datasets.kinds import Content
from bnnbench.decisions import optimisation, testbed
from bnnbench.fitting.run import Run
from bnnbench.fitting.training import provenance
from bnnbench.targets import target_of


def run_experiment(spec: RunSpec, content: Content, context: Context) -> Run:
    """Return a run whose `summary` has the scores, and whose `posterior` has them for each step."""
    kind: Any = testbed if isinstance(spec.dataset, TestbedProblems) else optimisation
    started, used_before = time.monotonic(), time.process_time()
    done = list((context.monitor.resume() or {"steps": np.empty(0)})["steps"])
    for step in kind.steps(spec, content, np.array(done), replace(context, monitor=Monitor())):
        done.append(np.array(step, float))
        context.monitor.report(len(done), spec.fits, math.nan, partial(dict, steps=np.array(done)))
    found = dict(zip(kind.COLUMNS, np.transpose(done), strict=False))
    times = provenance(context, time.monotonic() - started, time.process_time() - used_before)
    return Run(spec, target_of(spec.dataset), found, kind.summary(found), provenance=times)
