"""`bnnbench predict`: a stored run's predictions for the rows of a file."""

import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from bnnbench.api import TrainedModel, load
from bnnbench.core.errors import UserError
from bnnbench.core.files import write_atomically
from bnnbench.datasets.tables.rows import read_rows

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[-+][0-9.,]+([eE][-+]?[0-9]+)?")


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell)
    return f"'{cell}" if is_formula and not _SIGNED_NUMBER.fullmatch(cell) else cell


def main(
    run: Path,
    rows: Path,
    output: Path | None,
    sheet: str | None,
    decimal: str | None,
    header: bool | None,
) -> None:
    if output and output.resolve() in (run.resolve(), rows.resolve()):
        raise UserError(f"{output} is an input, and would be lost. Choose another name for -o.")
    model = load(run)
    if not isinstance(model, TrainedModel):
        raise UserError(f"{run} is a classifier. Use bnnbench.load(run).predict from Python.")
    frame = read_rows(rows, model.encoding, sheet, decimal, header)
    result = model.predict(frame)
    columns = {
        name: result[name].values for name in ("mean", "epistemic_sd", "noise_sd", "total_sd")
    }
    for level in result["level"].values:
        for edge in ("lower", "upper"):
            columns[f"{edge}_{level * 100:.0f}"] = result[edge].sel(level=level).values
    prefix = ""
    while any(
        prefix + name in frame for name in columns
    ):  # the file's own columns keep their names
        prefix += "predicted_"
    given = frame.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.map(_as_text))
    table = given.rename(columns=_as_text).assign(**{prefix + k: v for k, v in columns.items()})
    text = table.to_csv(index=False)
    if output:
        # Excel reads UTF-8 only after a byte order mark.
        write_atomically(output, text.encode("utf-8" if text.isascii() else "utf-8-sig"))
    else:
        sys.stdout.write(text)
