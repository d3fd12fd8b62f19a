"""The builder of every table: plain text in cells, which LaTeX and the page each escape and set."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field

from bnnbench.report.results.model import Models
from bnnbench.report.text import captions

Row = Sequence[str]


class Bold(str):
    """A cell to be set in bold."""


class Underlined(str):
    """A cell to be underlined."""


@dataclass
class TextTable:
    """A table that gets no row is false, and a report leaves it out."""

    name: str  # of its file
    caption: str
    header: Row
    shown: InitVar[Models] = ()  # the models whose budget and marks the caption goes on to state
    parts: dict[str, list[Row]] = field(default_factory=dict)  # by heading, which may be empty
    text_columns: int = 1  # this many are flush left, and the rest flush right
    may_span: bool = False  # both columns of a two-column page, if it is too wide for one

    def __post_init__(self, shown: Models) -> None:
        self.caption = captions.caption(self.caption, shown)

    def __bool__(self) -> bool:
        return bool(self.parts)

    def add(self, *cells: str, under: str = "") -> None:
        """Add a row under a heading."""
        self.parts.setdefault(under, []).append(cells)
