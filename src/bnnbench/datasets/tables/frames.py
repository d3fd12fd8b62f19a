"""Reading new rows as the features that a model was trained on."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bnnbench.core.wording import count, listing
from bnnbench.datasets.tables.columns import read_feature
from bnnbench.datasets.tables.layout import refuse_duplicates
from bnnbench.datasets.tables.names import fold
from bnnbench.datasets.tables.sheet import Sheet
from bnnbench.datasets.tables.table import Feature, Kind, TableError

_SOURCE = "the input"


def features_of(
    rows: pd.DataFrame | np.ndarray, kinds: Mapping[str, Kind], allow_missing: bool
) -> list[Feature]:
    """Messages give a row by its index in the DataFrame or the array."""
    if isinstance(rows, pd.DataFrame):
        cells = rows.set_axis([str(name) for name in rows.columns], axis="columns")
        needed = set(map(fold, kinds))
        refuse_duplicates(_SOURCE, [name for name in cells.columns if fold(name) in needed])
    else:
        array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
        if array.ndim != 2 or array.shape[1] != len(kinds):
            raise TableError(
                f"{_SOURCE} has the shape {array.shape}, and the model needs rows of "
                f"{count(len(kinds), 'column')}: {listing(map(repr, kinds))}."
            )
        cells = pd.DataFrame(array, columns=list(kinds))
    return read_features(Sheet(_SOURCE, cells, usually_points=True), kinds, allow_missing)


def read_features(sheet: Sheet, kinds: Mapping[str, Kind], allow_missing: bool) -> list[Feature]:
    features = []
    for name, kind in kinds.items():
        feature = read_feature(sheet, sheet.find(name), kind)
        if not allow_missing:
            problem = "is a missing value, which this model does not fill in. Give it a value."
            sheet.refuse(feature.name, feature.missing, problem)
        features.append(replace(feature, name=name))
    return features
