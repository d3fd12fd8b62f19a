"""From a dataset's settings to a `Table`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bnnbench.core.specs import TableDataset
from bnnbench.core.wording import count, listing
from bnnbench.datasets.tables import limits
from bnnbench.datasets.tables.categories import read_categories, recode, refuse_near_duplicates
from bnnbench.datasets.tables.columns import check_levels, infer_feature
from bnnbench.datasets.tables.files import Hints, read_sheet
from bnnbench.datasets.tables.frames import read_features
from bnnbench.datasets.tables.notes import ColumnNote, FileNote, Notes, RowCounts
from bnnbench.datasets.tables.numbers import read_numbers
from bnnbench.datasets.tables.roles import Roles
from bnnbench.datasets.tables.sheet import Sheet
from bnnbench.datasets.tables.splitting import middle_third
from bnnbench.datasets.tables.table import Feature, Table, TableError
from bnnbench.datasets.tables.totals import refuse_labelled_totals, refuse_sum

_LEVELS_SHOWN = 8


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows of one file that are still in use."""

    sheet: Sheet
    y: np.ndarray
    positions: np.ndarray  # among the file's data rows
    counts: RowCounts
    features: tuple[Feature, ...] = ()

    def note(self, path: str) -> FileNote:
        return {"name": Path(path).name, "reading": list(self.sheet.reading), "rows": self.counts}


def load_table(spec: TableDataset) -> Table:
    expected = [spec.target, spec.group, spec.gap, *(spec.features or ()), *spec.drop]
    hints = Hints([name for name in expected if name], spec.sheet, spec.decimal, spec.header)
    sheet = read_sheet(Path(spec.path), hints)
    roles = Roles.resolve(spec, sheet)
    rows = _with_target(sheet, roles.target)
    _check_learnable(rows, roles.target)
    features, reasons = _choose_features(rows, roles)
    rows = _apply_missing_rule(replace(rows, features=features), spec.missing)
    _check_learnable(rows, roles.target)

    notes: Notes = {"files": [rows.note(spec.path)], "columns": _describe(rows, roles, reasons)}
    groups = None if roles.group is None else _read_groups(rows.sheet, roles.group, roles)
    table = Table(roles.target, rows.y, rows.features, notes, groups, positions=rows.positions)
    if roles.gap is not None:
        _check_gap(table, rows.sheet, roles.gap)
    if spec.test_path is not None:
        hints = replace(hints, expected=sheet.names, must_have_sheet=False)
        table = _append_test_file(table, spec.test_path, hints, spec.missing)
    inputs = sum(len(feature.levels) or 1 for feature in table.features)
    limits.check_shape(f"{sheet.source}, one-hot encoded", len(table.y), inputs)
    return table


def _with_target(sheet: Sheet, target: str) -> _Rows:
    refuse_labelled_totals(sheet)
    y = read_numbers(sheet, target, "If this column is not the one to predict, set `target`.")
    present = ~np.isnan(y)
    if not present.any():
        raise TableError(f"{sheet.source}, column {target!r}: the target is empty in every row.")
    used = int(present.sum())
    counts = RowCounts(read=len(y), missing_target=len(y) - used, missing_feature=0, used=used)
    rows = _Rows(sheet.take(present), y[present], np.flatnonzero(present), counts)
    refuse_sum(rows.sheet, target, rows.y)
    return rows


def _check_learnable(rows: _Rows, target: str) -> None:
    if len(rows.y) < limits.FEWEST_ROWS:
        dropped = rows.counts["read"] - len(rows.y)
        cause = f" after {dropped:,} with missing values are dropped" if dropped else ""
        raise TableError(
            f"{rows.sheet.source}: it has {count(len(rows.y), 'row')}{cause}, and at least "
            f"{limits.FEWEST_ROWS} are needed."
        )
    if rows.y.min() == rows.y.max():
        raise TableError(
            f"{rows.sheet.source}, column {target!r}: the target is {rows.y[0]:g} in every row, so "
            "there is nothing to learn. Set `target` to another column."
        )


def _choose_features(rows: _Rows, roles: Roles) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """The features, and the reason for each column that the rules leave out."""
    features, reasons = [], {}
    for name in roles.candidates:
        outcome = (
            read_categories(rows.sheet, name)
            if name in roles.categorical
            else infer_feature(rows.sheet, name, rows.positions, name in roles.wanted)
        )
        if isinstance(outcome, str):
            reasons[name] = outcome
        else:
            check_levels(rows.sheet, outcome)
            features.append(outcome)
    if not features:
        details = "".join(f" {name!r} is dropped as {reason}." for name, reason in reasons.items())
        raise TableError(f"{rows.sheet.source}: no column is left to predict from.{details}")
    return tuple(features), reasons


