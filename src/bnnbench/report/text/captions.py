"""What captions and marks say about a budget or a caveat, so that no table can pass for more."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from bnnbench.core.wording import count, listing
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.sampling import FORWARD, INDEPENDENT, RESAMPLED, SHARED

MIXED_BELOW = 1.05  # R-hat
SETTLED_BELOW = 0.05  # nats a row: as when a mean moves by 0.3 SDs, or an SD by a quarter
_NOT_MIXED, _SUBSAMPLED = "†", "‡"
_ALLOWANCES = {
    RESAMPLED: "corrected for the rows that splits share",
    INDEPENDENT: "across seeds that each have their own rows",
    FORWARD: "from stretches of time that each count as one row",
    SHARED: "from both the seeds and the test rows that they share",
}


def _amounts(numbers: Iterable[int], noun: str) -> str:
    low, *_, high = sorted([*numbers] * 2)
    return count(low, noun) if low == high else f"{low:,} to {count(high, noun)}"


def _param(name: str, values: list[Any]) -> str:
    """Word a param as “4,000 tuning steps”, if its name is a plural and its values are counts."""
    if name.endswith("s") and all(str(value).isdecimal() for value in values):
        return _amounts(map(int, values), name[:-1].replace("_", " "))
    if name.endswith("s") and set(map(str, values)) == {"auto"}:
        return f"an automatic number of {name.replace('_', ' ')}"
    return f"{name.replace('_', ' ')} {listing(dict.fromkeys(values), 'or')}"


def _own_budgets(models: Models) -> str:
    """Return a clause for each method that keeps its budget in its params."""
    found: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for method, params in (item for model in models for item in model.budget.items()):
        for name, values in params.items():
            found[method][name] += values
    return "".join(
        f"; for {method}, {listing(_param(*item) for item in params.items())}"
        for method, params in found.items()
    )


def budget(models: Models) -> str:
    """Return a sentence on what these models were given."""
    parts = [_amounts((len(model.runs) for model in models), "seed")]
    if trained := [model.spec.training for model in models if "training" in model.reads]:
        parts.append(_amounts((each.epochs for each in trained), "epoch"))
    if variational := [model.spec.training for model in models if "particles" in model.reads]:
        parts.append(_amounts((each.particles for each in variational), "particle"))
    if sampled := [model.spec.sampling for model in models if model.spec.sampling]:
        parts.append(_amounts((each.chains * each.samples for each in sampled), "MCMC sample"))
    remarks = "".join(dict.fromkeys(model.budget_remark for model in models))
    return f"Budget: {listing(parts)}{remarks}{_own_budgets(models)}."


def errors(models: Models, metric: str) -> str:
    """Return a sentence on what the numbers in parentheses allow for."""
    if all(len(model.runs) == 1 for model in models):
        return "In parentheses are standard errors from the test rows alone, as there is one seed."
    designs = {model.estimate(metric).design for model in models}
    ways = " or ".join(text for design, text in _ALLOWANCES.items() if design in designs)
    return f"In parentheses are standard errors{', ' * bool(ways)}{ways}."


def seeds(model: ModelResults) -> str:
    """Say how many seeds have finished, and of how many if not all have."""
    done, planned = len(model.runs), model.planned_seeds
    return str(done) if done == planned else f"{done} of {planned}"


def _has_mixed(model: ModelResults) -> bool:
    """Judge by the predictions' own drift where that is known, since R-hat asks far more."""
    if model.has("drift"):
        return bool(model.mean("drift") < SETTLED_BELOW)
    return bool((model.values("r_hat") < MIXED_BELOW).all())


def _subsample(model: ModelResults) -> int:
    """Return how many rows the model was fitted to if that is not all of them, and otherwise 0."""
    used = model.values("rows_used").max(initial=0)
    return int(used) if used < model.values("training_rows").max(initial=0) else 0


def marks(*models: ModelResults) -> str:
    """Return the marks for a name that stands for these models, if their numbers need a warning."""
    is_subsampled = any(map(_subsample, models))
    return _NOT_MIXED * (not all(map(_has_mixed, models))) + _SUBSAMPLED * is_subsampled


def marked(model: ModelResults) -> str:
    """Return a model's label with its marks."""
    return model.label + marks(model)


def explanations(models: Models) -> str:
    """Return sentences that explain these models' marks, each after a space."""
    text = ""
    doubted = [model for model in models if not _has_mixed(model)]
    if any(model.has("drift") for model in doubted):
        text += f" {_NOT_MIXED} Its predictions were still changing, so give it more steps."
    if any(model.has_opening and not model.has("drift") for model in doubted):
        text += f" {_NOT_MIXED} Its predictions had not settled, so give it more steps."
    if not all(model.has_opening or model.has("drift") for model in doubted):
        text += f" {_NOT_MIXED} Not mixed: R-hat is {MIXED_BELOW} or more for some seed."
    if limits := set(map(_subsample, models)) - {0}:
        rows = " or ".join(f"{limit:,}" for limit in sorted(limits))
        text += f" {_SUBSAMPLED} Fitted to a random {rows} of the training rows."
    return text


def cautions(model: ModelResults) -> list[str]:
    """Return what a model's marks say, as sentences that stand without the marks."""
    unsettled = "Its predictions had not settled when training ended, so more effort may help."
    rows = _subsample(model)
    sampled = f"It learnt from only a random {rows:,} of the training rows."
    return [unsettled] * (not _has_mixed(model)) + [sampled] * bool(rows)


def caption(text: str, models: Models) -> str:
    """Complete a caption with the budget and the marks of the models that are shown, if any."""
    return f"{text} {budget(models)}{explanations(models)}" if models else text


def only_the_first(drawn: int, every: int, which: str = "best") -> str:
    """Return a sentence for the end of a caption, if a figure leaves some things out."""
    return f" The {which} {drawn} of {every} are drawn." if drawn < every else ""


def input_set(name: str) -> str:
    """Return the title of a set of inputs that a classifier is probed with."""
    known = {"in_domain": "In distribution", "cifar10": "CIFAR", "mnist": "MNIST"}
    return known.get(name, name.replace("-", " ").capitalize())
