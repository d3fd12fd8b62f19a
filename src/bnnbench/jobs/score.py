"""The `score` rule: a run's stored predictions to its metrics."""

from pathlib import Path

from bnnbench.metrics.ranking import auroc
from bnnbench.metrics.regression import predictive_sd, score_split
from bnnbench.store.folder import ResultsFolder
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


def main(results: Path, stem: str, output: Path) -> None:
    write_scores(output, score_run(read_run(ResultsFolder(results).run(stem))))
