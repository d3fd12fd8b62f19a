"""The pipeline's jobs, called in this process. It is ten times faster than through Snakemake."""

from bnnbench.cli.jobs import dataset, probe, score, summaries, train
from bnnbench.config.load import load_settings
from bnnbench.papers import CONVENTIONS
from bnnbench.planning import planner
from bnnbench.report.results.study import StudyResults
from tests.project import tiny


def make_plan(folder, **changes):
    return planner.make_plan(load_settings(tiny(results_dir=str(folder), **changes)))


def build_dataset(plan, run):
    if not plan.folder.dataset(run.dataset).exists():
        dataset.dataset(plan, run.dataset)


def train_run(plan, run):
    """With its candidates' trials first, if it has any."""
    build_dataset(plan, run)
    for stem in run.trials:
        train.train(plan, stem)
    train.train(plan, run.stem)
    return plan.folder.run(run.stem)


def build_study(plan, name="mine"):
    """Train, probe, score and aggregate."""
    study, folder = plan.studies[name], plan.folder
    for model in study.trained:
        for stem in model.runs.values():
            source = train_run(plan, plan.runs[stem])
            if model.probing:
                probe.probe(plan, stem, model.probing)
                source = folder.probe(model.probe(stem))
            score.score(plan, model.scored(stem), source, model.members or 0)
    summaries.aggregate(plan, name, folder.stamp(f"{name}/aggregate", "0"))
    return StudyResults.read(plan, name, CONVENTIONS)


def build_report(plan, name="mine"):
    """The same, and then the tables, figures and both documents."""
    results = build_study(plan, name)
    summaries.report(plan, name, plan.folder.stamp(f"{name}/report", "0"))
    summaries.document(plan, plan.folder.stamp(".document", "0"))
    return results
