"""What regressions and classifiers both need of a stored run, and of the rows to predict."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnnbench.core import usercode
from bnnbench.core.errors import UserError
from bnnbench.core.fingerprints import user_digest
from bnnbench.core.specs import RunSpec, Use
from bnnbench.core.wording import choices
from bnnbench.distributions.base import FORM
from bnnbench.methods import fitting
from bnnbench.methods.context import FitContext
from bnnbench.methods.registry import runner_for
from bnnbench.methods.runner import Runner
from bnnbench.store.runs import Run
from bnnbench.targets import target_of

logger = logging.getLogger(__name__)


def restored(run: Run, spec: RunSpec, inputs: int, use: Any) -> Runner:
    """A run file names the user's code, but only what the user names is ever imported."""
    given = use if isinstance(use, list | tuple) else [use] if use else []
    named = [str(g) if isinstance(g, str | Path) else f"{g.__module__}:{g.__name__}" for g in given]

    def as_named(needed: Use) -> Use:
        file, name = usercode.parse(needed.reference)
        matches = [
            f"{source}:{name}".removesuffix(":")
            for source, wanted in map(usercode.parse, named)
            if wanted == name or (not wanted and hasattr(usercode.load(source), name))
        ]
        if not matches:
            return replace(needed, reference="", failure=needed.reference)
        for reference in matches:
            usercode.load(reference)
            if user_digest(reference) == needed.code:
                return replace(needed, reference=reference)
        # Several files may define the name, so the one that the run names comes first.
        reference = max(matches, key=lambda m: Path(usercode.parse(m)[0]).name == Path(file).name)
        logger.warning("%s is not the code that this run was trained with.", reference)
        return replace(needed, reference=reference)

    spec = spec.with_uses(as_named)
    chosen = [spec]
    if spec.candidates:
        chosen = [spec.candidates[i] for i in np.flatnonzero(run.posterior["weights"])]
    for missing in (u.failure for each in chosen for u in each.uses()):
        if missing:
            raise UserError(
                f"This run needs your {missing}, and opening a run imports nothing by itself. Name "
                f"it: `bnnbench predict … --use {missing}`, or bnnbench.load(…, use={missing!r})."
            )
    runner = runner_for(spec)
    runner.restore(run.posterior, FitContext(spec=spec, inputs=inputs))
    return runner


def conformal_scores(run: Run, kind: str) -> np.ndarray:
    """Sorted: those that the run was calibrated with, or else those of rows it was tested on."""
    if (name := f"{FORM}scores") in (trained := run.predictions.get("train", {})):
        return trained[name][0]
    if not (unseen := run.predictions.get("calibration") or run.predictions.get("in_domain")):
        raise UserError(
            "This run has no scored rows that it was not trained on, so it cannot be conformal. "
            "Use its full distribution, or train it with `conformal`."
        )
    return fitting.conformal_scores(target_of(run.spec.dataset), unseen, kind)


def require_intervals(intervals: str, allowed: Sequence[str], **shares: Sequence[float]) -> None:
    """Refuse an unknown kind, and any of `shares` that is not a probability."""
    if intervals not in allowed:
        raise UserError(f"intervals = {intervals!r}: {choices(intervals, allowed)}")
    for name, values in shares.items():
        if not all(0 < value < 1 for value in values):
            raise UserError(f"{name} = {values}: Each must lie between 0 and 1, such as 0.9.")


def row_labels(given: Any, rows: int) -> np.ndarray:
    """A DataFrame's index, or else the positions."""
    if not rows:
        raise UserError("The input has no rows. Give at least one.")
    return np.asarray(
        given.index.to_flat_index() if isinstance(given, pd.DataFrame) else range(rows)
    )
