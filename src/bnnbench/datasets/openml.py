"""Fetching a dataset or a task from OpenML, as a Parquet file under `data_dir`."""

import io
import logging
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.files import write_atomically
from bnnbench.datasets.download import DownloadError

OPENML_FOLDER = "openml"
# Begins the name of each column that marks a task's split: 1 to train on, 2 to test on, or 0.
SPLIT = "bnnbench split "
TRAINING, TESTING = 1, 2


def openml_path(kind: str, number: int, data_dir: Path) -> Path:
    """Return where a `data` or a `task` belongs, whether or not it is there."""
    return data_dir / OPENML_FOLDER / f"{kind}-{number}.parquet"


def _splits(task: Any, rows: int) -> dict[str, np.ndarray]:
    repeats, folds, _ = task.get_split_dimensions()
    marks = np.zeros((repeats * folds, rows), np.int8)
    for number, own in enumerate(marks):
        train, test = task.get_train_test_split_indices(*divmod(number, folds)[::-1])
        own[train], own[test] = TRAINING, TESTING
    return {f"{SPLIT}{number}": own for number, own in enumerate(marks)}


def _frame(openml: Any, kind: str, number: int) -> Any:
    """Return the table with its target last, followed by a task's splits."""
    task = openml.tasks.get_task(number) if kind == "task" else None
    dataset = task.get_dataset() if task else openml.datasets.get_dataset(number)
    frame = dataset.get_data(include_row_id=bool(task), include_ignore_attribute=bool(task))[0]
    target = getattr(task, "target_name", None) or dataset.default_target_attribute
    if task:
        if target not in frame:
            raise ValueError("it is not a task of supervised regression or classification")
        unused = [dataset.row_id_attribute, *(dataset.ignore_attribute or ())]
        frame = frame.drop(columns=[name for name in unused if name in frame and name != target])
    if target in frame:
        frame[target] = frame.pop(target)
    return frame.assign(**_splits(task, len(frame))) if task else frame


def fetch_openml(path: Path) -> Path:
    """Download the file that `openml_path` names, unless it is there."""
    if path.exists():
        return path
    import openml  # slow to load

    kind, number = re.findall(r"(\w+)-(\d+)", path.stem)[0]
    logging.getLogger("openml").setLevel(logging.ERROR)
    usual = openml.config._root_cache_directory
    try:
        with tempfile.TemporaryDirectory() as folder:  # else the client keeps a second copy
            openml.config.set_root_cache_directory(folder)
            _frame(openml, kind, int(number)).to_parquet(file := io.BytesIO(), index=False)
    except (openml.exceptions.PyOpenMLError, OSError, ValueError, NotImplementedError) as error:
        cause: BaseException = error
        while isinstance(error, OSError) and cause.__context__:  # requests wraps it in layers
            cause = cause.__context__
        raise DownloadError(
            f"cannot get {kind} {number} from OpenML: {str(cause).rstrip('.')}. Check the number "
            f"and the connection, or fetch it on another machine and put it at {path}."
        ) from None
    finally:
        openml.config.set_root_cache_directory(usual)
    write_atomically(path, file.getvalue())
    return path
