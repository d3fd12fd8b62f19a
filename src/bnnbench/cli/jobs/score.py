"""The `score` rule: stored predictions to metrics."""

from pathlib import Path

from bnnbench.core.usercode import require_as_planned
from bnnbench.planning.plan import Plan
from bnnbench.store.runs import read_probe, read_run
from bnnbench.store.scores import write_scores
from bnnbench.targets import make_target, target_of
from bnnbench.targets.scoring import score_probe, score_run


def score(plan: Plan, name: str, source: Path, members: int) -> None:
    """`source` is a run file; or a probe file, of which the first `members` count, or all if 0."""
    is_probe = source.parent == plan.folder.probe("").parent
    target = make_target("class", ["any"]) if is_probe else target_of(plan.runs[name].spec.dataset)
    own = {n: metric for n, metric in plan.metrics.items() if metric.task == target.task}
    require_as_planned(*(metric.use for metric in own.values()))
    if is_probe:
        scores = score_probe(target, read_probe(source, members or None), own)
    else:
        run = read_run(source)
        scores = score_run(target, run.predictions, run.summary, own)
    write_scores(plan.folder.scores(name, plan.options.score_digest), scores)
