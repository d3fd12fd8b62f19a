"""Using results from Python: a trained model, and a study's metrics."""

from pathlib import Path
from typing import Any

import xarray as xr

from bnnbench.api.classification import TrainedClassifier
from bnnbench.api.regression import TrainedModel
from bnnbench.core.errors import UserError
from bnnbench.core.wording import choices, listing
from bnnbench.store.folder import COMPARISON, ResultsFolder
from bnnbench.store.metrics import read_metrics
from bnnbench.store.runs import read_run

__all__ = ["TrainedClassifier", "TrainedModel", "load", "model_files", "open_study"]


def model_files(path: Path) -> list[Path]:
    """A run's file; or the winners in a comparison's folder, or in a results folder with one."""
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
    raise UserError(
        f"{path} is a folder without a model from `bnnbench compare`. Run that first, or name a "
        "file under the results' `runs`."
    )


def load(
    run_file: str | Path, use: Any = None, target: str | None = None
) -> TrainedModel | TrainedClassifier:
    """Open a file under `results/runs`, or the winner of a comparison by its folder.

    A run of your own method or network needs that code. `use` names it: as "mine.py" or
    "mine.py:Ridge", as the class or function itself, or as a list of these. `target` chooses
    among the models of a comparison that had several.
    """
    file, *others = files = model_files(Path(run_file))
    if others or target:
        by_target = {read_run(each, ()).target: each for each in files}
        if target not in by_target:
            raise UserError(f"target = {target!r}: {choices(target, by_target)}")
        file = by_target[target]
    run = read_run(file, ("posterior", "train", "calibration", "in_domain"))
    if run.spec.held_out:
        raise UserError(
            f"{run_file} is a candidate's trial, which keeps no model. Open the run that chose "
            "among them."
        )
    return TrainedClassifier(run, use) if run.spec.classifies else TrainedModel(run, use)


def open_study(folder: str | Path) -> xr.Dataset:
    """The metrics in a study's folder, such as `results/misspecification`."""
    return read_metrics(Path(folder))
