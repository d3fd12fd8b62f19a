"""New rows, from a sheet, a DataFrame or an array, as the features that a model was trained on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnnbench.core.wording import count, listing
from bnnbench.datasets.tables.columns import read_feature
from bnnbench.datasets.tables.encoding import FARTHEST_INPUT, Encoding
from bnnbench.datasets.tables.frames import as_pandas
from bnnbench.datasets.tables.layout import refuse_duplicates
from bnnbench.datasets.tables.names import fold
from bnnbench.datasets.tables.sheet import Sheet, each_column
from bnnbench.datasets.tables.table import Feature, Kind, TableError

_SOURCE = "the input"


def as_sheet(rows: Any, encoding: Encoding) -> Sheet:
    """Messages then give a row by its index in the DataFrame or the array."""
    kinds = encoding.kinds
    if (cells := as_pandas(rows)) is not None:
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
    return Sheet(_SOURCE, cells, usually_points=True, missing_codes=encoding.missing_codes)


def usable_features(sheet: Sheet, encoding: Encoding) -> list[Feature]:
    """The features, if the model can give an honest prediction for every row."""
    features = read_features(sheet, encoding.kinds, encoding.fills_missing)
    far = {
        sheet.find(feature.name): np.abs(encoder.encode(feature)[:, 0]) == FARTHEST_INPUT
        for encoder, feature in zip(encoding.features, features, strict=True)
        if feature.kind != "category"
    }
    problem = "is too far from the training values to predict from. Correct it, or empty the cell."
    each_column(lambda name: sheet.refuse(name, far[name], problem), far)
    return features


def read_features(
    sheet: Sheet, kinds: Mapping[str, Kind], allow_missing: bool = True
) -> list[Feature]:
    """The columns that `kinds` names, in its order and under its spelling."""

    def read(name: str) -> Feature:
        feature = read_feature(sheet, sheet.find(name), kinds[name])
        if not allow_missing:
            problem = "is a missing value, which this model does not fill in. Give it a value."
            sheet.refuse(feature.name, feature.missing, problem)
        return replace(feature, name=name)

    return each_column(read, kinds)
