"""What a study's report holds: its tables and figures in order, its findings, and its notices."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from bnnbench.core.specs import GeneratedDataset, TableDataset
from bnnbench.core.splits import ReadySplits
from bnnbench.core.wording import listing
from bnnbench.datasets.tables.table import Table
from bnnbench.report.figures import classes, numbers
from bnnbench.report.figures.curves import curve_plots
from bnnbench.report.figures.fits import fit_plots
from bnnbench.report.figures.importance import column_plots
from bnnbench.report.figures.plot import Plot, paged
from bnnbench.report.figures.probes import confidence_plot, samples_plot
from bnnbench.report.figures.ranking import critical_difference_plot, ranking_plot
from bnnbench.report.figures.sweeps import sweep_plots
from bnnbench.report.figures.unsure import unsure_plot
from bnnbench.report.results.model import Models
from bnnbench.report.results.scores import headline, headlines, ranked, scores_across
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables import across, design, metrics
from bnnbench.report.tables.custom import custom_tables
from bnnbench.report.tables.probes import probe_tables
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text import notices as table_notices
from bnnbench.report.text.openings import Opening, opening_on_classes, opening_on_numbers
from bnnbench.report.text.verdicts import verdict_across, verdict_on

Item = TextTable | Plot

_MOST_OPEN = 3  # of more datasets than this, each starts folded, with its verdict inside


class Part(NamedTuple):
    """A stretch of the page. Its items are made as they are asked for, since figures are large."""

    heading: str
    lead: Iterable[Item]
    details: Iterable[Item] = ()  # folded under the lead
    is_open: bool = True
    verdict: str = ""
    dataset: str = ""  # whose opening, if it has one, comes before that verdict


# What a published source may add to a report: a table or figure, a whole part, a finding, or files
# by name. A table that has the name of one of a dataset's usual tables takes its place.
Addition = Item | Part | str | dict[str, str]


def _lead(models: Models) -> Iterator[Item]:
    yield from ranking_plot(models)
    if trained := [model for model in models if model.has_predictions]:
        yield from _of_predictions(trained)
    yield metrics.ranking_table(models)


def _of_predictions(models: Models) -> Iterator[Item]:
    best = ranked(models)[0]
    yield from fit_plots(models)
    if best.target.classes:
        yield from paged(classes.reliability_plot, models)
        yield classes.confusion_plot(best)
        if best.has_opening:
            yield from classes.precision_recall_plot(best)
            yield metrics.class_table(best)
    else:
        yield from paged(numbers.calibration_plot, models)
        yield numbers.predictions_plot([best], "best" if models[1:] else "predictions")
        yield from numbers.decile_plots(models)
        yield from [numbers.rows_plot(best)] if best.has_opening else []
    if best.has_opening:
        yield from column_plots(best, (classes if best.target.classes else numbers).draw_effect)
        yield from unsure_plot(best)
    if best.probing:
        yield from paged(confidence_plot, models)
        yield from probe_tables(models)


def _details(models: Models) -> Iterator[Item]:
    yield metrics.differences_table(models)
    yield design.choices_table(models)
    if isinstance(models[0].spec.dataset, TableDataset):
        yield design.columns_table(models[0])
    yield from metrics.metric_tables(models)
    if not (models := [model for model in models if model.has_predictions]):
        return
    if models[0].probing:
        yield samples_plot(models[0])
    if models[1:] and not models[0].target.classes:
        yield from paged(numbers.predictions_plot, models)
    yield from curve_plots(models)


def parts(results: StudyResults, added: Sequence[Addition]) -> Iterator[Part]:
    """Yield the answer first, and then what it rests on. Use up each part before the next."""
    theirs = {item.name: item for item in added if isinstance(item, TextTable)}

    def replaced(items: Iterable[Item]) -> Iterator[Item]:
        return (theirs.pop(i.name, i) if isinstance(i, TextTable) else i for i in items)

    if scores := scores_across(results.models):
        first, *others = (across.by_dataset_table(results, score) for score in scores)
        diagrams = (critical_difference_plot(results, score) for score in headlines(results.models))
        lead: list[Item] = [*(plot for own in diagrams for plot in own), first]
        yield Part("Across the datasets", lead, [across.mean_rank_table(results), *others])
    yield Part("Your tables", custom_tables(results))
    yield Part("The study's figures", [item for item in added if isinstance(item, Plot)])
    yield Part("Sweeps", sweep_plots(results.models))
    is_open = len(results.by_dataset) <= _MOST_OPEN
    for models in results.by_dataset.values():
        heading, verdict = models[0].dataset_label, "" if is_open else verdict_on(models)
        items = replaced(_lead(models)), replaced(_details(models))
        yield Part(heading, *items, is_open, verdict, models[0].dataset)
    yield Part("The study's tables", theirs.values())
    yield from (part for part in added if isinstance(part, Part))
    settings = [design.datasets_table(results), design.models_table(results)]
    yield Part("Datasets and models", settings, is_open=False)


def openings(results: StudyResults) -> dict[str, Opening]:
    """Return the plain words on each of the user's tables, by dataset."""
    return {
        name: (opening_on_classes if models[0].target.classes else opening_on_numbers)(models)
        for name, models in results.by_dataset.items()
        if all(model.has_opening for model in models)
    }


