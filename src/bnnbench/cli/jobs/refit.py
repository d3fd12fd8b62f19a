"""The `refit` rule: weigh the candidates of `select` or `stack`, and train the chosen again."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bnnbench.cli.jobs.train import Machine, ensure_trained, require_planned_code
from bnnbench.core.errors import UserError
from bnnbench.core.files import locked
from bnnbench.core.specs import OwnMetric, RunSpec
from bnnbench.core.usercode import require_as_planned
from bnnbench.distributions.storage import from_stored
from bnnbench.methods.combinations import Select, blend_points, combined_state
from bnnbench.methods.fitting import calibrated
from bnnbench.methods.registry import runner_for
from bnnbench.metrics.scoring import metrics_for, score
from bnnbench.planning.placement import Placement
from bnnbench.planning.plan import Plan
from bnnbench.store.outputs import write_stamp
from bnnbench.store.runs import Run, read_run, write_run
from bnnbench.targets import target_of

logger = logging.getLogger(__name__)


def _weigh(
    method: Select, trials: Sequence[Run], own: Mapping[str, OwnMetric]
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's score and weight. One that diverged has no score, and a weight of 0."""
    metric = metrics_for(trials[0].spec.classifies, own)[method.by]
    held = {
        i: trial.predictions["validation"] for i, trial in enumerate(trials) if trial.predictions
    }
    if not held:
        raise UserError("Every candidate diverged. Lower training.learning_rate.")
    scores, weights = np.full(len(trials), math.nan), np.zeros(len(trials))
    for index, points in held.items():
        if not (found := score(from_stored(points), points["y"], {method.by: metric})):
            raise UserError(
                f"The candidate {trials[index].spec.method} has no {method.by}, as when it gives "
                "only samples. Leave it out, or `select` by a metric that it has, such as crps."
            )
        scores[index] = found[method.by]
    merits = scores[list(held)] * (1 if metric.better == "higher" else -1)
    weights[list(held)] = method.weights(merits, list(held.values()))
    return scores, weights


def _caveats(parts: Sequence[Run]) -> dict[str, float]:
    """What would mark any part in a table marks the whole."""
    return {
        name: worst(values)
        for name, worst in (("r_hat", max), ("rows_used", min), ("sigma_at_bound", max))
        if (values := [part.summary[name] for part in parts if name in part.summary])
    }


def combine(
    spec: RunSpec, trials: Sequence[Run], own: Mapping[str, OwnMetric], refit: Callable[[int], Run]
) -> Run:
    """One run from the chosen candidates. `refit` gives one that is trained on all training rows.

    The weights are settled first, from the trials, which hold no test row.
    """
    scores, weights = _weigh(runner_for(spec).method, trials, own)
    parts = {int(index): refit(int(index)) for index in np.flatnonzero(weights)}
    first, *others = parts.values()
    predictions = {
        split: blend_points(
            [part.predictions[split] for part in parts.values()], weights[weights > 0]
        )
        for split in first.predictions
    }
    state = combined_state(scores, weights, {i: part.posterior for i, part in parts.items()})
    every = [run.provenance for run in (*trials, *parts.values())]
    times = {n: sum(p.get(n, p["seconds"]) for p in every) for n in ("seconds", "core_seconds")}
    return replace(
        first,
        spec=spec,
        posterior=state,
        summary=_caveats([first, *others]) if others else first.summary,
        curves={},
        predictions=calibrated(target_of(spec.dataset), predictions, spec.conformal),
        provenance=first.provenance | times,
    )


def refit(plan: Plan, name: str, **options: Any) -> None:
    """What is chosen is stored as a run of its own too, which other models and studies share."""
    folder, run, machine = plan.folder, plan.runs[name], Machine(**options)
    placement = Placement(plan, on_cluster=lambda: not machine.jobs_per_gpu)

    def trained(index: int) -> Run:
        part = plan.runs[run.refits[index]]
        logger.info("chose %s", part.stem)
        on_cpu = replace(machine, device="cpu")
        ensure_trained(plan, part, machine if placement.wants_gpu(part) else on_cpu)
        return read_run(folder.run(part.stem))

    with locked(folder.run_lock(name), "Waiting for another job on this run."):
        if not folder.run(name).exists():
            require_planned_code(plan, run)
            method = runner_for(run.spec).method
            own = {n: metric for n, metric in plan.metrics.items() if n == method.by}
            require_as_planned(*(metric.use for metric in own.values()))
            trials = [read_run(folder.run(stem), ["validation"]) for stem in run.trials]
            write_run(folder.run(name), combine(run.spec, trials, own, trained))
    write_stamp(folder.receipt(name, "refit"), [folder.run(name)])
