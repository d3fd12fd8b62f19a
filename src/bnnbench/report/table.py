"""A table as plain text in cells. `latex` and `html` each escape and set it."""

from collections.abc import Sequence
from dataclasses import dataclass

Row = Sequence[str]
MISSING = "–"


class Bold(str):
    """A cell to be set in bold."""


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    caption: str
    header: Row
    parts: dict[str, list[Row]]  # by heading, which may be empty
    text_columns: int = 1  # this many are flush left, and the rest flush right
