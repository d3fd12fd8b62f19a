"""From a dataset's settings to a `Table`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from bnnbench.core.errors import TableError
from bnnbench.core.specs import TableDataset, class_labels
from bnnbench.core.support import require_within
from bnnbench.core.wording import count, listing
from bnnbench.datasets.tables.columns import (
    infer_feature,
    looks_like_dates,
    read_feature,
    recode,
    refuse_near_duplicates,
)
from bnnbench.datasets.tables.effects import has_many_levels
from bnnbench.datasets.tables.encoding import inputs_of
from bnnbench.datasets.tables.files import read_sheet
from bnnbench.datasets.tables.layout import Hints, refuse_labelled_totals
from bnnbench.datasets.tables.names import find
from bnnbench.datasets.tables.notes import ColumnNote, FileNote, Notes, RowCounts
from bnnbench.datasets.tables.rows import read_features
from bnnbench.datasets.tables.sheet import FEWEST_ROWS, Sheet, check_size, each_column
from bnnbench.datasets.tables.table import Feature, Table, middle_third
from bnnbench.datasets.tables.targets import classes_in, holds_labels, read_target
from bnnbench.targets import Target, make_target
from bnnbench.targets.numbers import Numbers

_MOST_LEVELS = 1000
_LEVELS_SHOWN = 8
_CONFLICTS = (
    ("target", ("features", "drop", "categorical", "group", "gap", "time")),
    ("drop", ("features", "categorical", "gap")),
    ("gap", ("categorical",)),
)


@dataclass(frozen=True)
class _Roles:
    """The columns that a dataset's settings name, as the file spells them."""

    target: str
    group: str | None
    gap: str | None
    time: str | None
    candidates: list[str]  # the possible features, in order
    named: dict[str, list[str]]  # by setting


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows of one file that are still in use."""

    sheet: Sheet
    y: np.ndarray
    positions: np.ndarray  # among the file's data rows
    read: int
    with_target: int
    target: Target
    features: tuple[Feature, ...] = ()

    def note(self, path: str) -> FileNote:
        """Note how the file was read, and where its data start if that places every row."""
        index, used, reading = self.sheet.cells.index, len(self.y), list(self.sheet.reading)
        starts = np.unique(index - self.positions)
        first = int(starts[0]) if len(starts) == 1 and not index.name else None
        lost = self.read - self.with_target, self.with_target - used
        rows = RowCounts(read=self.read, missing_target=lost[0], missing_feature=lost[1], used=used)
        return FileNote(name=Path(path).name, reading=reading, rows=rows, first_row=first)


def _open(spec: TableDataset) -> tuple[Sheet, _Roles, Hints]:
    named = [spec.target, spec.group, spec.gap, spec.time, *(spec.features or ()), *spec.drop]
    expected = list(filter(None, named))
    hints = Hints(expected, spec.sheet, spec.decimal, spec.header, spec.missing_codes or ())
    sheet = read_sheet(Path(spec.path), hints)
    roles = _resolve_roles(spec, sheet)
    refuse_labelled_totals(sheet)
    return sheet, roles, hints


@cache
def find_classes(spec: TableDataset, is_stated: bool) -> tuple[str, ...] | None:
    """Return the target's labels, if it has any or is stated to. A plan needs them at once."""
    try:
        sheet, roles, _ = _open(spec)
    except TableError:
        if is_stated:
            raise
        return None  # its `dataset` job reports this, and the other datasets' runs go on
    has_classes = is_stated or holds_labels(sheet, roles.target)
    return classes_in(sheet, roles.target) if has_classes else None


def load_table(spec: TableDataset) -> Table:
    """Read the usable rows of `path`, then of the test file. Anything doubtful is refused."""
    sheet, roles, hints = _open(spec)
    labelled = {*roles.named["categorical"], *sheet.labelled}
    columns = labelled, {*roles.named["features"], roles.gap}, roles.candidates
    try:
        rows = _with_target(sheet, roles.target, classes := class_labels(spec))
    except TableError as error:
        choose_features(sheet, np.arange(len(sheet.cells)), *columns, [error])  # adds problems
        raise
    _check_learnable(rows)
    features, reasons = choose_features(rows.sheet, rows.positions, *columns)
    rows = _apply_missing_rule(replace(rows, features=features), spec.missing)
    _check_learnable(rows)

    notes: Notes = {
        "files": [rows.note(spec.path)],
        "columns": _describe(rows, roles, reasons, spec),
    }
    if spec.missing_codes:
        notes["missing_codes"] = list(spec.missing_codes)
    groups = None if roles.group is None else _read_groups(rows.sheet, roles.group, roles)
    times = None if roles.time is None else _read_times(rows.sheet, roles.time)
    table = Table(
        roles.target, rows.y, rows.features, notes, groups, None, rows.positions, times, classes
    )
    if roles.gap is not None:
        _check_gap(table, rows.sheet, roles.gap)
    if spec.test_path is not None:
        hints = replace(hints, expected=sheet.names, must_have_sheet=False)
        table = _append_test_file(table, spec.test_path, hints, spec.missing)
    require_within(spec.support, table.y, table.target)
    check_size(f"{sheet.source}, one-hot encoded", len(table.y), inputs_of(table, spec))
    return table


