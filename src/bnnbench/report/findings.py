"""A few sentences about a study, computed from its results."""

import math
from collections.abc import Iterator

from bnnbench.report import comparison
from bnnbench.report.classification_tables import classification_finding
from bnnbench.report.conclusions import conclusion_sentences
from bnnbench.report.numbers import number, standard_error
from bnnbench.report.ranking import ranked
from bnnbench.report.results import StudyResults

_WELL_COVERED = (0.85, 0.95)


def _on_dataset(results: StudyResults, dataset: str) -> Iterator[str]:
    if results.study.models_on(dataset)[0].spec.classifies:
        yield classification_finding(results, dataset)
        return
    best, *others = ranked(results, dataset)
    likelihoods = results.values(best, "log_likelihood", "in_domain")
    claim = "has the best test log-likelihood," if others else "has a test log-likelihood of"
    error = number(results.mean(best, "rmse", "in_domain"))
    likelihood = number(likelihoods.mean(), 2)
    yield f"On {dataset}, {best.name} {claim} {likelihood}, at an RMSE of {error}."
    if others:
        second = results.values(others[0], "log_likelihood", "in_domain")
        noise = math.hypot(standard_error(likelihoods) or 0, standard_error(second) or 0)
        if likelihoods.mean() - second.mean() < 2 * noise:
            yield f"Its lead over {others[0].name} is within two standard errors."
    covered = results.mean(best, "coverage_90", "in_domain")
    low, high = _WELL_COVERED
    verdict = "too few" if covered < low else "too many" if covered > high else "about right"
    yield f"Its 90% intervals cover {covered:.0%} of the test rows, which is {verdict}."
    if "out_of_domain" in results.splits(best):
        yield f"Out of domain they cover {results.mean(best, 'coverage_90', 'out_of_domain'):.0%}."


def findings(results: StudyResults) -> list[str]:
    return [
        *(" ".join(_on_dataset(results, dataset)) for dataset in results.study.datasets),
        *conclusion_sentences(results),
        *comparison.sentences(results),
    ]
