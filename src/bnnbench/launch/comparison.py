"""A comparison from start to end: rank a field of models, and refit each winner on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bnnbench.config.load import load_settings
from bnnbench.config.yaml_files import save_config
from bnnbench.core.digests import digest
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.core.files import locked
from bnnbench.core.specs import Size
from bnnbench.core.wording import count, duration
from bnnbench.datasets.kinds import build
from bnnbench.datasets.tables.notes import Notes, describe
from bnnbench.fitting.conformal import with_scores_of
from bnnbench.launch import messages
from bnnbench.launch.field import Field, TargetColumn
from bnnbench.launch.pace import Pace, measure_pace
from bnnbench.launch.snakemake import count_cores, run_watched
from bnnbench.launch.standby import Standby
from bnnbench.methods.registry import runner_for
from bnnbench.planning.plan import Plan, PlannedRun
from bnnbench.planning.planner import make_plan
from bnnbench.report.results.model import ModelResults
from bnnbench.report.results.scores import ranked
from bnnbench.report.results.study import StudyResults
from bnnbench.store.comparisons import replacing
from bnnbench.store.datasets import write_dataset
from bnnbench.store.outputs import claim, publish
from bnnbench.store.runs import read_run, run_file

# What a job, a declared operation and a predicted row take on a reference core, and all the rest.
_JOB_SECONDS, _FLOPS, _ROW_SECONDS, _OTHER_SECONDS = 1.5, 6e10, 5e-5, 12
_MOST_FEATURES = 20


@dataclass(frozen=True)
class Outcome:
    results: StudyResults
    targets: Sequence[TargetColumn]
    models: dict[str, Path]  # by target column, unless a winner cannot be stored
    code: list[str]  # the user's, that loading them needs
    openings: dict[str, list[str]]  # by dataset: the paragraphs of its plain verdict
    notices: list[str]
    page: Path


def _seconds(run: PlannedRun, size: Size, pace: Pace) -> float:
    if run.trials or run.spec.use:
        return _JOB_SECONDS * pace.python
    flops = runner_for(run.spec).cost(run.spec, size).flops
    return _JOB_SECONDS * pace.python + (flops / _FLOPS + _ROW_SECONDS * size.rows) * pace.numbers


def expected_time(plan: Plan, targets: Sequence[TargetColumn], cores: int) -> str:
    """Scale the declared costs to this processor. Timing each method would take too long."""
    (study,), sizes = plan.studies.values(), {target.dataset: target.size for target in targets}
    work, refits, pace = 0.0, dict.fromkeys(sizes, 0.0), measure_pace()
    for model in study.models:
        runs = (plan.runs[stem] for stem in model.runs.values())
        jobs = (plan.runs[s] for run in runs for s in (run.stem, *run.trials, *run.refits))
        own = [(job, _seconds(job, sizes[model.dataset], pace)) for job in jobs if not job.finished]
        work += sum(seconds for _, seconds in own)
        again = sum(seconds for job, seconds in own if not job.spec.held_out) / len(model.runs)
        refits[model.dataset] = max(refits[model.dataset], again)
    seconds = _OTHER_SECONDS * pace.python + (work + sum(refits.values())) / min(cores, pace.cores)
    more = ", and what your own methods take" * any(run.spec.use for run in plan.pending)
    return f"roughly {duration(seconds)} on {count(cores, 'core')}{more}"


def _reading(notes: Notes) -> list[str]:
    """Describe how a table was read. Of very many features, only the first are listed."""
    features = [column for column in notes["columns"] if column["role"] == "feature"]
    if len(features) <= _MOST_FEATURES:
        return describe(notes)
    hidden = features[_MOST_FEATURES // 2 :]
    shown = notes.copy()
    shown["columns"] = [column for column in notes["columns"] if column not in hidden]
    return [*describe(shown), f"The report lists {len(hidden):,} more features."]


def _model_file(winner: ModelResults, final: str) -> bytes:
    """Return the file of a winner on all rows, with conformal scores from its test rows."""
    run = read_run(winner.plan.folder.run(final), ["posterior", "train"])
    return bytes(run_file(with_scores_of(run, list(winner.predictions()))))


def _planned(config: dict[str, Any]) -> Plan:
    plan = make_plan(load_settings(config))
    if failures := plan.failures():
        raise UserError("\n".join(failures))
    return plan


def carry_out(
    snakemake: Standby,
    targets: Sequence[TargetColumn],
    field: Field,
    name: str,
    splits: int | None,
    cores: int | str,
    **settings: Any,
) -> Outcome:
    """Run a comparison, and print what it does. `settings` are further keys of the config."""
    if name in load_settings({}).studies:
        raise ConfigError(f"name = {name!r}: That is a built-in study. Choose another.")
    available, config = count_cores(cores), settings | field.config(name, targets, splits)
    folder, grids = _planned(config).folder, config["studies"][name]
    print("\n".join(_reading(targets[0].notes)), flush=True)
    saved, page = folder.study(name) / "config.yaml", folder.study(name) / folder.page.name
    # A file for each table and target, so that `clean` keeps the runs of every comparison.
    own = folder.state / "compare" / f"{digest(name, repr(config['datasets']))}.yaml"

    def run(plan: Plan, *options: str) -> None:
        for file in (saved, own):
            save_config(file, config)
        run_watched(snakemake, plan, own, cores, "The comparison", *options)

    # Comparisons in one folder share outputs, so each reads its own before the next starts.
    with (
        locked(folder.state / "compare.lock", messages.WAITING),
        replacing(folder, name, targets[0].spec, targets[0].column) as earlier,
    ):
        plan, stage = _planned(config), f"{name}/winners"
        claim(folder, "compare", [saved])
        claim(folder, stage, [page, *(folder.model(name, n + 1) for n in range(len(targets)))])
        print(f"Training {len(plan.pending)} of {len(plan.wanted)} runs, as set out in {saved}.")
        print(f"Expect {expected_time(plan, targets, available)}.")
        for stem, planned in plan.datasets.items():  # its job would take longer to start
            if not (file := folder.dataset(stem)).exists():
                write_dataset(file, planned.spec, build(planned.spec, plan.data_dir))
        run(plan, f"--until=aggregate_{name}")  # the report is made beside the refits
        results = StudyResults.read(plan, name)
        winners, notices = (
            {},
            [f"The comparison that was here is now in {earlier}."] * bool(earlier),
        )
        for target in targets:
            best = ranked(results.by_dataset[target.dataset])[0]
            if all(state for _, _, state in best.first_run("posterior").parts):
                winners[target.column] = best
                grids.append(grids[results.models.index(best)] | {"final": True})
                print(f"Refitting “{best.label}” on all rows of {target.column}.")
            else:
                notices.append(
                    f"Notice: “{best.label}” is the best on {target.column}, but cannot be stored "
                    "for `predict`. Give it state() and restore(state)."
                )
        run(plan := _planned(config))
        files: dict[Path, bytes | str] = {page: folder.page.read_bytes()}
        models = {column: folder.model(name, n) for n, column in enumerate(winners, 1)}
        for column, final in zip(winners, plan.studies[name].finals, strict=True):
            files[models[column]] = _model_file(winners[column], final)
        publish(folder, folder.stamp(stage, "0"), files)
        openings, notices = messages.openings(plan, name), messages.notices(plan) + notices
    methods = {best.coordinates["method"] for best in winners.values()}
    code = [reference for method, reference in field.own.items() if method in methods]
    return Outcome(results, targets, models, code, openings, notices, page)