def _apply_missing_rule(rows: _Rows, rule: str) -> _Rows:
    if rule == "error":
        for feature in rows.features:
            problem = "is a missing value. Fill it in, or set `missing` to median or drop."
            rows.sheet.refuse(rows.sheet.find(feature.name), feature.missing, problem)
    if rule != "drop":
        return rows
    complete = ~np.any([feature.missing for feature in rows.features], axis=0)
    used = int(complete.sum())
    return _Rows(
        rows.sheet.take(complete),
        rows.y[complete],
        rows.positions[complete],
        rows.counts | {"missing_feature": len(complete) - used, "used": used},
        tuple(feature.take(complete) for feature in rows.features),
    )


def _read_groups(sheet: Sheet, name: str, roles: Roles) -> np.ndarray:
    groups = read_categories(sheet, name)
    sheet.refuse(name, groups.missing, "names no group. Fill it in, or delete the row.")
    if name not in roles.categorical:
        refuse_near_duplicates(sheet, groups)
    if len(groups.levels) < 2:
        raise TableError(
            f"{sheet.source}, column {name!r}: all rows are in one group, so none can be held out. "
            "Set `group` to another column."
        )
    return groups.values


def _check_gap(table: Table, sheet: Sheet, name: str) -> None:
    feature = next(feature for feature in table.features if feature.name == name)
    if feature.kind == "category":
        raise TableError(
            f"{sheet.source}, column {name!r}: categories have no middle third. "
            "Set `gap` to a column of numbers or dates."
        )
    problem = "is neither in the gap nor outside it. Fill it in, or set `missing` to drop."
    sheet.refuse(name, feature.missing, problem)
    middle_third(table, name, sheet.source)  # fails once here, and not in every run


def _append_test_file(table: Table, path: str, hints: Hints, missing: str) -> Table:
    """Its columns are read as the kinds that the training file gave them, so it decides nothing."""
    sheet = read_sheet(Path(path), hints)
    rows = _with_target(sheet, sheet.find(table.target))
    kinds = {feature.name: feature.kind for feature in table.features}
    features = tuple(read_features(rows.sheet, kinds, allow_missing=True))
    rows = _apply_missing_rule(replace(rows, features=features), missing)
    if not rows.y.size:
        raise TableError(f"{sheet.source}: every row lacks a feature. Set `missing` to median.")
    return Table(
        table.target,
        np.concatenate([table.y, rows.y]),
        tuple(map(_concatenate, table.features, rows.features)),
        table.notes | {"files": [*table.notes["files"], rows.note(path)]},
        is_test=np.repeat([False, True], [len(table.y), len(rows.y)]),
        positions=np.append(table.file_rows, rows.positions),
    )


def _concatenate(first: Feature, second: Feature) -> Feature:
    if first.kind != "category":
        return replace(first, values=np.concatenate([first.values, second.values]))
    levels = tuple(sorted({*first.levels, *second.levels}))
    codes = [recode([*part.levels, ""], levels)[part.values] for part in (first, second)]
    return replace(first, values=np.concatenate(codes), levels=levels)


def _describe(rows: _Rows, roles: Roles, reasons: dict[str, str]) -> list[ColumnNote]:
    notes = {
        name: ColumnNote(name=name, role="dropped", action=reason)
        for name, reason in (roles.left_out | reasons).items()
    }
    if roles.group is not None:
        action = "rows with the same value stay in one split"
        notes[roles.group] = ColumnNote(name=roles.group, role="group", action=action)
    for feature in rows.features:
        notes[feature.name] = ColumnNote(name=feature.name, role="feature", action=_action(feature))
    notes[roles.target] = ColumnNote(name=roles.target, role="target", action=_span(rows.y))
    return [notes[name] for name in rows.sheet.names]


def _span(values: np.ndarray) -> str:
    return f"numbers from {values.min():.6g} to {values.max():.6g}"


def _action(feature: Feature) -> str:
    present, missing = feature.values[~feature.missing], int(feature.missing.sum())
    if feature.kind == "category":
        shown = [repr(level) for level in feature.levels[:_LEVELS_SHOWN]]
        if hidden := len(feature.levels) - len(shown):
            shown.append(f"{hidden:,} more")
        action = f"one-hot encoded: {listing(shown or ['no categories'])}"
        return f"{action}; {missing:,} missing, a category of their own" if missing else action
    if present.min() == present.max():
        return "constant, so it has no effect"
    read_as = "dates, as days since 1970" if feature.kind == "date" else _span(present)
    filled = f"; {missing:,} missing, filled with the training median" if missing else ""
    return f"{read_as}, standardised{filled}"
