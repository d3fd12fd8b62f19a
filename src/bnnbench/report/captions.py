"""What captions and marks say about a budget or a caveat, so that no table can pass for more."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from bnnbench.core.wording import count, listing
from bnnbench.planning.study import StudyModel
from bnnbench.report.results import StudyResults
from bnnbench.report.sampling import INDEPENDENT, RESAMPLED, SHARED

MIXED_BELOW = 1.05  # R-hat
_NOT_MIXED, _SUBSAMPLED = "†", "‡"
_ALLOWANCES = {
    RESAMPLED: "corrected for the rows that splits share",
    INDEPENDENT: "across seeds that each have their own rows",
    SHARED: "from both the seeds and the test rows that they share",
}


def _amounts(numbers: Iterable[int], noun: str) -> str:
    low, *_, high = sorted([*numbers] * 2)
    return count(low, noun) if low == high else f"{low:,} to {count(high, noun)}"


def _param(name: str, values: list[Any]) -> str:
    """Such as “4,000 tuning steps”, if its name is a plural and its values are counts."""
    if name.endswith("s") and all(type(value) is int for value in values):
        return _amounts(values, name[:-1].replace("_", " "))
    return f"{name}={listing(dict.fromkeys(values), 'or')}"


def _own_budgets(models: Sequence[StudyModel]) -> str:
    """A clause for each method that keeps its budget in its params."""
    found: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for method, params in (item for model in models for item in model.budget.items()):
        for name, values in params.items():
            found[method][name] += values
    return "".join(
        f"; for {method}, {listing(_param(*item) for item in params.items())}"
        for method, params in found.items()
    )


def budget(results: StudyResults, models: Sequence[StudyModel] = ()) -> str:
    """A sentence on what these models were given; by default, all of the study's."""
    models = models or results.study.models

    def using(setting: str) -> list[StudyModel]:
        return [model for model in models if setting in model.reads]

    parts = [_amounts((len(model.runs) for model in models), "seed")]
    if trained := using("training"):
        parts.append(_amounts((model.spec.training.epochs for model in trained), "epoch"))
    if variational := using("particles"):
        parts.append(_amounts((model.spec.training.particles for model in variational), "particle"))
    if sampled := [model.spec.sampling for model in models if model.spec.sampling]:
        parts.append(_amounts((each.chains * each.samples for each in sampled), "MCMC sample"))
    remarks = "".join(paper.on_budget(models) for paper in results.papers)
    return f"Budget: {listing(parts)}{remarks}{_own_budgets(models)}."


def errors(results: StudyResults, models: Sequence[StudyModel], metric: str) -> str:
    """A sentence on what the numbers in parentheses allow for."""
    if all(len(model.runs) == 1 for model in models):
        return "In parentheses are standard errors from the test rows alone, as there is one seed."
    designs = {results.estimate(model, metric).design for model in models}
    ways = " or ".join(text for design, text in _ALLOWANCES.items() if design in designs)
    return f"In parentheses are standard errors{', ' * bool(ways)}{ways}."


def seeds(model: StudyModel) -> str:
    """How many have finished, and of how many if not all have."""
    done, planned = len(model.runs), model.planned_seeds
    return str(done) if done == planned else f"{done} of {planned}"


def _has_mixed(results: StudyResults, model: StudyModel) -> bool:
    return bool((results.values(model, "r_hat") < MIXED_BELOW).all())


def _subsample(results: StudyResults, model: StudyModel) -> int:
    used = results.values(model, "rows_used")
    return (
        int(used.max())
        if len(used) and used.max() < results.values(model, "training_rows").max()
        else 0
    )


def marks(results: StudyResults, model: StudyModel) -> str:
    """For after the name of a model whose numbers need a warning."""
    return _NOT_MIXED * (not _has_mixed(results, model)) + _SUBSAMPLED * bool(
        _subsample(results, model)
    )


def explanations(results: StudyResults, models: Sequence[StudyModel]) -> str:
    """Of those marks: sentences for the end of a caption, each after a space."""
    text = ""
    if not all(_has_mixed(results, model) for model in models):
        text += f" {_NOT_MIXED} Not mixed: R-hat is {MIXED_BELOW} or more for some seed."
    if limits := {_subsample(results, model) for model in models} - {0}:
        rows = " or ".join(f"{limit:,}" for limit in sorted(limits))
        text += f" {_SUBSAMPLED} Fitted to a random {rows} of the training rows."
    return text
