"""Our test NLLs beside the lowest published one of each UCI set."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from bnnbench.core.wording import count, listing
from bnnbench.papers.pearce2020.comparison import published, standard_set
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.across import by_dataset_table
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import score_of
from bnnbench.report.table import MISSING, Row, Table, number

METRIC = "mixture_log_likelihood"


@cache
def records() -> pd.DataFrame:
    """By set: the lowest `nll`, with its `method` and `source`."""
    own = pd.read_csv(Path(__file__).with_name("published.csv"))
    pearce = published("uci").assign(source="Pearce 2020, as quoted in Agarwal 2022")
    return (
        pd.concat([own, pearce]).sort_values("nll").drop_duplicates("dataset").set_index("dataset")
    )


def _record(model: StudyModel) -> Any:
    name = standard_set(model)
    return records().loc[name] if name in records().index else None


def record_tables(results: StudyResults) -> Iterator[Table]:
    """Methods by datasets with the record under them, and where each record comes from."""
    study = results.study
    found = {results.label(name): _record(study.models_on(name)[0]) for name in study.datasets}
    if not (found := {label: record for label, record in found.items() if record is not None}):
        return
    table = by_dataset_table(results, score_of(results, METRIC))
    if found.keys() <= set(table.header):  # else the datasets are its rows
        cells = (number(found[c].nll, 2) if c in found else MISSING for c in table.header[1:])
        row: Row = ["record", *cells]
        parts = table.parts | {"Published": [row]}
        note = " The record is the lowest published NLL that was found, under 90/10 splits."
        yield replace(table, name="leaderboard", caption=table.caption + note, parts=parts)
    rows: list[Row] = [
        [
            label,
            record.method,
            record.source.split(" Table")[0].split(" Appendix")[0],
            number(record.nll, 2),
        ]
        for label, record in found.items()
    ]
    yield Table(
        "record",
        "The lowest published test NLL of each set. The sources differ a little in their number of "
        "splits and in their protocols. Wine has six distinct targets and many repeated rows, so a "
        "density can be made as high as one likes there; compare by CRPS.",
        ["Dataset", "Method", "Source", "NLL"],
        {"": rows},
        text_columns=3,
        may_span=True,
    )


def sentences(results: StudyResults) -> Iterator[str]:
    """Where the method that is most often under the record is so. Published means allow no test."""
    tried, under = defaultdict(list), defaultdict(list)
    for model in results.study.models:
        if (record := _record(model)) is not None:
            tried[model.label].append(model)
            if -results.mean(model, METRIC, "in_domain") < record.nll:
                under[model.label].append(results.label(model.dataset))
    if under:
        best = max(under, key=lambda label: len(under[label]))
        yield (
            f"“{best}” has a lower mean NLL than the published record on {len(under[best])} of "
            f"{count(len(tried[best]), 'set')}: {listing(under[best])}. "
            + captions.budget(results, tried[best])
        )
