import shutil
import subprocess

import pytest

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex and poppler",
)


def compile_document(folder, source):
    """The text of the pages."""
    (folder / "t.tex").write_text(source)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True).stdout.decode(errors="replace")
    assert "Output written" in log and "Overfull" not in log, log
    return subprocess.check_output(["pdftotext", "-layout", folder / "t.pdf", "-"], text=True)
