"""The rules `aggregate`, `report` and `document`. Each imports what it needs, which is slow."""

from pathlib import Path

from bnnbench.planning.plan import Plan
from bnnbench.store.outputs import publish


def aggregate(plan: Plan, name: str, stamp: Path) -> None:
    """A study's scores as metrics.nc and metrics.csv, their statistics, and any selection.csv."""
    from bnnbench.report.results import StudyResults, aggregated, selections
    from bnnbench.report.statistics import statistics
    from bnnbench.store.metrics import metrics_files, statistics_files
    from bnnbench.store.scores import read_scores

    folder, study, code = plan.folder, plan.studies[name], plan.options.score_digest
    scores = {stem: read_scores(folder.scores(stem, code)) for stem in study.scored}
    metrics = aggregated(study, scores)
    files = metrics_files(metrics) | statistics_files(
        statistics(StudyResults(study, metrics, plan))
    )
    if not (chosen := selections(study, folder)).empty:
        files["selection.csv"] = chosen.drop(columns="model").to_csv(index=False)
    publish(folder, stamp, {folder.study(name) / file: content for file, content in files.items()})


def report(plan: Plan, name: str, stamp: Path) -> None:
    """A study's tables and figures, and its section of each document."""
    from markupsafe import Markup

    from bnnbench.papers import PAPERS
    from bnnbench.report import html, latex
    from bnnbench.report.contents import Item, findings, notices, parts
    from bnnbench.report.plot import COLUMN, render_plot
    from bnnbench.report.results import StudyResults
    from bnnbench.report.table import Table
    from bnnbench.store.metrics import read_metrics

    folder, home = plan.folder, plan.folder.study(name)
    results = StudyResults(plan.studies[name], read_metrics(home), plan, PAPERS)
    files: dict[str, bytes | str] = {}
    tables = []

    def keep(item: Item) -> Markup:
        """Enter its files, and give it for the page."""
        if isinstance(item, Table):
            tables.append(latex.table(item, name))
            files[f"tables/{item.name}.tex"] = tables[-1]
            return html.table(item)
        drawn = render_plot(item)
        files.update({f"figures/{item.name}.{suffix}": data for suffix, data in drawn.items()})
        return html.figure(item.caption, drawn["png"], item.figure.get_figwidth() <= COLUMN)

    blocks = [
        html.part(part, [*map(keep, part.lead)], [*map(keep, part.details)])
        for part in parts(results)
    ]
    for paper in PAPERS:
        files |= paper.files(results)
    verdicts, warnings = findings(results), notices(results)
    sections = {
        "tex": latex.section(name, tables),
        "html": html.section(results, verdicts, warnings, blocks),
        "findings": "".join(f"{line}\n" for line in verdicts),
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
