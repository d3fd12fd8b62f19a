"""The thesis's four conclusions about σ, each tested against the model with the true σ."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bnnbench.core.wording import listing
from bnnbench.papers.honsi2023.tables import has_true_sigma
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Bold, Row, Table, number

NOTICEABLE = 0.01  # RMSEs that are closer than this share count as equal
ABOUT_AS_GOOD = 0.15  # of the true σ's test RMSE
TOO_SMALL = 2  # a model is too small for the data if its train RMSE is this many times the noise

OVERFITS = "σ too small overfits"
UNDERFITS = "σ too large underfits"
MATCHES = "Inferred σ is as good as the true one"
COVERS = "Inferred σ grows to cover a model that is too small"
_CRITERIA = (
    "Overfitting is a lower train RMSE with a lower test log-likelihood; underfitting, a higher "
    f"train and test RMSE, each by over {NOTICEABLE:.0%}; as good, a test RMSE at most "
    f"{ABOUT_AS_GOOD:.0%} higher. A model is too small if its train RMSE at the true σ is over "
    f"{TOO_SMALL} times the noise, and σ covers it if it grows past {TOO_SMALL} times the noise "
    "and raises the test log-likelihood."
)
_SHOWN = [("rmse", "train"), ("rmse", "in_domain"), ("log_likelihood", "in_domain")]


class Verdict(NamedTuple):
    conclusion: str
    model: StudyModel
    baseline: StudyModel
    holds: bool


def _exceeds(rmse: float, other: float) -> bool:
    return rmse > (1 + NOTICEABLE) * other


def _judge(results: StudyResults, model: StudyModel, baseline: StudyModel) -> Verdict:
    train, test, likelihood = (results.mean(model, *key) for key in _SHOWN)
    true_train, true_test, true_likelihood = (results.mean(baseline, *key) for key in _SHOWN)
    noise, sigma = results.mean(baseline, "sigma"), results.mean(model, "sigma")
    if model.spec.sigma.value is None and true_train > TOO_SMALL * noise:
        conclusion, holds = COVERS, sigma > TOO_SMALL * noise and likelihood > true_likelihood
    elif model.spec.sigma.value is None:
        conclusion, holds = MATCHES, test <= (1 + ABOUT_AS_GOOD) * true_test
    elif sigma < noise:
        conclusion, holds = OVERFITS, _exceeds(true_train, train) and likelihood < true_likelihood
    else:
        conclusion, holds = UNDERFITS, _exceeds(train, true_train) and _exceeds(test, true_test)
    return Verdict(conclusion, model, baseline, holds)


def verdicts(results: StudyResults) -> dict[str, list[Verdict]]:
    """By conclusion. A model is judged if another differs from it only in having the true σ."""
    families = defaultdict(list)
    for model in (model for model in results.study.models if len(results.values(model, "sigma"))):
        settings = (value for name, value in model.coordinates.items() if name != "sigma_spec")
        families[model.dataset, *settings].append(model)
    judged = [
        _judge(results, model, baseline)
        for family in families.values()
        for baseline in filter(has_true_sigma, family)
        for model in family
        if model is not baseline
    ]
    order = (OVERFITS, UNDERFITS, MATCHES, COVERS)
    grouped = {name: [each for each in judged if each.conclusion == name] for name in order}
    return {name: group for name, group in grouped.items() if group}


def conclusions_table(results: StudyResults) -> Iterator[Table]:
    """If the study has a model with the true σ, and another to set against it."""

    def row(verdict: Verdict) -> Row:
        model, baseline = verdict.model, verdict.baseline
        pairs = (
            f"{number(results.mean(model, *key), 2)} / {number(results.mean(baseline, *key), 2)}"
            for key in _SHOWN
        )
        marks = dict.fromkeys(captions.marks(results, model) + captions.marks(results, baseline))
        sigma = number(results.mean(model, "sigma"))
        return [model.title + "".join(marks), sigma, *pairs, "yes" if verdict.holds else Bold("no")]

    models = results.study.models
    if parts := {name: list(map(row, group)) for name, group in verdicts(results).items()}:
        yield Table(
            "conclusions",
            "The thesis's conclusions, tested on means across seeds. After each / is the same "
            f"model at the true σ. {_CRITERIA} {captions.budget(results, models)}"
            + captions.explanations(results, models),
            ["Model", "σ", "Train RMSE", "Test RMSE", "Test log-likelihood", "Holds"],
            parts,
        )


def conclusion_sentences(results: StudyResults) -> Iterator[str]:
    """How often each conclusion holds."""
    for conclusion, group in verdicts(results).items():
        failures = [verdict.model.title for verdict in group if not verdict.holds]
        named = f"; not for {listing(failures)}" if 0 < len(failures) <= 3 else ""
        yield f"“{conclusion}” holds in {len(group) - len(failures)} of {len(group)} cases{named}."