def _resolve_roles(spec: TableDataset, sheet: Sheet) -> _Roles:
    named = {}
    for key in ("target", "features", "drop", "categorical", "group", "gap", "time"):
        given = getattr(spec, key)
        names = [given] if isinstance(given, str) else given or ()
        found = [find(name, sheet.names, f"{sheet.source}, `{key}`") for name in names]
        named[key] = list(dict.fromkeys(found))
    named["target"] = named["target"] or sheet.names[-1:]
    for key, others in _CONFLICTS:
        for other in others:
            if both := [name for name in named[key] if name in named[other]]:
                raise sheet.error(both[0], f"it cannot be both `{key}` and `{other}`. Change one.")
    reserved = named["target"] + named["drop"] + named["group"] + named["time"]
    free = [name for name in sheet.names if name not in reserved]
    candidates = free if spec.features is None else named["features"]
    group, gap, time = (next(iter(named[key]), None) for key in ("group", "gap", "time"))
    if gap is not None and gap not in candidates:
        raise TableError(f"{sheet.source}, `gap`: add the column {gap!r} to `features`.")
    return _Roles(named["target"][0], group, gap, time, candidates, named)


def _with_target(sheet: Sheet, name: str, classes: tuple[str, ...]) -> _Rows:
    present, y = read_target(sheet, name, classes)
    if not y.size:
        raise sheet.error(name, "the target is empty in every row.")
    kept, target = np.flatnonzero(present), make_target(name, classes)
    return _Rows(sheet.take(present), y, kept, len(present), len(y), target)


def _check_learnable(rows: _Rows) -> None:
    if len(rows.y) < FEWEST_ROWS:
        dropped = rows.read - len(rows.y)
        cause = f" after {dropped:,} with missing values are dropped" if dropped else ""
        raise TableError(
            f"{rows.sheet.source}: it has {count(len(rows.y), 'row')}{cause}, and at least "
            f"{FEWEST_ROWS} are needed."
        )
    if rows.y.min() == rows.y.max():
        value = rows.target.shown(rows.y[0])
        problem = f"the target is {value} in every row, so there is nothing to learn."
        raise rows.sheet.error(rows.target.name, f"{problem} Set `target` to another column.")


def choose_features(
    sheet: Sheet,
    positions: np.ndarray,
    labelled: Collection[str],
    wanted: Collection[str | None],
    candidates: Sequence[str] | None = None,
    earlier: Sequence[TableError] = (),
) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """Return the features among the candidates, and the reason for each that is left out.

    The `labelled` columns are categories, and the `wanted` ones are never left out.
    """
    names = sheet.names if candidates is None else candidates

    def choose(name: str) -> Feature | str:
        if name in labelled:
            outcome: Feature | str = read_feature(sheet, name, "category")
        else:
            outcome = infer_feature(sheet, name, positions, name in wanted)
        if isinstance(outcome, Feature) and len(outcome.levels) > _MOST_LEVELS:
            problem = f"it has {len(outcome.levels):,} categories, and the limit is {_MOST_LEVELS}."
            raise sheet.error(name, f"{problem} Merge the rare ones, or list it under `drop`.")
        return outcome

    outcomes = each_column(choose, names, *earlier)
    features = tuple(outcome for outcome in outcomes if isinstance(outcome, Feature))
    reasons = {n: o for n, o in zip(names, outcomes, strict=True) if isinstance(o, str)}
    if not features:
        details = "".join(f" {name!r} is dropped as {reason}." for name, reason in reasons.items())
        raise TableError(f"{sheet.source}: no column is left to predict from.{details}")
    return features, reasons


def _apply_missing_rule(rows: _Rows, rule: str) -> _Rows:
    if rule == "error":
        gaps = {rows.sheet.find(feature.name): feature.missing for feature in rows.features}
        problem = "is a missing value. Fill it in, or set `missing` to median or drop."
        each_column(lambda name: rows.sheet.refuse(name, gaps[name], problem), gaps)
    if rule != "drop":
        return rows
    complete = ~np.any([feature.missing for feature in rows.features], axis=0)
    features = tuple(feature.take(complete) for feature in rows.features)
    sheet, y, positions = rows.sheet.take(complete), rows.y[complete], rows.positions[complete]
    return replace(rows, sheet=sheet, y=y, positions=positions, features=features)


