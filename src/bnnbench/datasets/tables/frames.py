"""Frames of pandas, Polars or Arrow, with each column as the kind that its type declares."""

from collections.abc import Collection
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa

from bnnbench.core.errors import TableError
from bnnbench.datasets.inputs.dependence import names_an_identifier
from bnnbench.datasets.tables.sheet import matches, text_of


def as_pandas(given: Any, needed: Collection[str] = ()) -> pd.DataFrame | None:
    """Return any library's frame as one of pandas with plain types, or None if it is no frame.

    A level of its index is copied to a column, if that is `needed`.
    """
    if not isinstance(given, pd.DataFrame):
        frame = nw.from_native(given, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TableError("The table is a lazy query. Call .collect() on it first.")
        if not isinstance(frame, nw.DataFrame):
            return None
        given = frame.to_pandas()
    levels = [name for name in given.index.names if name in needed and name not in given.columns]
    for name in levels:
        given = given.assign(**{name: given.index.get_level_values(name)})
    plain = given.set_axis([str(name) for name in given.columns], axis="columns")
    for position, dtype in enumerate(given.dtypes):
        if dtype not in (float, int):
            plain.isetitem(position, _plain(given.iloc[:, position]))
    return plain


def _plain(cells: pd.Series) -> pd.Series:
    """Convert durations to seconds, periods to their first moment, and categories to text."""
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    if isinstance(cells.dtype, pd.ArrowDtype) and pa.types.is_dictionary(cells.dtype.pyarrow_dtype):
        cells = cells.astype(object).astype("category")
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return text_of(cells.astype(object)).mask(cells.isna()).astype("category")
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if cells.dtype == object:
        cells = cells.infer_objects()
    return cells.dt.total_seconds() if cells.dtype.kind == "m" else cells


def declared_labels(frame: pd.DataFrame, has_typed_text: bool = True) -> tuple[str, ...]:
    """Return the columns that are typed as categories, or as text though they are all digits."""
    return tuple(
        name
        for name, cells in frame.items()
        if cells.dtype == "category"
        or (has_typed_text and _holds_codes(cells) and not names_an_identifier(name))
    )


def _holds_codes(cells: pd.Series) -> bool:
    if pd.api.types.infer_dtype(cells) != "string":
        return False
    text = text_of(cells)
    return bool(matches(text, "[0-9]*").all() and (text != "").any())
