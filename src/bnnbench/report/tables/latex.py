"""Tables in LaTeX. They need the packages `booktabs` and `graphicx`, and nothing else."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from pylatexenc import latexencode  # type: ignore[import-untyped]

from bnnbench.report.tables.table import Bold, Row, TextTable, Underlined

LINES_A_PAGE = 42
# About as many as one of two columns holds, and both, with little scaling.
_COLUMN_CHARACTERS, _PAGE_CHARACTERS = 60, 135
# \smash keeps the line close under parentheses, where it would seem to be over the next row.
_EMPHASES: dict[type, str] = {Bold: r"\textbf{%s}", Underlined: r"\underline{\smash{%s}}"}
_COMPACT = (
    r"\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{5pt}"
    r"\renewcommand{\arraystretch}{1.1}"
)
# Nearly half of pylatexenc's table needs other packages, so only these characters are left to it.
_SYMBOLS = re.compile(r"[#$%&\\^_{}~Α-Ωα-ω–—‖‘’“”•…‰′⁰-₎€™←-↓∂∑−√∞≈≠≤≥]")
_RULES = {
    r"[\s\x7f]": " ",
    r"[\[\]*]": r"{\g<0>}",  # after a row's \\, these would be read as its argument
    "†": r"\\ensuremath{\\dagger}",  # the text fonts' daggers are often bitmaps
    "‡": r"\\ensuremath{\\ddagger}",
    "`": r"\\textasciigrave{}",
    # LaTeX's default font encoding lacks these.
    '["<>|«»ÐðÞþĄąĐđĘęĮįŊŋŲų„]': r"{\\fontencoding{T1}\\selectfont \g<0>}",
    "(?![ĦħĸĿŀŉŦŧſ\xad])[¡-ſ]": r"\g<0>",  # LaTeX reads these itself; pylatexenc misspells some
}
_ENCODER = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[
        latexencode.UnicodeToLatexConversionRule(
            latexencode.RULE_REGEX, [(re.compile(old), new) for old, new in _RULES.items()]
        ),
        latexencode.UnicodeToLatexConversionRule(
            latexencode.RULE_DICT,
            {
                k: v
                for k, v in latexencode.get_builtin_uni2latex_dict().items()
                if _SYMBOLS.match(chr(k))
            },
        ),
    ],
    unknown_char_policy=lambda character: f"{{[}}U+{ord(character):04X}{{]}}",
    unknown_char_warning=False,
)


def escape(text: str) -> str:
    """Return LaTeX that prints `text` as typed. A character with no glyph prints as [U+6E29]."""
    ligatures = r"(?<=([-', ]))(?=\1)"
    return re.sub(ligatures, "{}", _ENCODER.unicode_to_latex(text))


def _row(cells: Row) -> str:
    texts = (_EMPHASES.get(type(cell), "%s") % escape(cell) for cell in cells)
    return " & ".join(texts) + r" \\"


def _characters(content: TextTable) -> int:
    rows = [content.header, *(row for part in content.parts.values() for row in part)]
    return sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True))


def _with_columns(content: TextTable, chosen: range) -> TextTable:
    def cut(row: Row) -> Row:
        return [*row[: content.text_columns], *(row[index] for index in chosen)]

    parts = {heading: list(map(cut, rows)) for heading, rows in content.parts.items()}
    return replace(content, header=cut(content.header), parts=parts)


def _blocks(content: TextTable) -> list[TextTable]:
    """Too wide a table would be scaled past reading, so it is stacked as far as a page allows."""
    lines = 2 + sum(len(rows) + bool(heading) for heading, rows in content.parts.items())
    blocks, columns = [content], range(content.text_columns, len(content.header))
    for count in range(2, min(LINES_A_PAGE // lines, len(columns)) + 1):
        if not content.may_span or max(map(_characters, blocks)) <= _PAGE_CHARACTERS:
            break
        size = math.ceil(len(columns) / count)
        blocks = [
            _with_columns(content, columns[i : i + size]) for i in range(0, len(columns), size)
        ]
    return blocks


def _pages(content: TextTable) -> Iterator[list[str]]:
    """Yield the lines of each page. A part that fits on one page is never broken."""
    lines: list[str] = []
    for heading, rows in content.parts.items():
        for start in range(0, len(rows), LINES_A_PAGE):
            span = rf"\multicolumn{{{len(content.header)}}}{{l}}"
            title = [rf"{span}{{\emph{{{escape(heading)}}}}} \\"] if heading else []
            block = [r"\midrule", *title, *map(_row, rows[start : start + LINES_A_PAGE])]
            if lines and len(lines) + len(block) > LINES_A_PAGE + 8:
                yield lines
                lines = []
            lines += block
    yield lines


def _tabular(content: TextTable, lines: list[str]) -> str:
    columns = ("l" * content.text_columns).ljust(len(content.header), "r")
    return "\n".join(
        [
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            _row(content.header),
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
        ]
    )


def table(content: TextTable, study: str) -> str:
    """Return one float, or several for a long table. One that is too wide is scaled to fit."""
    spans = content.may_span and _characters(content) > _COLUMN_CHARACTERS
    lines, kind, blocks = [], "table*" if spans else "table", _blocks(content)
    for number, pages in enumerate(zip(*map(_pages, blocks), strict=True)):
        caption = rf"\caption{{{escape(content.caption)}}}\label{{tab:{study}:{content.name}}}"
        continued = r"\addtocounter{table}{-1}\caption[]{Continued.}"
        lines += [
            rf"\begin{{{kind}}}",
            r"\centering\small" + _COMPACT * content.may_span,
            continued if number else caption,
            "\\par\\medskip\n".join(map(_tabular, blocks, pages)),
            rf"\end{{{kind}}}",
        ]
    return "\n".join(lines) + "\n"
