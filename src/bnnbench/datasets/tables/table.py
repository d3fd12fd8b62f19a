"""All usable rows of a dataset: typed, but not yet split or scaled."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bnnbench.core.errors import TableError
from bnnbench.datasets.tables.names import find
from bnnbench.datasets.tables.notes import Notes
from bnnbench.targets import Target, make_target

Kind = Literal["number", "date", "category"]

MISSING_CODE = -1
_CODE = re.compile(r"-?(99+[78]?|888+|777+)(\.9+|\.25)?|-9")  # what surveys and loggers write


@dataclass(frozen=True, eq=False)
class Feature:
    """Numbers and dates (days since 1970) are float64, with NaN for a missing value.

    Categories are positions in `levels`, with `MISSING_CODE` for a missing value.
    """

    name: str
    kind: Kind
    values: np.ndarray
    levels: tuple[str, ...] = ()
    style: str = ""  # how its cells are written: their unit, or the order of a date's parts
    read_as: Mapping[str, str] = field(default_factory=dict)  # labels merged, and codes ('')

    @property
    def missing(self) -> np.ndarray:
        return self.values == MISSING_CODE if self.kind == "category" else np.isnan(self.values)

    def take(self, rows: np.ndarray) -> "Feature":
        """Return the chosen rows, with all levels kept so that the codes stay valid."""
        return replace(self, values=self.values[rows])

    def without_codes(self, kept: Collection[str], usual: np.ndarray | None = None) -> "Feature":
        """Empty the cells like -999 that lie far outside the `usual` values, or else the rest."""
        distinct = np.unique(self.values[~self.missing])
        ends = {f"{v:.7g}": v for v in (*distinct[:4], *distinct[-4:])}
        codes = {text: v for text, v in ends.items() if _CODE.fullmatch(text) and text not in kept}
        if self.kind != "number" or not codes:
            return self
        rest = np.setdiff1d(distinct, list(codes.values())) if usual is None else usual
        if len(rest) < 2 or not 0 < (span := np.ptp(rest)) < np.inf:
            return self
        low, high = rest.min() - 2 * span, rest.max() + 2 * span
        low = max(low, -98) if rest.min() >= 0 else low  # an income of -999 is a code too
        codes = {text: value for text, value in codes.items() if not low <= value <= high}
        values = np.where(np.isin(self.values, list(codes.values())), np.nan, self.values)
        return replace(self, values=values, read_as=dict.fromkeys(codes, ""))


@dataclass(frozen=True, eq=False)
class Table:
    target: str
    y: np.ndarray  # numbers, or positions in `classes`
    features: tuple[Feature, ...]
    notes: Notes
    groups: np.ndarray | None = None  # rows with the same code stay in one split
    is_test: np.ndarray | None = None  # marks the rows of a separate test file
    positions: np.ndarray | None = None  # of each row among its file's data rows, from 0
    times: np.ndarray | None = None  # by which the rows are split
    classes: tuple[str, ...] = ()

    @property
    def unscaled_target(self) -> Target:
        return make_target(self.target, self.classes)

    @property
    def file_rows(self) -> np.ndarray:
        """Each row's place in its file: `positions`, or else 0, 1, 2 and so on."""
        return np.arange(len(self.y)) if self.positions is None else self.positions


def middle_third(table: Table, feature: str, source: str) -> np.ndarray:
    """Mark the gap of Foong et al. (2019), widened so that equal values stay on one side."""
    features = {candidate.name: candidate for candidate in table.features}
    values = features[find(feature, list(features), source)].values
    ordered, third = np.sort(values), len(values) // 3
    low, high = ordered[third], ordered[-third - 1]
    if low == ordered[0] or high == ordered[-1]:
        raise TableError(
            f"{source}, column {feature!r}: so many values are equal that its middle third does "
            "not have rows on both sides. Set `gap` to another feature."
        )
    return (low <= values) & (values <= high)
