"""The tables that the config asks for, by rows, columns and metrics."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from bnnbench.core.splits import WHOLE_RUN
from bnnbench.core.wording import listing
from bnnbench.metrics.significance import ranks_of
from bnnbench.planning.layouts import METRIC, Place, as_text, placed, setting_of
from bnnbench.planning.study import StudyModel, by_sigma
from bnnbench.report import captions
from bnnbench.report.across import MARKS, marked_cells, rank_cells
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import Score, headline, score_of
from bnnbench.report.table import MISSING, Row, Table

_ROWS = {"train": "training", "in_domain": "test", "out_of_domain": "out-of-domain"}
_HEADINGS = {"model": "Method", "sigma_spec": "σ"}
_SENTENCE_END = re.compile(r"[.!?][)\"”'’]*\s*$")


def _heading(setting: str) -> str:
    return _HEADINGS.get(setting) or setting.replace("_", " ").capitalize()


class _Layout:
    def __init__(self, results: StudyResults, settings: Mapping[str, Any]) -> None:
        self._results, self._settings = results, settings
        found = placed(settings, by_sigma(results.study.models))
        self._at = {place: models[0] for place, models in found.items()}
        self.models = list(self._at.values())
        # Each with a model that can name it.
        self._rows = {row: model for (row, _), model in self._at.items()}
        self._columns = {column: model for (_, column), model in self._at.items()}

    def _word(self, model: StudyModel, setting: str, is_alone: bool = False) -> str:
        """`is_alone` where no heading says what it is."""
        value, results = setting_of(model, setting), self._results
        named = {"model": model.label, "dataset": results.label(model.dataset)}
        if setting in (*named, "method", "architecture") or value is None:
            return named.get(setting) or model.words.get(setting) or str(value or MISSING)
        text = as_text(value)
        return f"{_HEADINGS.get(setting, setting)}={text}" if is_alone else text

    def _score(self, metric: str) -> Score:
        metrics = self._results.metrics
        has_splits = metric in metrics and "split" in metrics[metric].dims
        split = self._settings["split"] if has_splits else WHOLE_RUN
        return score_of(self._results, metric)._replace(split=split)

    def _cells(self, score: Score) -> dict[Place, dict[Place, str]]:
        """By column, and then by row."""
        texts = {}
        for dataset in dict.fromkeys(model.dataset for model in self.models):
            rivals = score.ordered(self._results, [m for m in self.models if m.dataset == dataset])
            texts[dataset] = marked_cells(self._results, score, rivals)
        cells: dict[Place, dict[Place, str]] = {column: {} for column in self._columns}
        for (row, column), model in self._at.items():
            cells[column][row] = texts[model.dataset].get(model.entrant, MISSING)
        return cells

    def _ranks(self, score: Score) -> dict[Place, str]:
        """Over the datasets, if they are the columns, among the rows that have them all."""
        if not score.better or [n for n in self._settings["columns"] if n != METRIC] != ["dataset"]:
            return {}
        rows, sign = list(self._rows), -1 if score.better == "higher" else 1
        losses = pd.Series(
            {
                (rows.index(row), model.dataset): sign * score.estimate(self._results, model).mean
                for (row, _), model in self._at.items()
            }
        )
        if min((complete := losses.unstack().dropna()).shape) < 2:
            return {}
        ranks = pd.Series(ranks_of(complete.to_numpy().T).mean(axis=0), complete.index)
        return {rows[index]: text for index, text in rank_cells(ranks).items()}

    def _block(self, score: Score) -> list[tuple[str, dict[Place, str]]]:
        """One score's columns, with their titles."""
        names = [name for name in self._settings["columns"] if name != METRIC]
        found = [
            (", ".join(self._word(self._columns[column], name, True) for name in names), cells)
            for column, cells in self._cells(score).items()
        ]
        return found + [("Mean rank", ranks) for ranks in [self._ranks(score)] if ranks]

    def _lines(self, columns: list[dict[Place, str]]) -> list[Row]:
        return [
            [self._word(model, name) for name in self._settings["rows"]]
            + [cells.get(row, MISSING) for cells in columns]
            for row, model in self._rows.items()
        ]

    def _caption(self, scores: list[Score]) -> str:
        results, models = self._results, self.models
        names = listing(s.name + f" ({s.hint})" * bool(s.better) for s in scores)
        own = self._settings["caption"] or f"On the {_ROWS[self._settings['split']]} rows: {names}."
        own = own.strip() + ("" if _SENTENCE_END.search(own) else ".")
        has_rivals = len(models) > len({model.dataset for model in models})
        marks = MARKS * (has_rivals and any(score.better for score in scores))
        return (
            f"{own} {captions.errors(results, models, scores[0].metric)}{marks} "
            f"{captions.budget(results, models)}{captions.explanations(results, models)}"
        )

    def table(self, name: str) -> Table:
        metrics = self._settings["metrics"] or [headline(self._results, self.models).metric]
        scores = [self._score(metric) for metric in metrics]
        blocks = {score.title: self._block(score) for score in scores}
        if METRIC in self._settings["columns"]:
            beside = [
                (": ".join(filter(None, [title, heading])), cells)
                for title, block in blocks.items()
                for heading, cells in block
            ]
            blocks = {"": beside}
        titles = [title for title, _ in max(blocks.values(), key=len)]
        parts = {
            heading * (len(blocks) > 1): self._lines(
                [cells for _, cells in block] + [{}] * (len(titles) - len(block))
            )
            for heading, block in blocks.items()
        }
        headings = [_heading(setting) for setting in self._settings["rows"]]
        caption = self._caption(scores)
        return Table(
            f"custom-{name}", caption, headings + titles, parts, len(headings), may_span=True
        )


def custom_tables(results: StudyResults) -> Iterator[Table]:
    """Each that has any finished model."""
    for name, settings in results.study.tables.items():
        if (layout := _Layout(results, settings)).models:
            yield layout.table(name)
