"""The `score` rule: stored predictions to metrics."""

import math
from pathlib import Path

from bnnbench.core.fingerprints import require_as_planned
from bnnbench.planning.plan import Plan
from bnnbench.planning.study import TIMES
from bnnbench.store.reads import kept_reads
from bnnbench.store.runs import read_run
from bnnbench.store.scores import TIMING, with_probe, write_scores, write_terms
from bnnbench.targets.scoring import SEEDS_WITH_TERMS, TEST_SPLITS, row_terms, score_run


def score(plan: Plan, name: str, source: Path, members: int) -> None:
    """Score a run file; or a probe file, of which the first `members` count, or all if 0."""
    if source == plan.folder.run(name):
        run = read_run(source)
    else:
        trained = read_run(plan.folder.run(source.stem.rpartition("-")[0]), ())
        run = with_probe(trained, source, members or None)
    uses = [metric.use for metric in plan.metrics.values() if metric.task == run.target.task]
    with kept_reads(plan.folder, plan.options.score_digest, uses) as keep_reads:
        require_as_planned(*uses)
        scores = score_run(run.target, run.predictions, run.summary, plan.metrics)
        keep_reads()  # of the files that the user's metrics opened
    scores[TIMING] = {name: run.provenance.get(name, math.nan) for name in TIMES}
    path = plan.folder.scores(name, plan.options.score_digest)
    if run.spec.seed < SEEDS_WITH_TERMS:
        tested = (split for split in TEST_SPLITS if split in run.predictions)
        write_terms(path, {s: row_terms(run.target, run.predictions[s]) for s in tested})
    write_scores(path, scores)
