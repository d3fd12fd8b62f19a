"""`bnnbench predict`: a stored run's predictions for the rows of a file."""

import re
import stat
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnnbench.api.loading import load, model_files
from bnnbench.api.served import ServedModel, UnusualRowsWarning, named_rows
from bnnbench.api.suggestions import apart_from
from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import UserError
from bnnbench.core.files import write_atomically
from bnnbench.core.wording import listing
from bnnbench.datasets.inputs.encoding import Encoding
from bnnbench.datasets.tables.files import read_sheet
from bnnbench.datasets.tables.layout import Hints
from bnnbench.datasets.tables.rows import read_features
from bnnbench.datasets.tables.sheet import Sheet
from bnnbench.datasets.tables.table import Feature

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"\s*[-+]-?[0-9.,'’\s]*([eE][-+]?[0-9]+)?\s*")  # or a dash for none
_NOT_CSV = re.compile(
    r"(?i)\.(xls.?|f?ods|parquet|feather|arff|jsonl?|dta|sav|np[yz]|nc|zip|gz|bz2|xz|zst|tar)"
)


def main(
    run: Path,
    rows: Path,
    output: Path | None,
    sheet: str | None,
    decimal: str | None,
    header: bool | None,
    use: list[str] | None = None,
    target: str | None = None,
    date_order: str | None = None,
    choose: Callable[[list[ServedModel], pd.DataFrame], tuple[np.ndarray, Arrays]] | None = None,
    **asked: Any,
) -> None:
    """Write the file's own cells, the predictions and each row's notice as CSV.

    `asked` are arguments of the models' `predict`. `choose` gives the only rows to write, and
    further columns for them.
    """
    files, asked = model_files(run), {name: value for name, value in asked.items() if value}
    is_stream = output is not None and _check_output(output, (*files, rows))
    models = [load(run, use, target)] if target else [load(file, use) for file in files]
    model = models[0]  # a comparison's models all have the same features
    if model.settings.is_probed:
        raise UserError(
            f"{run} classifies images or text. Use bnnbench.load(run).predict from Python."
        )
    if unfit := sorted(asked.keys() - {name for each in models for name in each.options}):
        options = listing(f"--{name}" for name in unfit)
        raise UserError(f"{model.target!r} has {model.run.target.noun}. Leave out {options}.")
    asked |= {name: _by_class(asked[name]) for name in ("threshold", "costs") if name in asked}
    encoding = model.encoding if isinstance(model.encoding, Encoding) else None
    hints = Hints((), sheet, decimal, header, keeps_empty_rows=True)
    given, features = read_rows(rows, encoding, hints, date_order)
    with warnings.catch_warnings(record=True, action="always", category=UnusualRowsWarning) as said:
        chosen, columns = choose(models, features) if choose else (np.arange(len(features)), {})
        features = features.iloc[chosen]
        columns |= {
            f"{each.target}_" * (len(models) > 1) + name: values
            for each in models
            for name, values in _predictions(each, features, given.source, asked).items()
        }
    columns["notice"] = encoding.flags(features) if encoding else np.array("")
    columns = apart_from(given.names, columns)
    table = given.cells.iloc[chosen].astype(object).apply(_as_written).rename(columns=_as_text)
    table = table.assign(**{_as_text(name): values for name, values in columns.items()})
    if output:
        _write(output, table, is_stream)
    else:
        sys.stdout.write(table.to_csv(index=False))
    for warning in [each for each in said if each.category is UnusualRowsWarning][:1]:
        marked = f"The column {[*columns][-1]} marks them."
        print(f"{given.source}: {warning.message}\n{marked}", file=sys.stderr)


def _by_class(words: list[str]) -> dict[str, str] | str:
    """Read words such as sick=0.2. Any others stay text, for the model to take or refuse."""
    if all("=" in word for word in words):
        return dict(word.rpartition("=")[::2] for word in words)
    return " ".join(words)


def read_rows(
    path: Path, encoding: Encoding | None, hints: Hints, date_order: str | None = None
) -> tuple[Sheet, pd.DataFrame]:
    """Return a file's cells as they were written, and its features as they were typed in training.

    Without an encoding, every cell must be a number.
    """
    if encoding is None:
        sheet = read_sheet(path, hints)
        features = read_features(sheet, dict.fromkeys(sheet.names, "number"), allow_missing=False)
    else:
        kinds, codes = encoding.kinds, encoding.missing_codes
        sheet = read_sheet(path, replace(hints, expected=kinds, missing_codes=codes))
        if not sheet.has_header and len(sheet.names) == len(kinds):
            sheet = replace(sheet, cells=sheet.cells.set_axis(list(kinds), axis="columns"))
        features = encoding.read(replace(sheet, date_order=date_order))
    return sheet, pd.DataFrame({f.name: _as_column(f) for f in features}, sheet.cells.index)


def _as_column(feature: Feature) -> np.ndarray:
    if feature.kind == "category":
        return np.array([*feature.levels, None], object)[feature.values]
    if feature.kind == "date":
        return np.round(feature.values * 86_400_000).astype("datetime64[ms]")
    return feature.values


def _check_output(output: Path, inputs: tuple[Path, ...]) -> bool:
    """Refuse a name that cannot take the CSV, and tell whether it is a pipe or a device."""
    try:
        mode = output.stat().st_mode
    except FileNotFoundError:
        mode = stat.S_IFREG
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}. Check -o.") from None
    if stat.S_ISDIR(mode):
        raise UserError(f"{output} is a folder. Give -o a file, such as {output / 'out.csv'}.")
    if stat.S_ISREG(mode) and any(p.exists() and p.resolve() == output.resolve() for p in inputs):
        raise UserError(f"{output} is an input, and would be lost. Choose another name for -o.")
    for name in (output, output.resolve()):
        if _NOT_CSV.fullmatch(name.suffix):
            raise UserError(f"{name}: predict writes CSV, not {name.suffix}. End -o in .csv.")
    return not stat.S_ISREG(mode)


def _predictions(
    model: ServedModel, features: pd.DataFrame, source: str, asked: dict[str, Any]
) -> Arrays:
    with np.errstate(all="ignore"):  # overflow is reported below
        result = model.predict(features, **{n: v for n, v in asked.items() if n in model.options})
    if (overflow := model.overflowed(result)).any():
        raise UserError(
            f"{source}, {named_rows(features.index, overflow)}: the prediction is not finite. "
            "Correct the inputs that are far larger than in training, or delete the row."
        )
    return {
        name: values if values.dtype.kind == "f" else np.array([*map(_as_text, values)], object)
        for name, values in model.as_columns(result).items()
    }


def _as_written(cells: pd.Series) -> pd.Series:
    # Not `map`, which would make a column of 0 and 1.5 floats.
    return pd.Series([_as_text(cell) for cell in cells], cells.index, object)


def _as_text(cell: Any) -> Any:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell)
    return f"'{cell}" if is_formula and not _SIGNED_NUMBER.fullmatch(cell) else cell


def _write(output: Path, table: pd.DataFrame, is_stream: bool) -> None:
    text = table.to_csv(index=False, sep="\t" if output.suffix.lower() == ".tsv" else ",")
    if not is_stream:
        # Excel reads UTF-8 only after a byte order mark.
        write_atomically(output.resolve(), text.encode("utf-8" if text.isascii() else "utf-8-sig"))
        return
    try:
        output.write_bytes(text.encode())
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}. Check -o.") from None
