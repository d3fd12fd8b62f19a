"""The rules `aggregate`, `report` and `document`. Each imports what it needs, which is slow."""

from pathlib import Path

from bnnbench.planning.plan import Plan
from bnnbench.store.outputs import publish


def aggregate(plan: Plan, name: str, stamp: Path) -> None:
    """A study's scores as metrics.nc and metrics.csv, and its choices as selection.csv."""
    from bnnbench.report.results import aggregated, selections
    from bnnbench.store.metrics import metrics_files
    from bnnbench.store.runs import read_scores

    folder, study, code = plan.folder, plan.studies[name], plan.options.score_digest
    scores = {stem: read_scores(folder.scores(stem, code)) for stem in study.scored}
    files = metrics_files(aggregated(study, scores))
    if not (chosen := selections(study, folder)).empty:
        files["selection.csv"] = chosen.drop(columns="model").to_csv(index=False)
    publish(folder, stamp, {folder.study(name) / file: content for file, content in files.items()})


def report(plan: Plan, name: str, stamp: Path) -> None:
    """A study's tables and figures, and its section of each document."""
    from bnnbench.papers import PAPERS
    from bnnbench.report import html, latex
    from bnnbench.report.contents import contents, findings, notices
    from bnnbench.report.plot import render_plot
    from bnnbench.report.results import StudyResults
    from bnnbench.report.table import Table
    from bnnbench.store.metrics import read_metrics

    folder, home = plan.folder, plan.folder.study(name)
    results = StudyResults(plan.studies[name], read_metrics(home), plan, PAPERS)
    files: dict[str, bytes | str] = {}
    tables, blocks = [], []
    for item in contents(results):
        if isinstance(item, Table):
            tables.append(latex.table(item, name))
            files[f"tables/{item.name}.tex"] = tables[-1]
            blocks.append(html.table(item))
        else:
            drawn = render_plot(item)
            files |= {f"figures/{item.name}.{suffix}": data for suffix, data in drawn.items()}
            blocks.append(html.figure(item.caption, drawn["png"]))
    for paper in PAPERS:
        files |= paper.files(results)
    warnings = notices(results)
    sections = {
        "tex": latex.section(name, tables),
        "html": html.section(results, findings(results), warnings, blocks),
        "notices": "".join(f"{line}\n" for line in warnings),
    }
    shown = [file for file in files if file.endswith((".tex", ".png"))]
    outputs = {home / file: content for file, content in files.items()}
    outputs |= {folder.exhibits(name) / file: files[file] for file in shown}
    outputs |= {folder.section(name, suffix): text for suffix, text in sections.items()}
    publish(folder, stamp, outputs)


def document(plan: Plan, stamp: Path) -> None:
    """Every study's section, in one LaTeX document and one web page."""
    from bnnbench.report import html, latex

    folder, names = plan.folder, [name for name, study in plan.studies.items() if study.models]

    def sections(suffix: str) -> dict[str, str]:
        return {name: folder.section(name, suffix).read_text("utf-8") for name in names}

    files = {folder.document: latex.document(sections("tex").values())}
    publish(folder, stamp, files | {folder.page: html.page(sections("html"))})
