"""The thesis's four conclusions about σ, each tested against the model with the true σ."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bnnbench.core.specs import SyntheticDataset
from bnnbench.core.wording import listing
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import Bold, TextTable
from bnnbench.report.text.captions import marks
from bnnbench.report.text.numbers import number

_NOTICEABLE = 0.01  # RMSEs that are closer than this share count as equal
_ABOUT_AS_GOOD = 0.15  # of the true σ's test RMSE
_TOO_SMALL = 2  # a model is too small for the data if its train RMSE is this many times the noise

OVERFITS = "σ too small overfits"
UNDERFITS = "σ too large underfits"
MATCHES = "Inferred σ is as good as the true one"
COVERS = "Inferred σ grows to cover a model that is too small"
GAUSSIAN = "As in the thesis, a prediction is scored as a Gaussian of its mean and variance."
_CRITERIA = (
    "Overfitting is a lower train RMSE with a lower test log-likelihood; underfitting, a higher "
    f"train and test RMSE, each by over {_NOTICEABLE:.0%}; as good, a test RMSE at most "
    f"{_ABOUT_AS_GOOD:.0%} higher. A model is too small if its train RMSE at the true σ is over "
    f"{_TOO_SMALL} times the noise, and σ covers it if it grows past {_TOO_SMALL} times the noise "
    "and raises the test log-likelihood."
)
_SHOWN = [("rmse", "train"), ("rmse", "in_domain"), ("log_likelihood", "in_domain")]


class Verdict(NamedTuple):
    conclusion: str
    model: ModelResults
    baseline: ModelResults
    holds: bool


def has_true_sigma(model: ModelResults) -> bool:
    """Return whether a model's σ is fixed at the noise of its synthetic dataset."""
    dataset, sigma = model.spec.dataset, model.spec.sigma
    is_synthetic = isinstance(dataset, SyntheticDataset)
    return is_synthetic and not sigma.standardized and sigma.value == dataset.noise  # type: ignore[union-attr]


def _exceeds(rmse: float, other: float) -> bool:
    return rmse > (1 + _NOTICEABLE) * other


def _judge(model: ModelResults, baseline: ModelResults) -> Verdict:
    train, test, likelihood = (model.mean(*key) for key in _SHOWN)
    true_train, true_test, true_likelihood = (baseline.mean(*key) for key in _SHOWN)
    noise, sigma = baseline.mean("sigma"), model.mean("sigma")
    if model.spec.sigma.value is None and true_train > _TOO_SMALL * noise:
        conclusion, holds = COVERS, sigma > _TOO_SMALL * noise and likelihood > true_likelihood
    elif model.spec.sigma.value is None:
        conclusion, holds = MATCHES, test <= (1 + _ABOUT_AS_GOOD) * true_test
    elif sigma < noise:
        conclusion, holds = OVERFITS, _exceeds(true_train, train) and likelihood < true_likelihood
    else:
        conclusion, holds = UNDERFITS, _exceeds(train, true_train) and _exceeds(test, true_test)
    return Verdict(conclusion, model, baseline, holds)


def verdicts(models: Models) -> dict[str, list[Verdict]]:
    """Judge each model from which another differs only in having the true σ, by conclusion."""
    families = defaultdict(list)
    for model in (model for model in models if model.has("sigma")):
        settings = (value for name, value in model.coordinates.items() if name != "sigma_spec")
        families[model.dataset, *settings].append(model)
    grouped: dict[str, list[Verdict]] = {c: [] for c in (OVERFITS, UNDERFITS, MATCHES, COVERS)}
    for family in families.values():
        for baseline in filter(has_true_sigma, family):
            for verdict in (_judge(model, baseline) for model in family if model is not baseline):
                grouped[verdict.conclusion].append(verdict)
    return {name: group for name, group in grouped.items() if group}


def conclusion_items(results: StudyResults) -> Iterator[TextTable | str]:
    """Yield how often each conclusion holds, and each judged model beside that of the true σ."""
    table = TextTable(
        "conclusions",
        "The thesis's conclusions, tested on means across seeds. After each / is the same model at "
        f"the true σ. {_CRITERIA} {GAUSSIAN}",
        ["Model", "σ", "Train RMSE", "Test RMSE", "Test log-likelihood", "Holds"],
        results.models,
    )
    for conclusion, group in verdicts(results.models).items():
        for _, model, baseline, holds in group:
            pairs = (
                " / ".join(number(m.mean(*key), 2) for m in (model, baseline)) for key in _SHOWN
            )
            name, sigma = model.title + marks(model, baseline), number(model.mean("sigma"))
            table.add(name, sigma, *pairs, "yes" if holds else Bold("no"), under=conclusion)
        failures = [verdict.model.title for verdict in group if not verdict.holds]
        named = f"; not for {listing(failures)}" if 0 < len(failures) <= 3 else ""
        yield f"“{conclusion}” holds in {len(group) - len(failures)} of {len(group)} cases{named}."
    yield table
