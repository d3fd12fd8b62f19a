"""What a study's report holds: its tables and figures in order, its findings, and its notices."""

import math
from collections.abc import Iterable, Iterator, Sequence

from bnnbench.core.specs import GeneratedDataset, SyntheticDataset, TableDataset
from bnnbench.core.splits import ReadySplits
from bnnbench.core.wording import listing
from bnnbench.datasets.tables import notices as table_notices
from bnnbench.datasets.tables.table import Table as DataTable
from bnnbench.planning.study import Model
from bnnbench.report.classification_plots import confidence_plots, sample_plots
from bnnbench.report.classification_tables import classification_finding, classification_tables
from bnnbench.report.design_tables import choices_table, columns_table, datasets_table, models_table
from bnnbench.report.figures import calibration_plots, curve_plots, prediction_plots
from bnnbench.report.fits import fit_plots, is_one_dimensional
from bnnbench.report.plot import Plot
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Table, number, standard_error
from bnnbench.report.tables import metric_tables, ranked, ranking_table

Item = Table | Plot

_WELL_COVERED = (0.85, 0.95)


class Paper:
    """What a published source adds to the report of a study that concerns it. This adds nothing."""

    def opening(self, results: StudyResults) -> Iterable[Item]:
        """Before the table of models."""
        return ()

    def closing(self, results: StudyResults) -> Iterable[Item]:
        """After all else."""
        return ()

    def amended(self, item: Item, results: StudyResults) -> Item:
        """One of the items that every study gets, perhaps with published rows added."""
        return item

    def findings(self, results: StudyResults) -> Iterable[str]:
        return ()

    def files(self, results: StudyResults) -> dict[str, str]:
        """For the study's folder, by name."""
        return {}

    def on_budget(self, models: Sequence[Model]) -> str:
        """A clause for the end of a caption's budget."""
        return ""


def _on_dataset(results: StudyResults, dataset: str) -> Iterator[Item]:
    spec = results.study.models_on(dataset)[0].spec
    yield from choices_table(results, dataset)
    if spec.classifies:
        for part in (classification_tables, sample_plots, confidence_plots, curve_plots):
            yield from part(results, dataset)
        return
    if not isinstance(spec.dataset, SyntheticDataset):
        yield from ranking_table(results, dataset)
        yield from columns_table(results, dataset)
    elif is_one_dimensional(results, dataset):
        yield from fit_plots(results, dataset)
    for items in (metric_tables, curve_plots, calibration_plots, prediction_plots):
        yield from items(results, dataset)


def contents(results: StudyResults) -> Iterator[Item]:
    """The tables and figures."""
    yield from datasets_table(results.study)
    for paper in results.papers:
        yield from paper.opening(results)
    yield from models_table(results)
    for item in (
        item for dataset in results.study.datasets for item in _on_dataset(results, dataset)
    ):
        for paper in results.papers:
            item = paper.amended(item, results)
        yield item
    for paper in results.papers:
        yield from paper.closing(results)


def _verdict(results: StudyResults, dataset: str) -> Iterator[str]:
    if results.study.models_on(dataset)[0].spec.classifies:
        yield classification_finding(results, dataset)
        return
    best, *others = ranked(results, dataset)
    likelihoods = results.values(best, "log_likelihood", "in_domain")
    if not len(likelihoods):
        return
    others = [
        other for other in others if len(results.values(other, "log_likelihood", "in_domain"))
    ]
    claim = "has the best test log-likelihood," if others else "has a test log-likelihood of"
    error = number(results.mean(best, "rmse", "in_domain"))
    likelihood = number(likelihoods.mean(), 2)
    yield f"On {results.label(dataset)}, {best.title} {claim} {likelihood}, at an RMSE of {error}."
    if others:
        second = results.values(others[0], "log_likelihood", "in_domain")
        noise = math.hypot(standard_error(likelihoods) or 0, standard_error(second) or 0)
        if likelihoods.mean() - second.mean() < 2 * noise:
            yield f"Its lead over {others[0].title} is within two standard errors."
    covered = results.mean(best, "coverage_90", "in_domain")
    low, high = _WELL_COVERED
    verdict = "too few" if covered < low else "too many" if covered > high else "about right"
    yield f"Its 90% intervals cover {covered:.0%} of the test rows, which is {verdict}."
    if "out_of_domain" in results.splits(best):
        yield f"Out of domain they cover {results.mean(best, 'coverage_90', 'out_of_domain'):.0%}."


def findings(results: StudyResults) -> list[str]:
    """A few sentences, computed from the results."""
    verdicts = (" ".join(_verdict(results, dataset)) for dataset in results.study.datasets)
    return [
        *filter(None, verdicts),
        *(s for paper in results.papers for s in paper.findings(results)),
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
    if bounded := [model.title for model in models if len(results.values(model, "sigma_at_bound"))]:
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
