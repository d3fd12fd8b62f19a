"""The tables that the config asks for, by rows, columns and metrics."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from bnnbench.core.wording import listing
from bnnbench.metrics.significance import ranks_of
from bnnbench.planning.layouts import METRIC, Place, as_text, placed, setting_of
from bnnbench.planning.study import by_sigma
from bnnbench.report.results.model import ModelResults
from bnnbench.report.results.scores import Score, headline, score_of
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.across import EMPHASES, marked_cells, rank_cells
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import MISSING

Settings = Mapping[str, Any]  # a table's entry in the config
Places = dict[tuple[Place, Place], ModelResults]  # by row and column
Columns = list[tuple[str, dict[Place, str]]]  # each one's title, and its cells by row

_ROWS = {"train": "training", "in_domain": "test", "out_of_domain": "out-of-domain"}
_HEADINGS = {"model": "Method", "sigma_spec": "σ"}
_SENTENCE_END = re.compile(r"[.!?][)\"”'’]*\s*$")


def _word(model: ModelResults, setting: str, is_alone: bool = False) -> str:
    """Word one of a model's settings. It `is_alone` where no heading says what it is."""
    value, named = (
        setting_of(model, setting),
        {"model": model.label, "dataset": model.dataset_label},
    )
    if setting in (*named, "method", "architecture") or value is None:
        return named.get(setting) or model.words.get(setting) or str(value or MISSING)
    return f"{_HEADINGS.get(setting, setting)}={as_text(value)}" if is_alone else as_text(value)


def _mean_ranks(places: Places, score: Score) -> Columns:
    """Rank the rows that have every dataset, where the datasets are the columns."""
    rows = list(dict.fromkeys(row for row, _ in places))
    losses = {
        (rows.index(row), model.dataset): score.towards_worse * score.estimate(model).mean
        for (row, _), model in places.items()
    }
    if min((complete := pd.Series(losses).unstack().dropna()).shape) < 2:
        return []
    ranks = pd.Series(ranks_of(complete.to_numpy().T).mean(axis=0), complete.index)
    return [("Mean rank", {rows[index]: text for index, text in rank_cells(ranks).items()})]


def _columns(places: Places, names: list[str], score: Score) -> Columns:
    """Return one score's columns, which differ in the settings `names`."""
    texts, columns = dict[ModelResults, str](), dict[Place, tuple[str, dict[Place, str]]]()
    for dataset in dict.fromkeys(model.dataset for model in places.values()):
        texts |= marked_cells(score, [m for m in places.values() if m.dataset == dataset])
    for (row, column), model in places.items():
        title = ", ".join(_word(model, name, is_alone=True) for name in names)
        columns.setdefault(column, (title, {}))[1][row] = texts.get(model, MISSING)
    is_ranked = score.better and names == ["dataset"]
    return [*columns.values(), *(_mean_ranks(places, score) if is_ranked else ())]


def _caption(settings: Settings, models: list[ModelResults], scores: list[Score]) -> str:
    names = listing(s.name + f" ({s.hint})" * bool(s.better) for s in scores)
    own = settings["caption"] or f"On the {_ROWS[settings['split']]} rows: {names}."
    own = own.strip() + ("" if _SENTENCE_END.search(own) else ".")
    has_rivals = len(models) > len({model.dataset for model in models})
    emphases = EMPHASES * (has_rivals and any(score.better for score in scores))
    return f"{own} {captions.errors(models, scores[0].metric)}{emphases}"


def _table(name: str, settings: Settings, places: Places) -> TextTable:
    models, names = list(places.values()), [n for n in settings["columns"] if n != METRIC]
    metrics = settings["metrics"] or [headline(models).metric]
    scores = [score_of(models, metric, settings["split"]) for metric in metrics]
    blocks = {score.title: _columns(places, names, score) for score in scores}
    if METRIC in settings["columns"]:
        beside = [
            (": ".join(filter(None, [metric, title])), cells)
            for metric, columns in blocks.items()
            for title, cells in columns
        ]
        blocks = {"": beside}
    titles = [title for title, _ in max(blocks.values(), key=len)]
    headings = [_HEADINGS.get(n) or n.replace("_", " ").capitalize() for n in settings["rows"]]
    caption = _caption(settings, models, scores)
    table = TextTable(f"custom-{name}", caption, headings + titles, models, {}, len(headings), True)
    for heading, columns in blocks.items():
        for row, model in {row: model for (row, _), model in places.items()}.items():
            words = [_word(model, setting) for setting in settings["rows"]]
            cells = [own.get(row, MISSING) for _, own in columns]
            cells += [MISSING] * (len(titles) - len(cells))  # where a score has no mean ranks
            table.add(*words, *cells, under=heading if len(blocks) > 1 else "")
    return table


def custom_tables(results: StudyResults) -> Iterator[TextTable]:
    """Yield each of the config's tables that has a finished model."""
    for name, settings in results.study.tables.items():
        if found := placed(settings, by_sigma(results.models)):
            yield _table(name, settings, {place: models[0] for place, models in found.items()})
