"""Tables in LaTeX. They need the packages `booktabs` and `graphicx`, and nothing else."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from bnnbench.report.table import Bold, Row, Table

LINES_A_PAGE = 42
_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a row's \\, a bracket or a star would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "−": "$-$",
    "×": r"$\times$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "‖": r"$\|$",
    "–": "--",
    "—": "---",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "€": r"\texteuro{}",
    "“": "``",
    "”": "''",
    "’": "'",
    **{chr(0x2080 + digit): f"$_{digit}$" for digit in range(10)},
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_LATIN_THAT_T1_LACKS = "ĦħĸĿŀŉŦŧſ"
_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,float,graphicx}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\floatplacement{table}{H}
\setlength{\belowcaptionskip}{6pt}
\setlength{\emergencystretch}{5em}
\raggedbottom
"""


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character in _GREEK:
        letter = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{letter.lower() if character.islower() else letter.capitalize()}$"
    if character.isspace():
        return " "
    if character.isprintable() and ord(character) < 0x180 and character not in _LATIN_THAT_T1_LACKS:
        return character
    return f"{{[}}U+{ord(character):04X}{{]}}"  # pdflatex has no glyph for it


def escape(text: str) -> str:
    """LaTeX that prints `text` as it was typed."""
    ligatures = r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)|(?<= )(?= )"
    pieces = re.split(ligatures, unicodedata.normalize("NFC", text))
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


def _row(cells: Row) -> str:
    texts = (rf"\textbf{{{escape(c)}}}" if isinstance(c, Bold) else escape(c) for c in cells)
    return " & ".join(texts) + r" \\"


def _pages(content: Table) -> Iterator[list[str]]:
    """The lines of each page. A part starts a new page rather than break, if it fits on one."""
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


def table(content: Table, study: str) -> str:
    """One float, or several if it is long. A table that is too wide is scaled to the line."""
    columns = ("l" * content.text_columns).ljust(len(content.header), "r")
    lines = []
    for number, page in enumerate(_pages(content)):
        caption = rf"\caption{{{escape(content.caption)}}}\label{{tab:{study}:{content.name}}}"
        continued = r"\addtocounter{table}{-1}\caption[]{Continued.}"
        lines += [
            r"\begin{table}",
            r"\centering\small",
            continued if number else caption,
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            _row(content.header),
            *page,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def section(title: str, tables: Iterable[str]) -> str:
    return "\n".join([rf"\section*{{{escape(title)}}}", *tables, "\\clearpage\n"])


def document(sections: Iterable[str]) -> str:
    return "\n".join([_PREAMBLE, r"\begin{document}", *sections, "\\end{document}\n"])
