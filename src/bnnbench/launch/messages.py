"""What the pipeline says before it starts, when it waits and when it ends."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from bnnbench.config.load import load_settings
from bnnbench.core.errors import StoreError
from bnnbench.core.specs import LabelledDataset
from bnnbench.core.wording import count, duration
from bnnbench.datasets.labelled.catalogue import MAKERS, how_to_supply, is_present, optional_sets
from bnnbench.planning.plan import Plan

WAITING = "Another bnnbench command is using this results folder. Waiting for it to end."
KEPT = "Finished runs are kept, and the same command continues from here."
_MOST_LISTED = 20
_MOST_READ = 100  # stored runs, for the time that they took
_ERROR = "bnnbench: error: "


def _retraining(plan: Plan) -> Iterator[str]:
    if not (outdated := [run for run in plan.pending if run.outdated and not run.trials]):
        return
    from bnnbench.store.runs import read_run  # loads NetCDF

    seconds = []
    for run in outdated[:: -(-len(outdated) // _MOST_READ)]:
        with suppress(StoreError):
            seconds.append(read_run(plan.folder.run(str(run.outdated)), ()).provenance["seconds"])
    cost = duration(sum(seconds) / len(seconds) * len(outdated)) if seconds else "an unknown time"
    yield (
        f"bnnbench's code has changed, and for that alone {count(len(outdated), 'stored run')} "
        f"will be trained again. Their training took {cost} in all. To keep them instead, set "
        "`ignore_code_changes: true`, or add --config ignore_code_changes=true."
    )


def before(plan: Plan) -> Iterator[str]:
    """Yield the warnings for which the user may want to stop before anything runs."""
    for failure in plan.failures():
        yield f"{_ERROR}{failure}\nThe jobs that need it will fail, and the others go on."
    if not plan.options.allow_missing:
        yield from _retraining(plan)


def _lines(plan: Plan, study: str, kind: str) -> list[str]:
    file = plan.folder.section(study, kind)
    return file.read_text("utf-8").splitlines() if file.exists() else []


def notices(plan: Plan) -> list[str]:
    """Return the notices of the studies' reports, each once."""
    lines = (line for name in plan.studies for line in _lines(plan, name, "notices"))
    return [f"Notice: {line}" for line in dict.fromkeys(lines)]


def openings(plan: Plan, study: str) -> dict[str, list[str]]:
    """Return the paragraphs that a study's report opens with for each of the user's tables."""
    return json.loads(plan.folder.section(study, "openings").read_text("utf-8"))


def paragraph(text: str, indent: str = "") -> str:
    """Wrap a text for the terminal, after an empty line. An option is never broken."""
    return "\n" + textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def _verdicts(plan: Plan) -> Iterator[str]:
    for name in plan.studies:
        for place, line in enumerate(_lines(plan, name, "summary")):
            yield paragraph(f"  {line}" if place else f"{name}: {line}", "  ")


def _remedy(plan: Plan, name: str, dataset: str) -> str:
    if name in MAKERS and is_present(name, plan.data_dir):  # another study has just fetched it
        return "run the same command once more"
    return how_to_supply(name, dataset)


def _unavailable(plan: Plan) -> dict[str, None]:
    """Return a line for each optional set of inputs that some classifier was not probed with."""
    return dict.fromkeys(
        f"{name} is not available for {model.dataset}. To add it, without training again, "
        f"{_remedy(plan, name, model.dataset)}."
        for study in plan.studies.values()
        for model in study.models
        if isinstance(model.spec.dataset, LabelledDataset)
        for name in optional_sets(model.spec.dataset.benchmark)
        if name not in plan.probings[str(model.probing)].supplied
    )


def success(plan: Plan) -> str:
    """Give the verdicts, where to look, and the notices."""
    lines = [*_verdicts(plan), f"\nThe results are in {plan.folder.root.resolve()}"]
    for name, study in plan.studies.items():
        if study.models:
            selection = "selection.csv, " if any(m.candidates for m in study.models) else ""
            lines.append(
                f"  {name}/: metrics.nc, metrics.csv, statistics.nc, {selection}tables/, figures/"
            )
        lines += (f"  runs/{stem}.nc: trained on all rows" for stem in study.finals)
    if any(study.models for study in plan.studies.values()):
        lines.append(f"  {plan.folder.document.name}: every table, ready for pdflatex")
        lines.append(f"  {plan.folder.page.name}: the findings, tables and figures, for a browser")
    lines += [*notices(plan), *_unavailable(plan)]
    if plan.options.allow_missing and plan.pending:
        lines.append(f"They leave out {count(len(plan.pending), 'unfinished run')}.")
    is_brief = plan.options.preset == "quick" and not any(
        model.shipped for study in plan.studies.values() for model in study.models
    )
    if is_brief and plan.studies.keys() & load_settings({}).studies.keys():
        lines += [
            "This was the quick preset. For the full protocol, put preset=thesis after --config.",
            "`bnnbench plan` takes the same settings, and says how long they would take.",
        ]
    return "\n".join(lines)


def failed_runs(plan: Plan, started: float) -> list[str]:
    """List the runs that were tried since `started` and did not finish, with each cause once."""
    by_cause = defaultdict(list)
    for run in plan.pending:
        log = plan.folder.log(run.stem)
        if (
            log.exists()
            and log.stat().st_mtime >= started
            and not plan.folder.run(run.stem).exists()
        ):
            text = log.read_text(errors="replace").strip() or "(no output)"
            by_cause[text.rpartition(_ERROR if _ERROR in text else "\n")[2]].append(run.stem)
    lines = []
    for cause, (stem, *others) in list(by_cause.items())[:_MOST_LISTED]:
        lines.append(f"  {stem}" + (f" and {len(others):,} more" if others else ""))
        lines += [f"    {line}" for line in (*cause.splitlines(), f"log: {plan.folder.log(stem)}")]
    if len(by_cause) > _MOST_LISTED:
        lines.append(f"  and others, whose logs are in {plan.folder.log('').parent}")
    total = sum(map(len, by_cause.values()))
    return [f"\n{count(total, 'run')} did not finish:", *lines] if total else []


def failure(plan: Plan, started: float, logged: str) -> str:
    """Say what went wrong, and how to go on. `logged` is what a hidden log says of it."""
    if not (lines := failed_runs(plan, started)):
        return f"{logged}\nA job failed or was stopped; its message is above. {KEPT}"
    partial = "For tables of what has finished, add --config allow_missing=true to it."
    return "\n".join([*lines, KEPT, partial])
