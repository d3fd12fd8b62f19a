"""What a trained model gives its user, whatever its kind of target."""

import contextlib
import sys
import traceback
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bnnbench.api.suggestions import suggestions
from bnnbench.core.arrays import Arrays
from bnnbench.core.digests import PACKAGE
from bnnbench.core.errors import StoreError, UserError
from bnnbench.core.specs import RunSpec
from bnnbench.core.wording import choices, count
from bnnbench.datasets.inputs.encoding import Encoding, joined_flags
from bnnbench.datasets.tables.names import name_rows
from bnnbench.fitting.conformal import usual_kind
from bnnbench.fitting.model import Model
from bnnbench.store.runs import read_run, write_run

_LINES_A_COLUMN = 5


class UnusualRowsWarning(UserWarning):
    """Some rows have an unseen category, a new missing cell, or a value out of range."""


def named_rows(index: pd.Index, marked: np.ndarray) -> str:
    """Name some rows by their index, for a message."""
    return name_rows(index.to_numpy()[marked], "data row" if index.name == "data row" else "row")


def _summary(flags: list[np.ndarray], index: pd.Index) -> Iterator[str]:
    for column in flags:
        texts = pd.unique(column[column != ""])
        yield from (f"{t}: {named_rows(index, column == t)}" for t in texts[:_LINES_A_COLUMN])
        if len(texts) > _LINES_A_COLUMN:
            yield f"and {len(texts) - _LINES_A_COLUMN:,} more in that column"


def _callers_level() -> int:
    """Return the `stacklevel` of the nearest frame that is outside bnnbench and its wrappers."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
    ours = takewhile(lambda f: f == contextlib.__file__ or Path(f).is_relative_to(PACKAGE), files)
    return 1 + len(list(ours))


class ServedModel(Model, ABC):
    """A model with labelled predictions, which can be saved."""

    kinds_of_interval: ClassVar[tuple[str, ...]]
    options: ClassVar[tuple[str, ...]]  # the arguments of its `predict`, after the rows

    @property
    def settings(self) -> RunSpec:
        """The settings that it was trained with."""
        return self.run.spec

    @property
    def target(self) -> str:
        """The name of the column that it predicts."""
        return self.run.target.name

    @property
    def intervals(self) -> str:
        """The kind of intervals, or of prediction sets, that `predict` gives by default."""
        return "conformal" if self.run.spec.conformal else "full"

    def inputs(self, x: Any) -> np.ndarray:
        """Encode raw rows, and warn of those that training had nothing like."""
        return self._noticed(x)[0]

    def _noticed(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs, and each row's notice or ''."""
        if not isinstance(self.encoding, Encoding) or not len(x):
            return (inputs := super().inputs(x)), np.full(len(inputs), "", object)
        features = self.encoding.read(x)
        flags = self.encoding.column_flags(features)
        notices = joined_flags(flags)
        if flagged := np.count_nonzero(notices):
            index = x.index if isinstance(x, pd.DataFrame) else pd.RangeIndex(len(notices))
            head = f"Training had nothing like {flagged:,} of {count(len(notices), 'row')}:"
            warnings.warn(
                "\n  ".join([head, *_summary(flags, index)]), UnusualRowsWarning, _callers_level()
            )
        return self.encoding.encode(features), notices

    @abstractmethod
    def predict(self, x: Any) -> xr.Dataset:
        """Predict each row of a frame, by its columns' names, or of an array."""

    @abstractmethod
    def as_columns(self, result: xr.Dataset) -> Arrays:
        """Return what `predict` gave as the columns that `bnnbench predict` writes."""

    @abstractmethod
    def overflowed(self, result: xr.Dataset) -> np.ndarray:
        """Mark the rows whose prediction is not finite."""

    def suggest(
        self, candidates: Any, n: int = 1, goal: str = "maximize", label: Any = None, seed: int = 0
    ) -> pd.DataFrame:
        """Return the n candidates to measure next, best first, with a `rank` and their predictions.

        The `goal` is to "maximize" or "minimize" the target, or to "learn" the most about it. For
        classes, `label` names the class whose probability is to be high or low. `acquisition` is
        what each row adds to those before it.
        """
        return suggestions(self, candidates, n, goal, label, seed)

    def save(self, path: str | Path) -> None:
        """Write a file that `bnnbench.load` and `bnnbench predict` open."""
        path = Path(path).expanduser()
        if not all(runner.keeps_state for runner in self.runners):
            raise UserError(
                f"{self.settings.method} cannot be saved. Give it state() and restore(state), or "
                "pickle the model."
            )
        for use in (use for use in self.settings.uses() if ":" not in use.reference):
            raise UserError(
                f"This {use.reference} could not be made again from a file. Keep each argument of "
                "its constructor as a plain attribute of that name, or pickle the model."
            )
        if path.exists():
            try:
                read_run(path, ())
            except StoreError:
                raise StoreError(
                    f"{path} is not a model of bnnbench's, and would be lost. Choose another name."
                ) from None
        write_run(path, self.run)

    def _conformal_kind(self, intervals: str, **shares: Sequence[float]) -> str | None:
        """Check `predict`'s arguments. Return the kind of conformal intervals asked for, if any."""
        if intervals not in (allowed := self.kinds_of_interval):
            raise UserError(f"intervals = {intervals!r}: {choices(intervals, allowed)}")
        for name, values in shares.items():
            if not all(0 < value < 1 for value in values):
                raise UserError(f"{name} = {values}: Each must lie between 0 and 1, such as 0.9.")
        if intervals in self.run.target.conformal_kinds:
            return intervals
        return usual_kind(self.run) if intervals == "conformal" else None


def row_labels(given: Any, rows: int) -> np.ndarray:
    """Return a DataFrame's index, or else the rows' positions."""
    is_indexed = isinstance(given, pd.DataFrame)
    return np.asarray(given.index.to_flat_index() if is_indexed else range(rows))


def as_numbers(name: str, given: Any) -> list[float]:
    """Return an argument that may be one number or several as a list."""
    try:
        return np.ravel(given).astype(float).tolist()
    except (TypeError, ValueError):
        raise UserError(f"{name} = {given!r}: Give a number, or a list of numbers.") from None


def percent(share: float) -> str:
    """Write a share for a column's name, as in `lower_90`."""
    return f"{share * 100:.10g}"
