"""The `score` rule: stored predictions to metrics."""

from pathlib import Path

from bnnbench.metrics import classification
from bnnbench.metrics.ranking import auroc
from bnnbench.metrics.regression import predictive_sd, score_split
from bnnbench.store.netcdf import Groups
from bnnbench.store.probes import read_probe
from bnnbench.store.runs import Run, read_run
from bnnbench.store.scores import WHOLE_RUN, Scores, write_scores


def score_run(run: Run) -> Scores:
    scores = {split: score_split(predictions) for split, predictions in run.predictions.items()}
    scores[WHOLE_RUN] = run.summary | {"training_rows": len(run.predictions["train"]["y"])}
    if "out_of_domain" in run.predictions:
        inside, outside = (
            predictive_sd(run.predictions[s]) for s in ("in_domain", "out_of_domain")
        )
        scores[WHOLE_RUN]["ood_auroc"] = auroc(inside, outside)
    return scores


def score_probe(sets: Groups) -> Scores:
    beliefs = {name: classification.Beliefs.of(s["log_probabilities"]) for name, s in sets.items()}
    scores = {name: classification.score_confidence(held) for name, held in beliefs.items()}
    for name, arrays in sets.items():
        if "y" in arrays:
            scores[name] |= classification.score_labelled(beliefs[name], arrays["y"])
        else:
            scores[name] |= classification.score_detection(beliefs["in_domain"], beliefs[name])
    return scores


def main(source: Path, output: Path, members: int = 0) -> None:
    """`source` is a run file; or a probe file, of which the first `members` are scored."""
    scores = score_probe(read_probe(source, members)) if members else score_run(read_run(source))
    write_scores(output, scores)
