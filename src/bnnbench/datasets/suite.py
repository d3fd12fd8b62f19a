"""Tables whose splits a benchmark prescribes: the density suite, TabArena, and OpenML's tasks.

A table of the first two is read from a local copy if `data_dir` has one, and else from OpenML.
Each column is the kind that its source declares, and no rule of the table reader applies.
"""

import csv
import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.errors import TableError
from bnnbench.core.specs import Size, SuiteDataset, TableDataset
from bnnbench.datasets.inputs.splitting import standardised
from bnnbench.datasets.openml import SPLIT, TESTING, TRAINING, openml_path
from bnnbench.datasets.prepared import Prepared, Withheld
from bnnbench.datasets.tables.table import Feature, Table

_ONE_HOT_UP_TO = 50
_DENSITY_SAMPLE_SEED, _DENSITY_TEST_SHARE = 42, 0.25
_LOCAL_FOLDS = 3  # of each repeat


@cache
def catalogue() -> dict[str, dict[str, str]]:
    """Return the facts of each built-in table, by its name."""
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def tables_of(suite: str) -> list[str]:
    """Return the names of the tables of `density` or `arena`."""
    key = "openml_data" if suite == "density" else "openml_task"
    return [name for name, facts in catalogue().items() if facts[key]]


def built_in(suite: str, table: str, rows: int | None) -> SuiteDataset:
    """Describe a built-in table. Its classes are numbered, since copies name them differently."""
    facts, is_task = catalogue()[table], suite == "arena"
    number = int(facts["openml_task" if is_task else "openml_data"])
    shape = min(rows or math.inf, int(facts["rows"])), int(facts["inputs"])
    classes = tuple(map(str, range(int(facts["classes"])))) or None
    return SuiteDataset(number, is_task, (int(shape[0]), shape[1]), table, classes)


def of_task(number: int, path: Path) -> SuiteDataset:
    """Describe any task, from the file that it was fetched to."""
    frame = _read(path)
    labels = frame[[name for name in frame if not name.startswith(SPLIT)][-1]]
    classes = None if labels.dtype.kind in "iuf" else _feature("", labels, True).levels
    inputs = sum(not name.startswith(SPLIT) for name in frame) - 1
    return SuiteDataset(number, True, (len(frame), inputs), None, classes)


def _local_copy(spec: SuiteDataset, data_dir: Path) -> list[Path]:
    kinds = ["tables", "folds"][: 1 + spec.is_task]
    files = [data_dir / "suite" / kind / f"{spec.table}.csv.gz" for kind in kinds]
    return files if spec.table and all(file.exists() for file in files) else []


def downloads(spec: SuiteDataset, data_dir: Path) -> list[Path]:
    """Return the file to fetch from OpenML, unless there is a local copy."""
    kind = "task" if spec.is_task else "data"
    return [] if _local_copy(spec, data_dir) else [openml_path(kind, spec.openml, data_dir)]


def _read(path: Path) -> Any:
    import pandas as pd  # training does without

    try:
        return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    except (OSError, ValueError, EOFError) as error:
        raise TableError(f"{path} cannot be read ({error}). Move it away to fetch it.") from None


def _from_local_copy(spec: SuiteDataset, table: Path, *folds: Path) -> Any:
    """Return a local copy in the form that OpenML's tables are kept in."""
    facts, frame = catalogue()[str(spec.table)], _read(table)
    if facts["target"] not in frame or len(frame) != int(facts["rows"]):
        raise TableError(
            f"{table} must have {int(facts['rows']):,} rows, and a column {facts['target']!r}. "
            "Move it away to fetch the table from OpenML."
        )
    listed = facts["categorical"].split(";")
    frame = frame.astype({name: "category" for name in frame if name in listed or "*" in listed})
    frame[facts["target"]] = frame.pop(facts["target"])
    repeats = (own for path in folds for own in _read(path).to_numpy().T)
    marks = (
        np.select([own == fold, own >= 0], [TESTING, TRAINING])
        for own in repeats
        for fold in range(_LOCAL_FOLDS)
    )
    return frame.assign(**{f"{SPLIT}{number}": own for number, own in enumerate(marks)})


def _feature(name: str, cells: Any, has_labels: bool = False) -> Feature:
    if cells.dtype.kind in "iufb" and not has_labels:
        return Feature(name, "number", cells.to_numpy(float, na_value=np.nan))
    codes, levels = cells.astype(object).map(str, na_action="ignore").factorize(sort=True)
    return Feature(name, "category", codes.astype(np.int32), tuple(levels))


def size(spec: SuiteDataset) -> Size:
    """Return the size that the spec has, so that planning downloads nothing."""
    rows, inputs = spec.shape
    return Size(round(rows * (2 / 3 if spec.is_task else 1 - _DENSITY_TEST_SHARE)), rows, inputs)


def build(spec: SuiteDataset, data_dir: Path, seed: int) -> Table:
    """Read the table. The marks of a task's splits are its last features."""
    files = _local_copy(spec, data_dir)
    frame = _from_local_copy(spec, *files) if files else _read(*downloads(spec, data_dir))
    if not spec.is_task:
        order = np.random.RandomState(_DENSITY_SAMPLE_SEED).permutation(len(frame))
        frame = frame.iloc[order[: spec.shape[0]]]
    name = [name for name in frame if not name.startswith(SPLIT)][-1]
    cells = frame.pop(name)
    target = _feature(name, cells, True) if spec.classes else _feature(name, cells.astype(float))
    if target.missing.any() or len(target.levels) != len(spec.classes or ()):
        raise TableError(
            f"{(files or downloads(spec, data_dir))[0]}: the target {name!r} has missing values, "
            "or other classes than expected. Use the file as a table of your own, with `path`."
        )
    features = tuple(_feature(*column) for column in frame.items())
    y = target.values.astype(int if spec.classes else float)
    return Table(name, y, features, {"files": [], "columns": []}, classes=spec.classes or ())


def prepare(table: Table, spec: SuiteDataset, seed: int, shares: Withheld = Withheld()) -> Prepared:
    """Return the task's split that the seed numbers, or scikit-learn's `train_test_split` by it."""
    marks = [each.values for each in table.features if each.name.startswith(SPLIT)]
    if not spec.is_task:
        order = np.random.RandomState(seed).permutation(len(table.y))
        test, train = map(np.sort, np.split(order, [math.ceil(_DENSITY_TEST_SHARE * len(order))]))
    elif seed < len(marks):
        train, test = (np.flatnonzero(marks[seed] == mark) for mark in (TRAINING, TESTING))
    else:
        raise TableError(
            f"OpenML task {spec.openml} has no split for seed {seed}. Use seeds below {len(marks)}."
        )
    inputs = replace(table, features=table.features[: len(table.features) - len(marks)])
    # The test rows are a random sample, copies included, and so are a method's own hold-outs.
    as_table = TableDataset("", "", None, one_hot_up_to=_ONE_HOT_UP_TO, split="random")
    return standardised(inputs, {"train": train, "in_domain": test}, seed, shares, as_table)
