"""What a study's report holds: its tables and figures in order, its findings, and its notices."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bnnbench.core.specs import GeneratedDataset, SyntheticDataset, TableDataset
from bnnbench.core.splits import ReadySplits
from bnnbench.core.wording import listing
from bnnbench.datasets.tables import notices as table_notices
from bnnbench.datasets.tables.table import Table as DataTable
from bnnbench.planning.study import StudyModel
from bnnbench.report import across, figures
from bnnbench.report.classification_plots import confidence_plots, sample_plots
from bnnbench.report.classification_tables import classification_tables
from bnnbench.report.custom import custom_tables
from bnnbench.report.design_tables import choices_table, columns_table, datasets_table, models_table
from bnnbench.report.fits import fit_plots, is_one_dimensional
from bnnbench.report.importance import importance_plot
from bnnbench.report.plot import Plot
from bnnbench.report.ranking import differences_table, ranking_plot
from bnnbench.report.reliability import confusion_plot, reliability_plots
from bnnbench.report.results import StudyResults
from bnnbench.report.sweeps import sweep_plots
from bnnbench.report.table import Table
from bnnbench.report.tables import metric_tables, ranked, ranking_table
from bnnbench.report.unsure import unsure_plot
from bnnbench.report.verdicts import verdict_across, verdict_on

Item = Table | Plot

_MOST_OPEN = 3  # of more datasets than this, each starts folded, with its verdict inside


class Part(NamedTuple):
    """A stretch of the page. Its items are made as they are asked for, since figures are large."""

    heading: str
    lead: Iterable[Item]
    details: Iterable[Item] = ()  # folded under the lead
    is_open: bool = True
    verdict: str = ""


class Paper:
    """What a published source adds to the report of a study that concerns it. This adds nothing."""

    def opening(self, results: StudyResults) -> Iterable[Item]:
        """Shown unfolded: its figures before the datasets, and its tables after them."""
        return ()

    def closing(self, results: StudyResults) -> Iterable[Item]:
        """Folded, after those."""
        return ()

    def amended(self, item: Item, results: StudyResults) -> Item:
        """One of the items that every study gets, perhaps with published rows added."""
        return item

    def findings(self, results: StudyResults) -> Iterable[str]:
        return ()

    def files(self, results: StudyResults) -> dict[str, str]:
        """For the study's folder, by name."""
        return {}

    def on_budget(self, models: Sequence[StudyModel]) -> str:
        """A clause for the end of a caption's budget."""
        return ""

    def ranked_by(self, results: StudyResults) -> str | None:
        """A metric for the verdicts, if not the Gaussian's log-likelihood or else the accuracy."""
        return None

    def uses_nll(self, results: StudyResults) -> bool:
        """Whether the study's report shows every log-likelihood with its sign changed."""
        return False

    def has_a_name_for(self, model: StudyModel) -> bool:
        """Whether the source's tables call it by its name, which ours then do too."""
        return False


def _lead(results: StudyResults, dataset: str) -> Iterator[Item]:
    best, *others = ranked(results, dataset)
    yield from ranking_plot(results, dataset)
    if best.probing:
        yield from classification_tables(results, dataset)
        yield from confidence_plots(results, dataset)
        return
    if isinstance(best.spec.dataset, SyntheticDataset) and is_one_dimensional(results, dataset):
        yield from fit_plots(results, dataset)
    if best.spec.classifies:
        yield from reliability_plots(results, dataset)
        yield confusion_plot(results, best)
    else:
        yield from figures.calibration_plots(results, dataset)
        if others:
            yield figures.best_predictions_plot(results, dataset)
        else:
            yield from figures.prediction_plots(results, dataset)
        yield from figures.decile_plots(results, dataset)
    yield from importance_plot(results, best)
    yield from unsure_plot(results, best)
    yield from ranking_table(results, dataset)