def leading(results: StudyResults) -> dict[str, Models]:
    """Return the datasets whose own verdicts are at the top of a study's section."""
    # With no ranking to sum them up, even many datasets' verdicts are the answer.
    ranks = (results.ranks(score.metric) for score in headlines(results.models))
    is_summed_up = len(results.by_dataset) > _MOST_OPEN and not all(r.empty for r in ranks)
    return {} if is_summed_up else dict(results.by_dataset)


def findings(results: StudyResults) -> list[str]:
    """Return a study's statistical verdicts."""
    return [*verdict_across(results), *map(verdict_on, leading(results).values())]


def summary(results: StudyResults, opened: dict[str, Opening]) -> list[str]:
    """Return what the terminal says of a study: its `opened` tables, and each kind of target."""
    others: dict[str, Models] = {}  # the first dataset of each kind that no ranking covers
    for name, models in results.by_dataset.items():
        own = [model for model in results.models if model.target.task == models[0].target.task]
        if name not in opened and results.ranks(headline(own).metric).empty:
            others.setdefault(models[0].target.task, models)
    plain = (paragraph for opening in opened.values() for paragraph in opening)
    return [*plain, *verdict_across(results), *map(verdict_on, others.values())]


def notices(results: StudyResults) -> Iterator[str]:
    """Yield what could make these results mislead."""
    for model, *_ in results.by_dataset.values():
        if isinstance(spec := model.spec.dataset, TableDataset):
            yield from table_notices.notices(cast(Table, model.content()), spec)
        elif isinstance(spec, GeneratedDataset):
            splits = cast(ReadySplits, model.content()).splits
            yield from table_notices.generated_notices(splits, spec.use.reference)
    if versions := {model.shipped for model in results.models} - {None}:
        taken = listing(dict.fromkeys(model.label for model in results.models if model.shipped))
        yield f"The scores of {taken} are those that ship with bnnbench {listing(versions)}."
    if bounded := [model for model in results.models if model.has("sigma_at_bound")]:
        names = listing(f"“{model.label}” on {model.dataset_label}" for model in bounded)
        yield (
            f"The fitted σ of {names} is at an end of the range that is searched, for some seed. "
            "Unless the data has no noise, the prior does not suit it: fix σ, or give a network's "
            "prior variances `per_input`."
        )
    for model in (model for model in results.models if model.candidates):
        if len(diverged := np.compress(np.isnan(model.choices[0]).any(axis=1), model.candidates)):
            left_out = f"left out what diverged for some seed: {listing(diverged)}"
            yield f"On {model.dataset}, {model.approach} {left_out}."
