"""New rows, from a sheet, a DataFrame or an array, as the features that a model was trained on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnnbench.core.errors import TableError
from bnnbench.core.wording import count, listing
from bnnbench.datasets.tables.columns import read_feature
from bnnbench.datasets.tables.frames import as_pandas
from bnnbench.datasets.tables.layout import refuse_duplicates
from bnnbench.datasets.tables.names import fold
from bnnbench.datasets.tables.sheet import Sheet, each_column
from bnnbench.datasets.tables.table import Feature, Kind

_SOURCE = "the input"


def as_sheet(rows: Any, kinds: Mapping[str, Kind], missing_codes: tuple[str, ...]) -> Sheet:
    """Return a frame's or an array's cells. Messages then give a row by its index there."""
    if isinstance(rows, Sheet):
        return rows
    if (cells := as_pandas(rows, kinds)) is not None:
        needed = set(map(fold, kinds))
        refuse_duplicates(_SOURCE, [name for name in cells.columns if fold(name) in needed])
    else:
        array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
        array = array[:, None] if array.ndim == len(kinds) == 1 else array
        if array.ndim != 2 or array.shape[1] != len(kinds):
            raise TableError(
                f"{_SOURCE} has the shape {array.shape}, and the model needs rows of "
                f"{count(len(kinds), 'column')}: {listing(map(repr, kinds))}."
            )
        cells = pd.DataFrame(array, columns=list(kinds))
    return Sheet(_SOURCE, cells, usually_points=True, missing_codes=missing_codes)


def read_features(
    sheet: Sheet,
    kinds: Mapping[str, Kind],
    allow_missing: bool = True,
    styles: Mapping[str, str] | None = None,
) -> list[Feature]:
    """Return the columns that `kinds` names, in its order and under its spelling."""

    def read(name: str) -> Feature:
        feature = read_feature(sheet, sheet.find(name), kinds[name], (styles or {}).get(name))
        if not allow_missing:
            problem = "is a missing value, which this model does not fill in. Give it a value."
            sheet.refuse(feature.name, feature.missing, problem)
        return replace(feature, name=name)

    return each_column(read, kinds)
