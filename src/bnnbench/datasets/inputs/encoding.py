"""How raw feature columns become a model's inputs. All of it is fitted on training rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bnnbench.core.specs import TableDataset
from bnnbench.core.splits import Column
from bnnbench.datasets.inputs.calendar import calendar_inputs, cycles_in
from bnnbench.datasets.inputs.effects import fit_effects, has_many_levels
from bnnbench.datasets.tables.names import level_positions
from bnnbench.datasets.tables.table import Feature, Kind, Table

MISSING_LEVEL = ""
# In SDs. No training row comes near it, and a network's float32 variance overflows far beyond it.
FARTHEST_INPUT = 1e6
STAND_INS = 24  # the values that are tried for a cell which training had nothing like
_SHARES = (np.arange(STAND_INS) + 0.5) / STAND_INS
_ROUNDING = 1e-14  # values that differ by a smaller share, like 0.3 and 0.1 + 0.2, are the same


@dataclass(frozen=True)
class Scaler:
    """A standardised number or trend, then a date's calendar, then a mark for a missing value.

    A feature that training saw constant has scale 0, and gives 0.
    """

    name: str
    kind: Kind
    median: float
    mean: float
    scale: float
    low: float = -np.inf  # the training range, which not every stored encoding has
    high: float = np.inf
    style: str = ""
    cycles: Sequence[str] = ()
    missing_share: float = 0.0  # of the training rows; without any, there is no mark
    quantiles: Sequence[float] = ()  # which stand in for a missing value that has no mark

    @cached_property
    def width(self) -> int:
        return 1 + calendar_inputs(np.zeros(0), self.cycles).shape[1] + bool(self.missing_share)

    @classmethod
    def fit(cls, feature: Feature) -> Self:
        """Take the mean and the SD after missing values are filled with the median."""
        present = np.zeros(1) if feature.missing.all() else feature.values[~feature.missing]
        median, low, high = float(np.median(present)), float(present.min()), float(present.max())
        filled = np.where(feature.missing, median, feature.values)
        # Not `std() == 0`: rounding leaves a constant such as 0.998 with an SD near 1e-16.
        is_constant = high - low <= _ROUNDING * abs(median)
        scaling = (median, 0.0) if is_constant else (float(filled.mean()), float(filled.std()))
        return cls(
            *(feature.name, feature.kind, median, *scaling, low, high, feature.style),
            cycles=tuple(cycles_in(present)) if feature.kind == "date" else (),
            missing_share=float(feature.missing.mean()) % 1,
            quantiles=tuple(np.quantile(present, _SHARES, method="nearest").tolist()),
        )

    @property
    def fill(self) -> float:
        """The input that a missing value gets."""
        return (self.median - self.mean) / self.scale if self.scale else 0.0

    def encode(self, feature: Feature) -> np.ndarray:
        """Standardise the values, with a cap so that a wild one does not pass for divergence."""
        centred = np.where(feature.missing, self.median, feature.values)[:, None] - self.mean
        inputs = centred / self.scale if self.scale else np.zeros_like(centred)
        marks = [feature.missing - self.missing_share] if self.missing_share else []
        calendar = calendar_inputs(feature.values, self.cycles)
        return np.column_stack([inputs.clip(-FARTHEST_INPUT, FARTHEST_INPUT), calendar, *marks])

    def is_unknown(self, feature: Feature) -> np.ndarray:
        """Mark the missing cells, if no training row had one in this column."""
        return feature.missing & bool(self.scale and not self.missing_share)

    def stand_ins(self) -> np.ndarray:
        """Return equally likely inputs for such a cell."""
        return self.encode(Feature(self.name, self.kind, np.array(self.quantiles)))

    def flags(self, feature: Feature) -> np.ndarray:
        """Say for each row what is doubtful about its value, or ''."""
        span = f" ({self.low:.6g} to {self.high:.6g})" if self.kind == "number" else ""
        slack = _ROUNDING * max(abs(self.low), abs(self.high))
        outside = (feature.values < self.low - slack) | (feature.values > self.high + slack)
        how = "with no such row in training" if self.quantiles else "filled with the median"
        missing = "" if self.missing_share else f"missing {self.name!r} {how}"
        texts = ["", f"outside the training range of {self.name!r}{span}", missing]
        return np.array(texts, object)[outside + 2 * feature.missing]


@dataclass(frozen=True)
class OneHot:
    """One centred indicator a level. Dividing by its SD would make a rare level a huge input."""

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    kind: Kind = "category"

    fill, style = None, ""  # a missing value is a level

    @property
    def width(self) -> int:
        return len(self.levels)

    @classmethod
    def fit(cls, feature: Feature) -> Self:
        """Take the levels that occur, of which a missing value is one."""
        codes, counts = np.unique(feature.values, return_counts=True)
        labels = _labels(feature)
        seen = sorted(zip((labels[code] for code in codes), counts / counts.sum(), strict=True))
        levels, shares = zip(*seen, strict=True)
        return cls(feature.name, levels, tuple(map(float, shares)))

    def encode(self, feature: Feature) -> np.ndarray:
        """Return a column for each level."""
        return self._by_level()[level_positions(_labels(feature), self.levels)[feature.values]]

    def is_unknown(self, feature: Feature) -> np.ndarray:
        """Mark the labels that training did not have."""
        return level_positions(_labels(feature), self.levels)[feature.values] < 0

    def stand_ins(self) -> np.ndarray:
        """Return equally likely inputs for such a label, evenly spread over any effects."""
        inputs = self._by_level()[:-1]
        order = inputs[:, 0].argsort(kind="stable")
        return inputs[order[np.searchsorted(np.take(self.shares, order).cumsum(), _SHARES)]]

    def _by_level(self) -> np.ndarray:
        """Return each level's inputs, followed by those of an unseen level."""
        return np.vstack([np.eye(self.width) - self.shares, np.zeros(self.width)])

    def flags(self, feature: Feature) -> np.ndarray:
        """Say for each row what is doubtful about its label, or ''."""
        texts = [f"unseen category {level!r} in {self.name!r}" for level in feature.levels]
        every = np.array([*texts, f"missing category in {self.name!r}"], object)[feature.values]
        return np.where(self.is_unknown(feature), every, "")


