"""Our test NLLs beside the lowest published one of each UCI set."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from bnnbench.core.wording import count, listing
from bnnbench.papers.published import published, standard_set
from bnnbench.report.results.scores import score_of
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.across import by_dataset_table
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import MISSING, number

_METRIC = "mixture_log_likelihood"


def records() -> dict[str | None, Any]:
    """Return each set's lowest `nll`, with its `method` and `source`."""
    pearce = published("pearce2020/uci").assign(source="Pearce 2020, as quoted in Agarwal 2022")
    every = pd.concat([published("leaderboard/published"), pearce]).sort_values("nll")
    return {row.dataset: row for row in every.drop_duplicates("dataset").itertuples()}


def record_items(results: StudyResults) -> Iterator[TextTable | str]:
    """Yield methods by datasets over the record, each record's source, and who is most under it."""
    known = records()
    found = {m.dataset_label: known[s] for m in results.models if (s := standard_set(m)) in known}
    table = by_dataset_table(results, score_of(results.models, _METRIC))
    if found and found.keys() <= set(table.header):  # else the datasets are its rows
        cells = (number(found[c].nll, 2) if c in found else MISSING for c in table.header[1:])
        table.add("record", *cells, under="Published")
        table.name = "leaderboard"
        table.caption += (
            " The record is the lowest published NLL that was found, under 90/10 splits."
        )
        yield table
    sources = TextTable(
        "record",
        "The lowest published test NLL of each set. The sources differ a little in their number of "
        "splits and in their protocols. Wine has six distinct targets and many repeated rows, so a "
        "density can be made as high as one likes there; compare by CRPS.",
        ["Dataset", "Method", "Source", "NLL"],
        text_columns=3,
        may_span=True,
    )
    for label, record in found.items():
        source = record.source.split(" Table")[0].split(" Appendix")[0]
        sources.add(label, record.method, source, number(record.nll, 2))
    yield sources
    tried, under = defaultdict(list), defaultdict(list)
    for model in (model for model in results.models if standard_set(model) in known):
        tried[model.label].append(model)
        if -model.mean(_METRIC) < known[standard_set(model)].nll:  # published means allow no test
            under[model.label].append(model.dataset_label)
    if under:
        best = max(under, key=lambda label: len(under[label]))
        yield (
            f"“{best}” has a lower mean NLL than the published record on {len(under[best])} of "
            f"{count(len(tried[best]), 'set')}: {listing(under[best])}. "
            + captions.budget(tried[best])
        )
