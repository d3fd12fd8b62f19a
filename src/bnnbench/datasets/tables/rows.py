"""A file of rows to predict."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bnnbench.datasets.tables.dates import as_datetimes
from bnnbench.datasets.tables.encoding import Encoding
from bnnbench.datasets.tables.files import Hints, read_sheet
from bnnbench.datasets.tables.frames import read_features
from bnnbench.datasets.tables.numbers import read_numbers
from bnnbench.datasets.tables.table import Feature, Kind, TableError


def read_rows(
    path: Path,
    encoding: Encoding | None,
    sheet: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
) -> pd.DataFrame:
    """Every data row and column of a file, with the features typed as they were in training.

    The target becomes numbers if it can, and other columns stay as they were written. Without an
    encoding, every cell must be a number.
    """
    kinds: dict[str, Kind] = encoding.kinds if encoding else {}
    found = read_sheet(path, Hints(kinds, sheet, decimal, header))
    if encoding is None:
        kinds = dict.fromkeys(found.names, "number")
    elif not found.has_header and len(found.names) == len(kinds):
        found = replace(found, cells=found.cells.set_axis(list(kinds), axis="columns"))
    frame = found.cells.reset_index(drop=True)
    if encoding:
        with suppress(TableError):
            target = found.find(encoding.target)
            frame[target] = read_numbers(found, target)
    for feature in read_features(found, kinds, bool(encoding and encoding.fills_missing)):
        frame[found.find(feature.name)] = _as_column(feature)
    return frame


def _as_column(feature: Feature) -> np.ndarray:
    if feature.kind == "category":
        return np.array([*feature.levels, None], object)[feature.values]
    return as_datetimes(feature.values) if feature.kind == "date" else feature.values
