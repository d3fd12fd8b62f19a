import subprocess

import pytest

from bnnbench.report.page.documents import latex_document
from bnnbench.report.tables import latex
from bnnbench.report.tables.table import Bold, TextTable
from tests.report.latex import compile_document, needs_latex

pytestmark = needs_latex


def compile_table(folder, table):
    return compile_document(folder, latex_document([latex.table(table, "my_study")]))


def test_a_users_text_prints_as_typed(tmp_path):
    if subprocess.run(["kpsewhich", "lmodern.sty"], capture_output=True).returncode:
        pytest.skip("without lmodern the fonts may be bitmaps, which pdftotext cannot read back")
    texts = ["yield_% & $cost <b>", r"\input{x} #1 ~a^b|c", "[kg] a--b", "*größe", '"a" ,,b <<c']
    rows = [[text] for text in (*texts, "σ ≤ λ", "温 ħ ж")]
    printed = compile_table(tmp_path, TextTable("t", texts[0], ["h"], parts={"": rows}))
    assert all(text in printed for text in texts), printed
    assert "σ≤λ[U+6E29][U+0127][U+0436]" in "".join(printed.split()), printed


def test_every_character_compiles_with_booktabs_and_graphicx_alone(tmp_path):
    characters = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2300)]))
    rows = [[characters[i : i + 16]] for i in range(0, len(characters), 16)]
    table = latex.table(TextTable("t", '<"ą|σ_^">', ["h"], parts={"": rows}), "my_study")
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    compile_document(
        tmp_path, preamble + rf"\section*{{{latex.escape('[ð]')}}}" + table + r"\end{document}"
    )
    assert "Missing character" not in (tmp_path / "t.log").read_text(errors="replace")


def test_a_letter_keeps_its_own_accent():
    assert latex.escape("Győr, fű") == "Győr, fű"


def test_columns_that_would_be_scaled_past_reading_are_stacked(tmp_path):
    header = ["Method", *(f"set{i}" for i in range(9))]
    rows = [[f"row{r}", *(f"{r}.{i}000000 (0.0000001)" for i in range(9))] for r in range(3)]
    printed = compile_table(
        tmp_path, TextTable("t", "Wide.", header, parts={"": rows}, may_span=True)
    )
    assert printed.count("Method") == printed.count("row2") == 2
    assert all(printed.count(f"2.{i}000000") == 1 for i in range(9))


def test_a_long_wide_table_fits_its_pages(tmp_path):
    rows = [[Bold(f"row{i}"), *["1234.56 ± 78.90"] * 11] for i in range(130)]
    printed = compile_table(
        tmp_path, TextTable("t", "Long.", ["h"] * 12, parts={"a": rows, "b": rows[:3]})
    )
    assert all(f"row{i} " in printed for i in range(130))
    assert printed.count("Table 1: Continued") == 3
