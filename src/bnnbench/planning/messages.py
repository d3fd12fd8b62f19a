"""What the pipeline says when it waits and when it ends."""

from bnnbench.core.specs import LabelledDataset
from bnnbench.core.wording import count
from bnnbench.datasets.labelled.exposures import how_to_supply, optional_sets
from bnnbench.datasets.labelled.makers import MAKERS, is_present
from bnnbench.planning.plan import Plan

WAITING = "Another bnnbench command is using this results folder. Waiting for it to end."
_MOST_LISTED = 20


def _remedy(plan: Plan, name: str, dataset: str) -> str:
    if name in MAKERS and is_present(name, plan.data_dir):  # another study has just fetched it
        return "run the same command once more"
    return how_to_supply(name, dataset)


def _unavailable(plan: Plan) -> dict[str, None]:
    """A line for each optional set of inputs that some classifier was not probed with."""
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
    lines = [f"\nThe results are in {plan.folder.root.resolve()}"]
    for name, study in plan.studies.items():
        if study.models:
            lines.append(f"  {name}/: metrics.nc, metrics.csv, tables/, figures/")
    lines.append(f"  {plan.folder.document.name}: every table, ready for pdflatex")
    lines.append(f"  {plan.folder.page.name}: the findings, tables and figures, for a browser")
    lines += _unavailable(plan)
    if plan.settings.allow_missing and plan.pending:
        lines.append(f"They leave out {count(len(plan.pending), 'unfinished run')}.")
    if plan.settings.preset == "quick":
        lines += [
            "This was the quick preset. For the full protocol and its cost:",
            "  snakemake --cores 8 --resources gpu=1 --config preset=thesis",
            "  bnnbench plan --config preset=thesis",
        ]
    return "\n".join(lines)


def failure(plan: Plan, started: float) -> str:
    """Names each run that was attempted since `started` and did not finish."""
    failed = []
    for run in plan.pending:
        log = plan.folder.log(run.stem)
        if (
            not plan.folder.run(run.stem).exists()
            and log.exists()
            and log.stat().st_mtime >= started
        ):
            last = log.read_text(errors="replace").strip().splitlines()[-1:] or ["(no output)"]
            failed.append(f"  {run.stem}\n    {last[0]}\n    log: {log}")
    advice = "Finished runs are kept, and the same command continues from here."
    if not failed:
        return f"\nA job failed or was stopped; its message is above. {advice}"
    more = [f"  and {len(failed) - _MOST_LISTED} more"] if len(failed) > _MOST_LISTED else []
    return "\n".join(
        [
            f"\n{count(len(failed), 'run')} did not finish:",
            *failed[:_MOST_LISTED],
            *more,
            advice,
            "For tables of what has finished, add --config allow_missing=true.",
        ]
    )
