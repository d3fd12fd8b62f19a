"""Split conformal calibration of a run, from rows that its method never saw."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import UserError
from bnnbench.distributions.base import FORM
from bnnbench.distributions.storage import from_stored, join
from bnnbench.fitting.run import Run

_SCORES = f"{FORM}scores"
_KEPT = ("y", "table_row", "x", "components")


def conformal_scores(run: Run, kind: str) -> np.ndarray:
    """Return the sorted scores that a run was calibrated with, or else those of its test rows."""
    if _SCORES in (trained := run.predictions.get("train", {})):
        return trained[_SCORES][0]
    if not (unseen := run.predictions.get("calibration") or run.predictions.get("in_domain")):
        raise UserError(
            "This run has no scored rows that it was not trained on, so it cannot be conformal. "
            "Use its full distribution, or train it with `conformal`."
        )
    return np.sort(run.target.conformal_scores(from_stored(unseen), unseen["y"], kind))


def calibrated(run: Run, kind: str) -> Run:
    """Give every split the intervals that the split `calibration` implies, and drop that one."""
    scores = conformal_scores(run, kind)

    def with_intervals(stored: Arrays) -> Arrays:
        kept: Arrays = {name: stored[name] for name in _KEPT if name in stored}
        if kept.keys() == stored.keys():  # a final run does not predict its training rows
            return kept | {_SCORES: scores[None]}
        conformal = run.target.conformalised(from_stored(stored), scores, kind)
        return kept | join([conformal.stored(stored["y"])])

    splits = {name: stored for name, stored in run.predictions.items() if name != "calibration"}
    return replace(run, predictions={name: with_intervals(splits[name]) for name in splits})


def with_scores_of(run: Run, tested: Sequence[Arrays]) -> Run:
    """Let a run on all rows be conformal, by its method's test rows in other runs, each once."""
    target, trained = run.target, run.predictions["train"]
    first = np.unique(np.concatenate([rows["table_row"] for rows in tested]), return_index=True)[1]
    with suppress(UserError):  # a method without a finite SD has no scaled scores
        kind = target.conformal_kinds[-1]
        scores = [target.conformal_scores(from_stored(rows), rows["y"], kind) for rows in tested]
        trained = trained | {_SCORES: np.sort(np.concatenate(scores)[first])[None]}
    return replace(run, predictions={"train": trained})
