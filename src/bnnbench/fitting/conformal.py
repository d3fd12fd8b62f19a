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


def usual_kind(run: Run) -> str:
    """Return the kind of conformal intervals that a run was trained for, or else its target's."""
    return run.spec.conformal or run.target.conformal_kinds[-1]


def _name(run: Run, kind: str) -> str:
    return _SCORES if kind == usual_kind(run) else f"{_SCORES}_{kind}"


def conformal_scores(run: Run, kind: str) -> np.ndarray:
    """Return the sorted scores that a run was calibrated with, or else those of its test rows."""
    if (trained := run.predictions.get("train", {})) and (name := _name(run, kind)) in trained:
        return trained[name][0]
    if not (unseen := run.predictions.get("calibration") or run.predictions.get("in_domain")):
        if _SCORES in trained:
            raise UserError(
                f"This run keeps no scores for {kind} sets. Give its `compare` command again, or "
                f"train it with `conformal: {kind}`."
            )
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
    predicted = [(from_stored(rows), rows["y"]) for rows in tested]
    for kind in target.conformal_kinds:
        with suppress(UserError):  # a method without a finite SD has no scaled scores
            scores = np.concatenate([target.conformal_scores(*each, kind) for each in predicted])
            trained = trained | {_name(run, kind): np.sort(scores[first])[None]}
    return replace(run, predictions={"train": trained})
