"""What was done to each column of a user's table."""

from collections.abc import Iterator
from typing import cast

from bnnbench.core.specs import TableDataset
from bnnbench.datasets.tables.notes import Notes, describe
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Table


def columns_table(results: StudyResults, dataset: str) -> Iterator[Table]:
    model = results.study.models_on(dataset)[0]
    if isinstance(model.spec.dataset, TableDataset):
        notes = cast(Notes, results.first_run(model).notes)
        yield Table(
            f"columns-{dataset}",
            f"The columns of {dataset}. {'. '.join(describe(notes | {'columns': []}))}.",
            ["Column", "Role", "What was done"],
            {"": [[note["name"], note["role"], note["action"]] for note in notes["columns"]]},
            text_columns=3,
        )
