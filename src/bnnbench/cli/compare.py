"""`bnnbench compare`: several methods on one table, with no config to write."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bnnbench.core.errors import UserError
from bnnbench.launch.standby import Standby
from bnnbench.store.folder import COMPARISON

if TYPE_CHECKING:
    from bnnbench.launch.comparison import Outcome


def _show(outcome: "Outcome") -> None:
    from bnnbench.cli.project import print_columns
    from bnnbench.launch.messages import paragraph
    from bnnbench.report.tables.metrics import ranking_table
    from bnnbench.report.text.verdicts import verdict_on

    results = outcome.results
    opening = [text for target in outcome.targets for text in outcome.openings[target.dataset]]
    print("\n".join([*map(paragraph, opening), *(f"\n{line}" for line in outcome.notices)]))
    for target in outcome.targets:
        table = ranking_table(models := results.by_dataset[target.dataset])
        print(f"{paragraph(table.caption)}\n")
        print_columns([table.header, *table.parts[""]], table.text_columns)
        print(paragraph(verdict_on(models)))
    print(f"\nThe report is {outcome.page}.")
    if outcome.models:
        is_usual = results.study.name == COMPARISON
        home = results.folder.root if is_usual else outcome.page.parent
        uses = [word for reference in outcome.code for word in ("--use", reference)]
        print("To predict with the best model, as trained on all rows:")
        print(f"  bnnbench predict {shlex.join([str(home), 'new.csv', *uses])} -o predictions.csv")


def main(
    path: Path | None,
    target: list[str],
    methods: list[str],
    effort: str,
    name: str,
    splits: int | None,
    results_dir: Path,
    cores: str,
    device: str,
    **keys: Any,
) -> None:
    """Run a comparison and print its ranking. `keys` are those of a table dataset."""
    if path is None:  # as in `compare --target y data.csv`
        if len(target) < 2:
            raise UserError("Name the table first, as in `bnnbench compare data.csv --target y`.")
        path = Path(target.pop())
    with Standby() as snakemake:  # it loads while the rest is imported
        from bnnbench.launch.comparison import carry_out
        from bnnbench.launch.field import Field, read_targets

        field = Field(methods, effort)
        targets = read_targets(path, target, {k: v for k, v in keys.items() if v is not None})
        settings = {"results_dir": str(results_dir), "device": device}
        _show(carry_out(snakemake, targets, field, name, splits, cores, **settings))
