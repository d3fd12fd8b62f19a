"""The `report` rules: a study's metrics and runs to its tables and figures."""

from pathlib import Path

from bnnbench.config.study import Study
from bnnbench.core.files import write_atomically
from bnnbench.report import comparison, html, latex
from bnnbench.report.contents import contents
from bnnbench.report.findings import findings
from bnnbench.report.plot import render_plot
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Table
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.metrics import read_metrics
from bnnbench.store.stamps import stamping


def main(manifest: str, results: Path, stamp: Path) -> None:
    folder = ResultsFolder(results)
    study = Study.read(folder.manifest(manifest))
    home = folder.study(study.name)
    outcome = StudyResults(study, read_metrics(home), folder)
    with stamping(stamp) as written:

        def write(path: Path, content: bytes | str) -> None:
            write_atomically(path, content)
            written.append(path)

        tables, blocks = [], []
        for item in contents(outcome):
            if isinstance(item, Table):
                tables.append(latex.table(item, study.name))
                write(home / "tables" / f"{item.name}.tex", tables[-1])
                blocks.append(html.table(item))
            else:
                files = render_plot(item)
                for suffix, content in files.items():
                    write(home / "figures" / f"{item.name}.{suffix}", content)
                blocks.append(html.figure(item.caption, files["png"]))
        cells = comparison.compare(outcome)
        (home / "comparison.csv").unlink(missing_ok=True)
        if not cells.empty:
            write(home / "comparison.csv", cells.to_csv(index=False))
        write(folder.section(study.name, "tex"), latex.section(study.name, tables))
        write(folder.section(study.name, "html"), html.section(outcome, findings(outcome), blocks))