def _read_groups(sheet: Sheet, name: str, roles: _Roles) -> np.ndarray:
    groups = read_feature(sheet, name, "category")
    sheet.refuse(name, groups.missing, "names no group. Fill it in, or delete the row.")
    if name not in roles.named["categorical"]:
        refuse_near_duplicates(sheet, groups)
    if len(groups.levels) < 2:
        raise sheet.error(name, "all rows are in one group. Set `group` to another column.")
    return groups.values


def _read_times(sheet: Sheet, name: str) -> np.ndarray:
    times = read_feature(sheet, name, "date" if looks_like_dates(sheet.column(name)) else "number")
    sheet.refuse(name, times.missing, "gives no time. Fill it in, or delete the row.")
    if not np.ptp(times.values):
        raise sheet.error(name, "all rows have the same time. Set `time` to another column.")
    return times.values


def _check_gap(table: Table, sheet: Sheet, name: str) -> None:
    feature = next(feature for feature in table.features if feature.name == name)
    if feature.kind == "category":
        raise sheet.error(name, "categories have no middle third. Set `gap` to numbers or dates.")
    problem = "is neither in the gap nor outside it. Fill it in, or set `missing` to drop."
    sheet.refuse(name, feature.missing, problem)
    middle_third(table, name, sheet.source)  # fails once here, and not in every run


def _append_test_file(table: Table, path: str, hints: Hints, missing: str) -> Table:
    """Add a test file's rows. Its columns keep the kinds that the training file gave them."""
    sheet = read_sheet(Path(path), hints)
    refuse_labelled_totals(sheet)
    rows = _with_target(sheet, sheet.find(table.target), table.classes)
    kinds = {feature.name: feature.kind for feature in table.features}
    features = tuple(read_features(rows.sheet, kinds))
    rows = _apply_missing_rule(replace(rows, features=features), missing)
    if not rows.y.size:
        raise TableError(f"{sheet.source}: every row lacks a feature. Set `missing` to median.")
    return Table(
        table.target,
        np.append(table.y, rows.y),
        tuple(map(_concatenate, table.features, rows.features)),
        table.notes | {"files": [*table.notes["files"], rows.note(path)]},
        is_test=np.repeat([False, True], [len(table.y), len(rows.y)]),
        positions=np.append(table.file_rows, rows.positions),
        classes=table.classes,
    )


def _concatenate(first: Feature, second: Feature) -> Feature:
    if first.kind != "category":
        return replace(first, values=np.concatenate([first.values, second.values]))
    levels = tuple(sorted({*first.levels, *second.levels}))
    codes = [recode([*part.levels, ""], levels)[part.values] for part in (first, second)]
    return replace(first, values=np.concatenate(codes), levels=levels)


def _describe(
    rows: _Rows, roles: _Roles, reasons: dict[str, str], spec: TableDataset
) -> list[ColumnNote]:
    notes = dict.fromkeys(rows.sheet.names, ("dropped", "not listed under `features`"))
    notes |= dict.fromkeys(roles.named["drop"], ("dropped", "listed under `drop`"))
    notes |= {name: ("dropped", reason) for name, reason in reasons.items()}
    if roles.group is not None:
        notes[roles.group] = ("group", "rows with the same value stay in one split")
    if roles.time is not None:
        notes[roles.time] = ("time", "the latest rows are the test rows")
    notes |= {f.name: ("feature", _action(f, spec.one_hot_up_to)) for f in rows.features}
    notes[roles.target] = ("target", rows.target.observed(rows.y, spec.support).described(rows.y))
    return [ColumnNote(name=n, role=cast(Any, r), action=a) for n, (r, a) in notes.items()]


def _action(feature: Feature, one_hot_up_to: int | None) -> str:
    present, missing = feature.values[~feature.missing], int(feature.missing.sum())
    if feature.kind == "category":
        shown = [repr(level) for level in feature.levels[:_LEVELS_SHOWN]]
        if hidden := len(feature.levels) - len(shown):
            shown.append(f"{hidden:,} more")
        how = "encoded by effect" if has_many_levels(feature, one_hot_up_to) else "one-hot encoded"
        action = f"{how}: {listing(shown or ['no categories'])}"
        return f"{action}; {missing:,} missing, a category of their own" if missing else action
    if present.min() == present.max():
        return "constant, so it has no effect"
    read_as = (
        "dates, as days since 1970" if feature.kind == "date" else Numbers().described(present)
    )
    filled = f"; {missing:,} missing, filled with the training median" if missing else ""
    return f"{read_as}, standardised{filled}"
