"""The rules `aggregate`, `report` and `document`. Imports are slow, so each has its own."""

from pathlib import Path

from bnnbench.planning.plan import Plan
from bnnbench.store.outputs import publish


def aggregate(plan: Plan, name: str, stamp: Path) -> None:
    """Write a study's metrics and statistics, and its selection.csv if it has candidates."""
    from bnnbench.report.results.aggregation import aggregated, selections, times
    from bnnbench.report.results.statistics import statistics
    from bnnbench.report.results.study import StudyResults
    from bnnbench.store.baselines import shipped_scores
    from bnnbench.store.metrics import metrics_files, statistics_files
    from bnnbench.store.scores import read_scores

    folder, study, code = plan.folder, plan.studies[name], plan.options.score_digest
    scores = {stem: read_scores(folder.scores(stem, code)) for stem in study.scored}
    taken = (settings for m in study.models if m.shipped for settings in m.runs.values())
    scores |= {settings: shipped_scores(settings) for settings in taken}
    results = StudyResults(study, aggregated(study, scores), plan)
    tables = statistics(list(results.by_dataset.values())) | {"times": times(study, scores)}
    files = metrics_files(results.metrics) | statistics_files(tables)
    if not (chosen := selections(results.models)).empty:
        files["selection.csv"] = chosen.to_csv(index=False)
    publish(folder, stamp, {folder.study(name) / file: content for file, content in files.items()})


def report(plan: Plan, name: str, stamp: Path) -> None:
    """Write a study's tables and figures, and its section of each document."""
    from bnnbench.papers import CONVENTIONS, additions
    from bnnbench.report.page.section import section
    from bnnbench.report.results.study import StudyResults

    folder, results = plan.folder, StudyResults.read(plan, name, CONVENTIONS)
    files, texts = section(results, list(additions(results)))
    outputs = {folder.study(name) / file: content for file, content in files.items()}
    outputs |= {folder.exhibits(name) / f: files[f] for f in files if f.endswith((".tex", ".png"))}
    outputs |= {folder.section(name, suffix): text for suffix, text in texts.items()}
    publish(folder, stamp, outputs)


def document(plan: Plan, stamp: Path) -> None:
    """Join every study's section in one LaTeX document and one web page."""
    from bnnbench.report.page.documents import latex_document, web_page

    folder, names = plan.folder, [name for name, study in plan.studies.items() if study.models]

    def sections(suffix: str) -> dict[str, str]:
        return {name: folder.section(name, suffix).read_text("utf-8") for name in names}

    files = {folder.document: latex_document(sections("tex").values())}
    publish(folder, stamp, files | {folder.page: web_page(sections("html"))})
