"""How raw feature columns become a model's inputs. All of it is fitted on training rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bnnbench.datasets.tables.names import fold_level
from bnnbench.datasets.tables.table import Feature, Kind, Table

if TYPE_CHECKING:
    import pandas as pd

MISSING_LEVEL = ""
_ROUNDING = 1e-14  # values that differ by a smaller share, like 0.3 and 0.1 + 0.2, are the same


@dataclass(frozen=True)
class Scaler:
    """One standardised input. A feature that training saw constant has scale 0, and gives 0."""

    name: str
    kind: Kind
    median: float
    mean: float
    scale: float

    @classmethod
    def fit(cls, feature: Feature) -> Self:
        present = feature.values[~feature.missing]
        median = float(np.median(present)) if present.size else 0.0
        # Not `std() == 0`: rounding leaves a constant such as 0.998 with an SD near 1e-16.
        if not present.size or np.ptp(present) <= _ROUNDING * abs(median):
            return cls(feature.name, feature.kind, median, median, 0.0)
        filled = np.where(feature.missing, median, feature.values)
        return cls(feature.name, feature.kind, median, float(filled.mean()), float(filled.std()))

    def encode(self, feature: Feature) -> np.ndarray:
        centred = np.where(feature.missing, self.median, feature.values)[:, None] - self.mean
        return centred / self.scale if self.scale else np.zeros_like(centred)


@dataclass(frozen=True)
class OneHot:
    """One centred indicator a level. A level that training never saw gives 0, the average row.

    Indicators are not divided by their SD, which would make a rare level a huge input.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    kind: Kind = "category"

    @classmethod
    def fit(cls, feature: Feature) -> Self:
        codes, counts = np.unique(feature.values, return_counts=True)
        labels = _labels(feature)
        seen = sorted(zip((labels[code] for code in codes), counts / counts.sum(), strict=True))
        levels, shares = zip(*seen, strict=True)
        return cls(feature.name, levels, tuple(map(float, shares)))

    def encode(self, feature: Feature) -> np.ndarray:
        positions = self._positions(_labels(feature))[feature.values]
        indicators = positions[:, None] == np.arange(len(self.levels))
        return np.where(positions[:, None] < 0, 0.0, indicators - np.array(self.shares))

    def _positions(self, labels: Sequence[str]) -> np.ndarray:
        """Each label's level, or -1. Another spelling counts if it fits only one level."""
        exact = {level: i for i, level in enumerate(self.levels)}
        spellings = Counter(map(fold_level, self.levels))
        loose = {key: i for level, i in exact.items() if spellings[key := fold_level(level)] == 1}
        return np.array([exact.get(label, loose.get(fold_level(label), -1)) for label in labels])


def _labels(feature: Feature) -> tuple[str, ...]:
    """Indexed by code: the code of a missing value, -1, picks the last."""
    return (*feature.levels, MISSING_LEVEL)


@dataclass(frozen=True)
class Encoding:
    target: str
    target_mean: float
    target_scale: float
    features: tuple[Scaler | OneHot, ...]
    fills_missing: bool = True  # else a row with a missing feature is refused

    @classmethod
    def fit(cls, table: Table, train: np.ndarray, fills_missing: bool = True) -> Self:
        features = tuple(
            (OneHot if feature.kind == "category" else Scaler).fit(feature.take(train))
            for feature in table.features
        )
        y = table.y[train]
        return cls(table.target, float(y.mean()), float(y.std()), features, fills_missing)

    @property
    def kinds(self) -> dict[str, Kind]:
        """The raw feature columns, in the order that an array must have them."""
        return {feature.name: feature.kind for feature in self.features}

    def encode(self, features: Sequence[Feature]) -> np.ndarray:
        pairs = zip(self.features, features, strict=True)
        return np.hstack([encoder.encode(feature) for encoder, feature in pairs])

    def transform(self, rows: "pd.DataFrame | np.ndarray") -> np.ndarray:
        """The model's inputs for a DataFrame's columns by name, or a 2-D array's in order."""
        # Imported here, so that training does not wait for pandas.
        from bnnbench.datasets.tables.frames import features_of

        return self.encode(features_of(rows, self.kinds, self.fills_missing))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        features = tuple(
            OneHot(feature["name"], tuple(feature["levels"]), tuple(feature["shares"]))
            if feature["kind"] == "category"
            else Scaler(**feature)
            for feature in stored["features"]
        )
        parts: dict[str, Any] = {"features": features}
        return cls(**stored | parts)
