"""Opening what was stored: a trained model, and a study's metrics."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from bnnbench.api.classification import TrainedClassifier
from bnnbench.api.regression import TrainedModel
from bnnbench.api.served import ServedModel
from bnnbench.core import usercode
from bnnbench.core.errors import UserError
from bnnbench.core.fingerprints import user_digest
from bnnbench.core.specs import Use
from bnnbench.core.wording import choices, listing
from bnnbench.fitting.run import Run
from bnnbench.store.folder import COMPARISON, ResultsFolder
from bnnbench.store.metrics import read_metrics
from bnnbench.store.runs import read_run

logger = logging.getLogger(__name__)

MODEL_BY_TASK: dict[str, type[ServedModel]] = {
    "regression": TrainedModel,
    "classes": TrainedClassifier,
}


def model_files(path: Path) -> list[Path]:
    """Return a run's file, or the winners of the comparison that is in or under a folder."""
    if not path.is_dir():
        return [path]
    folder = ResultsFolder(path)
    if found := folder.models(".") or folder.models(COMPARISON):
        return found
    homes = sorted(file.parent for file in path.glob(f"*/{folder.model('.', 1).name}"))
    if len(homes) == 1:
        return folder.models(homes[0].name)
    if homes:
        raise UserError(f"{path} has several comparisons. Name one: {listing(homes, 'or')}.")
    if kept := sorted(folder.earlier(".").glob("*")) + sorted(
        path.glob(f"*/{folder.earlier('.').name}/*")
    ):
        raise UserError(
            f"The last comparison in {path} left no model. Run it to its end, or name an earlier "
            f"one: {listing(kept, 'or')}."
        )
    raise UserError(
        f"{path} is a folder without a model from `bnnbench compare`. Run that first, or name a "
        "file under the results' `runs`."
    )


def _as_named(needed: Use, named: list[str]) -> Use:
    """Find the code that a run needs among what the user named. It is marked if it is not there."""
    file, name = usercode.parse(needed.reference)
    matches = [
        f"{source}:{wanted or name}"
        for source, wanted in map(usercode.parse, named)
        # A run without a name came from a whole module, for which any class may stand in.
        if (name in (wanted, "") if wanted else hasattr(usercode.load(source), name))
    ]
    if not matches:
        return replace(needed, reference="", failure=needed.reference)
    for reference in matches:
        usercode.load(reference)
        if user_digest(reference) == needed.code:
            return replace(needed, reference=reference)
    # Several files may define the name, so the one that the run names comes first.
    reference = max(matches, key=lambda m: Path(usercode.parse(m)[0]).name == Path(file).name)
    if needed.code:
        logger.warning("%s is not the code that this run was trained with.", reference)
    return replace(needed, reference=reference)


def _with_code(run: Run, use: Any) -> Run:
    """Point a run at the user's code. Only what the user names is ever imported."""
    given = use if isinstance(use, list | tuple) else [use] if use else []
    named = [str(g) if isinstance(g, str | Path) else f"{g.__module__}:{g.__name__}" for g in given]
    run = replace(run, spec=run.spec.with_uses(lambda needed: _as_named(needed, named)))
    for missing in (use.failure for spec, _, _ in run.parts for use in spec.uses()):
        if missing:
            raise UserError(
                f"This run needs your {missing}, and opening a run imports nothing by itself. Name "
                f"it: `bnnbench predict … --use {missing}`, or bnnbench.load(…, use={missing!r})."
            )
    return run


def load(run_file: str | Path, use: Any = None, target: str | None = None) -> ServedModel:
    """Open a saved model, a file under `results/runs`, or a comparison's winner by its folder.

    A run of your own method or network needs that code. `use` names it: as "mine.py" or
    "mine.py:Ridge", as the class or function itself, or as a list of these. `target` chooses
    among the models of a comparison that had several.
    """
    file, *others = files = model_files(Path(run_file))
    if others or target:
        by_target = {read_run(each, ()).target.name: each for each in files}
        if target not in by_target:
            raise UserError(f"target = {target!r}: {choices(target, by_target)}")
        file = by_target[target]
    run = read_run(file, ("posterior", "train", "calibration", "in_domain"))
    if run.spec.fits:
        raise UserError(f"{run_file} is an experiment of many fits, and keeps no model.")
    if run.spec.held_out:
        raise UserError(
            f"{run_file} is a candidate's trial, which keeps no model. Open the run that chose "
            "among them."
        )
    model = MODEL_BY_TASK[run.target.task](_with_code(run, use))
    model.restore()
    return model


def open_study(folder: str | Path) -> xr.Dataset:
    """Return the metrics in a study's folder, such as `results/misspecification`."""
    return read_metrics(Path(folder))