@dataclass(frozen=True)
class ByEffect(OneHot):
    """A level's effects on the target, and how little is known of them: see `effects`."""

    inputs: Sequence[Sequence[float]] = ()  # by level

    @property
    def width(self) -> int:
        return len(self.inputs[0])

    def _by_level(self) -> np.ndarray:
        return np.vstack([self.inputs, np.eye(self.width)[-1]])


def _labels(feature: Feature) -> tuple[str, ...]:
    """Return a feature's labels by code. The code of a missing value, -1, picks the last."""
    return (*feature.levels, MISSING_LEVEL)


@dataclass(frozen=True)
class Encoding:
    features: tuple[Scaler | OneHot, ...]
    fills_missing: bool = True  # else a row with a missing feature is refused
    missing_codes: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    # Whether it gives NaN for an unknown cell, for `fitting.doubts`. Else that gets the average.
    has_doubts: bool = False

    @classmethod
    def fit(cls, table: Table, train: np.ndarray, fills_missing: bool = True) -> Self:
        """Fit to the rows `train` alone, and remember the table's missing codes."""
        features = tuple(
            (OneHot if feature.kind == "category" else Scaler).fit(feature.take(train))
            for feature in table.features
        )
        codes, kept = table.notes.get("missing_codes", ()), table.notes.get("not_missing", ())
        return cls(features, fills_missing, tuple(codes), tuple(kept), has_doubts=True)

    def with_effects(
        self, table: Table, train: np.ndarray, one_hot_up_to: int | None
    ) -> tuple[Self, dict[int, np.ndarray]]:
        """Encode the columns of more levels by effect, and also return their inputs for `train`."""
        wanted = [i for i, f in enumerate(table.features) if has_many_levels(f, one_hot_up_to)]
        if not wanted:
            return self, {}
        features, encoders = [f.take(train) for f in table.features], list(self.features)
        groups = train if table.groups is None else table.groups[train]
        found = fit_effects(
            features, table.unscaled_target.as_columns(table.y[train]), groups, wanted
        )
        for index, (by_code, _) in found.items():
            plain, inputs = (
                encoders[index],
                dict(zip(_labels(features[index]), by_code.tolist(), strict=True)),
            )
            assert isinstance(plain, OneHot)
            encoders[index] = ByEffect(**vars(plain), inputs=[inputs[n] for n in plain.levels])
        return replace(self, features=tuple(encoders)), {i: own for i, (_, own) in found.items()}

    @property
    def columns(self) -> list[Column]:
        """Each feature, with its place among a model's inputs."""
        ends = np.cumsum([each.width for each in self.features]).tolist()
        return [
            Column(each.name, each.kind, slice(end - each.width, end), each.fill)
            for each, end in zip(self.features, ends, strict=True)
        ]

    @property
    def width(self) -> int:
        """The number of a model's inputs."""
        return sum(each.width for each in self.features)

    @property
    def kinds(self) -> dict[str, Kind]:
        """The raw feature columns, in the order that an array must have them."""
        return {feature.name: feature.kind for feature in self.features}

    def encode(self, features: Sequence[Feature]) -> np.ndarray:
        """Return the model's inputs for typed features, in the order of `kinds`."""
        blocks = []
        for encoder, feature in zip(self.features, features, strict=True):
            blocks.append(encoder.encode(feature))
            blocks[-1][encoder.is_unknown(feature) & self.has_doubts] = np.nan
        return np.hstack(blocks)

    def typed(self, rows: Any, allow_missing: bool = True) -> list[Feature]:
        """Return the features of a sheet, a frame or an array, read as training's were."""
        # Imported here, so that training does not wait for pandas.
        from bnnbench.datasets.tables.rows import as_sheet, read_features

        sheet = as_sheet(rows, self.kinds, self.missing_codes)
        labels = (each.levels for each in self.features if isinstance(each, OneHot))
        sheet = replace(sheet, not_missing=tuple(set().union(*labels) - {MISSING_LEVEL}))
        styles = {each.name: each.style for each in self.features}
        features = read_features(sheet, self.kinds, allow_missing, styles)
        return [
            feature.without_codes(self.not_missing, np.array([each.low, each.high]))
            if self.has_doubts and isinstance(each, Scaler)
            else feature
            for each, feature in zip(self.features, features, strict=True)
        ]

    def read(self, rows: Any) -> list[Feature]:
        """Return the features as `typed` does, but refuse rows that cannot be predicted."""
        from bnnbench.datasets.tables.rows import as_sheet
        from bnnbench.datasets.tables.sheet import each_column

        sheet = as_sheet(rows, self.kinds, self.missing_codes)
        features = self.typed(sheet, self.fills_missing)
        far = {
            sheet.find(feature.name): np.abs(encoder.encode(feature)[:, 0]) == FARTHEST_INPUT
            for encoder, feature in zip(self.features, features, strict=True)
            if feature.kind != "category"
        }
        problem = (
            "is too far from the training values to predict from. Correct it, or empty the cell."
        )
        each_column(lambda name: sheet.refuse(name, far[name], problem), far)
        return features

    def transform(self, rows: Any) -> np.ndarray:
        """Return the model's inputs for a frame's columns by name, or an array's in order."""
        return self.encode(self.read(rows))

    def column_flags(self, features: Sequence[Feature]) -> list[np.ndarray]:
        """Return what `flags` joins: an array of texts for each feature."""
        return [each.flags(feature) for each, feature in zip(self.features, features, strict=True)]

    def flags(self, rows: Any) -> np.ndarray:
        """Name each row's unseen categories, filled cells and inputs out of range, or give ''."""
        return joined_flags(self.column_flags(self.typed(rows)))

    def to_dict(self) -> dict[str, Any]:
        """Return plain values, for JSON."""
        return asdict(self)

    @classmethod
    def restored(cls, dataset: object, stored: dict[str, Any]) -> Self:
        """Undo `to_dict`. A field that is absent gets its default."""
        features = tuple(map(_encoder, stored["features"]))
        codes, kept = (tuple(stored.get(name, ())) for name in ("missing_codes", "not_missing"))
        fills, has_doubts = stored.get("fills_missing", True), stored.get("has_doubts", False)
        return cls(features, fills, codes, kept, has_doubts)


def joined_flags(by_column: Sequence[np.ndarray]) -> np.ndarray:
    """Join the features' flags into one text for each row."""
    flagged = [texts for texts in by_column if any(texts)] or by_column[:1]
    return np.array(["; ".join(filter(None, row)) for row in zip(*flagged, strict=True)], object)


def _encoder(stored: dict[str, Any]) -> Scaler | OneHot:
    kind: Any = (
        Scaler if stored["kind"] != "category" else ByEffect if "inputs" in stored else OneHot
    )
    return kind(**{name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()})


def inputs_of(table: Table, spec: TableDataset) -> int:
    """Count a model's inputs, leaving out calendars and those for missing values."""
    by_effect = table.unscaled_target.as_columns(table.y[:1]).shape[1] + 1
    return sum(
        by_effect if has_many_levels(feature, spec.one_hot_up_to) else len(feature.levels) or 1
        for feature in table.features
    )