def _details(results: StudyResults, dataset: str) -> Iterator[Item]:
    first, *others = results.study.models_on(dataset)
    yield from differences_table(results, dataset)
    yield from choices_table(results, dataset)
    if first.probing:
        yield from sample_plots(results, dataset)
    else:
        yield from columns_table(results, dataset)
        yield from metric_tables(results, dataset)
    if others and not first.spec.classifies:
        yield from figures.prediction_plots(results, dataset)
    yield from figures.curve_plots(results, dataset)


def _amended(results: StudyResults, items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        for paper in results.papers:
            item = paper.amended(item, results)
        yield item


def _across(results: StudyResults) -> Iterator[Part]:
    if scores := across.scores_across(results):
        first, *others = (across.by_dataset_table(results, score) for score in scores)
        lead: list[Item] = [*across.critical_difference_plot(results, scores[0]), first]
        details = [*across.mean_rank_table(results), *others]
        yield Part("Across the datasets", _amended(results, lead), _amended(results, details))


def parts(results: StudyResults) -> Iterator[Part]:
    """The answer first, and then what it rests on."""
    study, papers = results.study, results.papers
    opening = [item for paper in papers for item in paper.opening(results)]
    yield from _across(results)
    yield Part("Your tables", custom_tables(results))
    yield Part("The study's figures", [item for item in opening if isinstance(item, Plot)])
    yield Part("Sweeps", _amended(results, sweep_plots(results)))
    is_open = len(study.datasets) <= _MOST_OPEN
    for dataset in study.datasets:
        lead, details = (_amended(results, part(results, dataset)) for part in (_lead, _details))
        verdict = "" if is_open else verdict_on(results, dataset)
        yield Part(results.label(dataset), lead, details, is_open, verdict)
    yield Part("The study's tables", [item for item in opening if isinstance(item, Table)])
    closing = (item for paper in papers for item in paper.closing(results))
    yield Part("Beside the source", closing, is_open=False)
    design = [*datasets_table(study), *models_table(results)]
    yield Part("Datasets and models", design, is_open=False)


def contents(results: StudyResults) -> Iterator[Item]:
    """The tables and figures."""
    for part in parts(results):
        yield from part.lead
        yield from part.details


def findings(results: StudyResults) -> list[str]:
    """A few sentences, computed from the results."""
    datasets, overall = results.study.datasets, list(verdict_across(results))
    # With no ranking to sum them up, even many datasets' verdicts are the answer.
    stated = datasets if len(datasets) <= _MOST_OPEN or not overall else []
    return [
        *overall,
        *(verdict_on(results, dataset) for dataset in stated),
        *(sentence for paper in results.papers for sentence in paper.findings(results)),
    ]


def notices(results: StudyResults) -> list[str]:
    """What could make these results mislead."""
    found, models = [], results.study.models
    for first, *_ in map(results.study.models_on, results.study.datasets):
        if isinstance(spec := first.spec.dataset, TableDataset):
            table = results.content(first)
            assert isinstance(table, DataTable)
            found += table_notices.notices(table, spec)
        elif isinstance(spec, GeneratedDataset):
            content = results.content(first)
            assert isinstance(content, ReadySplits)
            found += table_notices.generated_notices(content.splits, spec.use.reference)
    if bounded := [
        f"“{model.label}” on {results.label(model.dataset)}"
        for model in models
        if len(results.values(model, "sigma_at_bound"))
    ]:
        found.append(
            f"The fitted σ of {listing(bounded)} is at an end of the range that is searched, for "
            "some seed. Unless the data has no noise, the prior does not suit it: fix σ, or give "
            "a network's prior variances `per_input`."
        )
    for (dataset, method), rows in results.choices[results.choices.score.isna()].groupby(
        ["dataset", "method"]
    ):
        names = listing(rows.candidate.unique())
        found.append(f"On {dataset}, {method} left out what diverged for some seed: {names}.")
    return found
