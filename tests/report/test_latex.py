import shutil
import subprocess

import pytest

from bnnbench.report import latex
from bnnbench.report.table import Bold, Table

pytestmark = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex and poppler",
)


def compile_table(folder, table):
    """The text of the pages."""
    (folder / "t.tex").write_text(latex.document([latex.table(table, "my_study")]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True).stdout.decode(errors="replace")
    assert "Output written" in log and "Overfull" not in log, log
    return subprocess.check_output(["pdftotext", "-layout", folder / "t.pdf", "-"], text=True)


def test_a_users_text_prints_as_typed(tmp_path):
    texts = ["yield_% & $cost <b>", r"\input{x} #1 ~a^b|c", "[kg] a--b", "*größe"]
    latin = "".join(map(chr, range(0x21, 0x180)))
    rows = [[text] for text in (*texts, "温", *(latin[i : i + 40] for i in range(0, 360, 40)))]
    printed = compile_table(tmp_path, Table("t", texts[0], ["σ λ Ω"], {"": rows}))
    assert all(text in printed for text in [*texts, "[U+6E29]"]), printed


def test_a_long_wide_table_fits_its_pages(tmp_path):
    rows = [[Bold(f"row{i}"), *["1234.56 ± 78.90"] * 11] for i in range(130)]
    printed = compile_table(tmp_path, Table("t", "Long.", ["h"] * 12, {"a": rows, "b": rows[:3]}))
    assert all(f"row{i} " in printed for i in range(130))
    assert printed.count("Table 1: Continued") == 3
