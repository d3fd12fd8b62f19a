"""Choosing the features among a sheet's columns, and the column that its rows are split by."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bnnbench.core.errors import TableError
from bnnbench.core.wording import listing
from bnnbench.datasets.inputs.dependence import Dependence, find_dependence, names_an_identifier
from bnnbench.datasets.tables.columns import LeftOut, infer_feature, read_feature
from bnnbench.datasets.tables.sheet import Sheet, each_column
from bnnbench.datasets.tables.table import Feature


@dataclass(frozen=True)
class Choice:
    features: tuple[Feature, ...]
    left_out: dict[str, LeftOut]
    stated: Collection[str | None]  # the features that the user or the file asked for

    def take(self, rows: np.ndarray) -> "Choice":
        left = {
            n: c._replace(labels=c.labels and c.labels.take(rows)) for n, c in self.left_out.items()
        }
        return Choice(tuple(feature.take(rows) for feature in self.features), left, self.stated)

    def dependence(self, y: np.ndarray, sheet: Sheet, target: str = "") -> Dependence | None:
        """Find how the rows depend on each other. Dropping a patient's column unties no rows."""
        others = [left.labels for left in self.left_out.values()]
        for name in set(sheet.names) - {target, *self.left_out, *(f.name for f in self.features)}:
            with suppress(TableError):
                found = infer_feature(sheet, name, np.arange(len(y)), False)
                others.append(
                    found.labels if isinstance(found, LeftOut) else None if found.levels else found
                )
        found_in = sorted(filter(None, others), key=lambda feature: feature.name)
        return find_dependence(y, self.features, found_in, self.stated)

    def split_by(self, tie: Dependence | None) -> "Choice":
        """Leave out the groups, since test rows have new ones. Later rows have the same again."""
        features, left_out = list(self.features), dict(self.left_out)
        if tie and tie.role == "group" and tie.column not in self.stated:
            features = [feature for feature in features if feature.name != tie.column]
        for name, (_, labels, _) in self.left_out.items() if tie and tie.role == "time" else ():
            if (
                labels
                and names_an_identifier(name)
                and len(labels.levels) <= len(labels.values) / 2
            ):
                features.append(labels)
                del left_out[name]
        if not features:  # the groups are all that there is
            return self
        return replace(self, features=tuple(features), left_out=left_out)


def choose_features(
    sheet: Sheet,
    positions: np.ndarray,
    labelled: Collection[str],
    wanted: Collection[str | None],
    candidates: Sequence[str] | None = None,
    earlier: Sequence[TableError] = (),
) -> Choice:
    """Read the candidates. The `labelled` ones are categories, and no `wanted` one is left out."""

    def choose(name: str) -> Feature | LeftOut:
        if name in labelled:
            return read_feature(sheet, name, "category")
        return infer_feature(sheet, name, positions, name in wanted)

    names = sheet.names if candidates is None else candidates
    found = dict(zip(names, each_column(choose, names, *earlier), strict=True))
    features = tuple(each for each in found.values() if isinstance(each, Feature))
    left_out = {name: each for name, each in found.items() if isinstance(each, LeftOut)}
    if not features:  # a series with only its index is still worth a baseline, and maybe a trend
        for name in [name for name, left in left_out.items() if left.is_usable][-1:]:
            labels = left_out.pop(name).labels
            features = (labels or read_feature(sheet, name, "number"),)
            wanted = {*wanted, name}
    if not features:
        details = "".join(f" {n!r} is dropped as {c.reason}." for n, c in left_out.items())
        raise TableError(f"{sheet.source}: no column is left to predict from.{details}")
    return Choice(features, left_out, {*labelled, *wanted})


def rewritten(columns: Sequence[Feature]) -> Iterator[str]:
    """Yield a notice for each column in which cells were not taken as they are written."""
    for column in columns:
        if codes := [cell for cell, meant in column.read_as.items() if not meant]:
            yield (
                f"In the column {column.name!r}, {listing(codes, 'or')} was taken for a missing "
                "value. If that is a real value, list it under `not_missing`."
            )
        if merged := [f"{cell!r} as {meant!r}" for cell, meant in column.read_as.items() if meant]:
            shown = listing(merged[:3] + [f"{len(merged) - 3:,} more"] * (len(merged) > 3))
            yield (
                f"The column {column.name!r} has labels that are nearly the same, and read "
                f"{shown}. To keep them apart, list the column under `categorical`."
            )
