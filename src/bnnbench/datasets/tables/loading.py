"""From a dataset's settings to a `Table`."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from bnnbench.core.errors import TableError
from bnnbench.core.specs import TableDataset, class_labels
from bnnbench.core.support import require_within
from bnnbench.core.wording import count, listing
from bnnbench.datasets.inputs.calendar import cycles_in
from bnnbench.datasets.inputs.dependence import Dependence, tied
from bnnbench.datasets.inputs.effects import has_many_levels
from bnnbench.datasets.inputs.encoding import Encoding, inputs_of
from bnnbench.datasets.tables.choosing import Choice, choose_features, rewritten
from bnnbench.datasets.tables.columns import read_feature, read_labels, recode
from bnnbench.datasets.tables.dates import looks_like_dates
from bnnbench.datasets.tables.files import read_sheet
from bnnbench.datasets.tables.layout import Hints, refuse_labelled_totals
from bnnbench.datasets.tables.names import find
from bnnbench.datasets.tables.notes import ColumnNote, FileNote, Notes, RowCounts
from bnnbench.datasets.tables.sheet import FEWEST_ROWS, Sheet, check_size, each_column
from bnnbench.datasets.tables.table import Feature, Table, middle_third
from bnnbench.datasets.tables.targets import classes_in, holds_labels, read_target
from bnnbench.targets import Target, make_target
from bnnbench.targets.numbers import Numbers

_LEVELS_SHOWN = 8
_CONFLICTS = (
    ("target", ("features", "drop", "categorical", "group", "gap", "time")),
    ("drop", ("features", "categorical", "gap")),
    ("gap", ("categorical",)),
)
_SPLITS = {
    "group": "rows with the same value stay in one split",
    "time": "later rows test what was learnt from earlier ones",
}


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
    column: Feature  # the target, as it was read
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
    kept = (*sheet.not_missing, *(spec.not_missing or ()))
    sheet = replace(sheet, not_missing=kept, date_order=spec.date_order)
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
    chosen = {*roles.named["features"], roles.gap, roles.time}
    columns = {*roles.named["categorical"], *sheet.labelled}, chosen, roles.candidates
    try:
        rows = _with_target(sheet, roles.target, classes := class_labels(spec))
    except TableError as error:
        choose_features(sheet, np.arange(len(sheet.cells)), *columns, [error])  # adds problems
        raise
    _check_learnable(rows)
    choice = choose_features(rows.sheet, rows.positions, *columns)
    complete = _apply_missing_rule(replace(rows, features=choice.features), spec.missing)
    rows, choice = complete, choice.take(np.isin(rows.positions, complete.positions))
    _check_learnable(rows)

    if roles.group is not None:
        tie: Dependence | None = _read_groups(rows.sheet, roles.group, roles)
    elif roles.time is not None:
        tie = _read_times(rows.sheet, roles.time)
    else:
        is_stated = spec.split or spec.test_path or spec.gap
        tie = None if is_stated else choice.dependence(rows.y, rows.sheet, roles.target)
    rows = replace(rows, features=(choice := choice.split_by(tie)).features)
    notes: Notes = {
        "files": [rows.note(spec.path)],
        "columns": _describe(rows, roles, choice, tie, spec),
        "missing_codes": list(spec.missing_codes or ()),
        "not_missing": list(spec.not_missing or ()),
        "notices": list(rewritten([*rows.features, rows.column])),
    }
    if tie and tie.remark:
        how = "`split: random`, or --split random, turns that off."
        notes["split"] = f"The rows are split by {tie.role}, as {tie.remark}. {how}"
    if stored := {"b": "bool", "i": "int"}.get(sheet.cells[roles.target].dtype.kind):
        notes["label_type"] = stored
    table = Table(roles.target, rows.y, rows.features, notes, positions=rows.positions)
    table = tied(replace(table, classes=classes), tie)
    if roles.gap is not None:
        _check_gap(table, rows.sheet, roles.gap)
    if spec.test_path is not None:
        hints = replace(hints, expected=sheet.names, must_have_sheet=False)
        table = _append_test_file(table, spec.test_path, hints, spec)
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
    reserved = named["target"] + named["drop"] + named["group"]
    free = [name for name in sheet.names if name not in reserved]
    candidates = free if spec.features is None else named["features"]
    group, gap, time = (next(iter(named[key]), None) for key in ("group", "gap", "time"))
    if gap is not None and gap not in candidates:
        raise TableError(f"{sheet.source}, `gap`: add the column {gap!r} to `features`.")
    return _Roles(named["target"][0], group, gap, time, candidates, named)


def _with_target(sheet: Sheet, name: str, classes: tuple[str, ...]) -> _Rows:
    column = read_target(sheet, name, classes)
    present = ~column.missing
    if not (y := column.values[present]).size:
        raise sheet.error(name, "the target is empty in every row.")
    kept, target = np.flatnonzero(present), make_target(name, classes)
    return _Rows(sheet.take(present), y, kept, len(present), len(y), target, column)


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


def _read_groups(sheet: Sheet, name: str, roles: _Roles) -> Dependence:
    is_as_written = name in roles.named["categorical"]
    groups = read_feature(sheet, name, "category") if is_as_written else read_labels(sheet, name)
    sheet.refuse(name, groups.missing, "names no group. Fill it in, or delete the row.")
    if len(groups.levels) < 2:
        raise sheet.error(name, "all rows are in one group. Set `group` to another column.")
    return Dependence("group", groups.values, name)


def _read_times(sheet: Sheet, name: str) -> Dependence:
    kind: Any = "date" if looks_like_dates(sheet.column(name), True) else "number"
    times = read_feature(sheet, name, kind)
    sheet.refuse(name, times.missing, "gives no time. Fill it in, or delete the row.")
    if not np.ptp(times.values):
        raise sheet.error(name, "all rows have the same time. Set `time` to another column.")
    return Dependence("time", times.values, name)


def _check_gap(table: Table, sheet: Sheet, name: str) -> None:
    feature = next(feature for feature in table.features if feature.name == name)
    if feature.kind == "category":
        raise sheet.error(name, "categories have no middle third. Set `gap` to numbers or dates.")
    problem = "is neither in the gap nor outside it. Fill it in, or set `missing` to drop."
    sheet.refuse(name, feature.missing, problem)
    middle_third(table, name, sheet.source)  # fails once here, and not in every run


def _append_test_file(table: Table, path: str, hints: Hints, spec: TableDataset) -> Table:
    """Add a test file's rows. Its columns keep the kinds that the training file gave them."""
    sheet = replace(read_sheet(Path(path), hints), date_order=spec.date_order)
    refuse_labelled_totals(sheet)
    rows = _with_target(sheet, sheet.find(table.target), table.classes)
    features = tuple(Encoding.fit(table, np.arange(len(table.y))).typed(rows.sheet))
    rows = _apply_missing_rule(replace(rows, features=features), spec.missing)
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
    rows: _Rows, roles: _Roles, choice: Choice, tie: Dependence | None, spec: TableDataset
) -> list[ColumnNote]:
    notes = dict.fromkeys(rows.sheet.names, ("dropped", "not listed under `features`"))
    notes |= dict.fromkeys(roles.named["drop"], ("dropped", "listed under `drop`"))
    notes |= {name: ("dropped", left.reason) for name, left in choice.left_out.items()}
    notes |= {f.name: ("feature", _action(f, spec.one_hot_up_to)) for f in rows.features}
    if tie and tie.column:
        role, action = notes[tie.column]
        notes[tie.column] = (tie.role, _SPLITS[tie.role] + f"; {action}" * (role == "feature"))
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
    unit = f" (in {feature.style})" * bool(feature.style)
    read_as = f"{Numbers().described(present)}{unit}, standardised"
    if feature.kind == "date":
        first, last = np.floor([present.min(), present.max()]).astype("datetime64[D]")
        read_as = f"dates from {first} to {last}, as {listing(['a trend', *cycles_in(present)])}"
    return read_as + f"; {missing:,} missing, which a further input marks" * bool(missing)
