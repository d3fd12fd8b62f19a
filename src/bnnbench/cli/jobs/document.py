"""The `document` rule: every study's section, in one LaTeX document and one web page."""

from pathlib import Path

from bnnbench.core.files import write_atomically
from bnnbench.report import html, latex
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.stamps import stamping


def main(studies: str, results: Path, stamp: Path) -> None:
    folder, names = ResultsFolder(results), studies.split(",")

    def sections(suffix: str) -> dict[str, str]:
        return {name: folder.section(name, suffix).read_text("utf-8") for name in names}

    with stamping(stamp) as written:
        write_atomically(folder.document, latex.document(sections("tex").values()))
        write_atomically(folder.page, html.page(sections("html")))
        written += [folder.document, folder.page]
