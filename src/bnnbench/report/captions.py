"""What captions and marks say about a budget or a caveat, so that no table can pass for more."""

from collections.abc import Iterable, Sequence

from bnnbench.core.wording import count, listing
from bnnbench.planning.study import Model
from bnnbench.report.results import StudyResults

MIXED_BELOW = 1.05  # R-hat
_NOT_MIXED, _SUBSAMPLED = "†", "‡"


def _amounts(numbers: Iterable[int], noun: str) -> str:
    low, *_, high = sorted([*numbers] * 2)
    return count(low, noun) if low == high else f"{low:,} to {count(high, noun)}"


def budget(results: StudyResults, models: Sequence[Model] = ()) -> str:
    """A sentence on what these models were given; by default, all of the study's."""
    models = models or results.study.models

    def using(setting: str) -> list[Model]:
        return [model for model in models if setting in model.reads]

    parts = [_amounts((len(model.runs) for model in models), "seed")]
    if trained := using("training"):
        parts.append(_amounts((model.spec.training.epochs for model in trained), "epoch"))
    if variational := using("particles"):
        parts.append(_amounts((model.spec.training.particles for model in variational), "particle"))
    if sampled := [model.spec.sampling for model in models if model.spec.sampling]:
        parts.append(_amounts((each.chains * each.samples for each in sampled), "MCMC sample"))
    remarks = "".join(paper.on_budget(models) for paper in results.papers)
    return f"Budget: {listing(parts)}{remarks}."


def seeds(model: Model) -> str:
    """How many have finished, and of how many if not all have."""
    done, planned = len(model.runs), model.planned_seeds
    return str(done) if done == planned else f"{done} of {planned}"


def _has_mixed(results: StudyResults, model: Model) -> bool:
    return bool((results.values(model, "r_hat") < MIXED_BELOW).all())


def _subsample(results: StudyResults, model: Model) -> int:
    used = results.values(model, "rows_used")
    return (
        int(used.max())
        if len(used) and used.max() < results.values(model, "training_rows").max()
        else 0
    )


def marks(results: StudyResults, model: Model) -> str:
    """For after the name of a model whose numbers need a warning."""
    return _NOT_MIXED * (not _has_mixed(results, model)) + _SUBSAMPLED * bool(
        _subsample(results, model)
    )


def explanations(results: StudyResults, models: Sequence[Model]) -> str:
    """Of those marks: sentences for the end of a caption, each after a space."""
    text = ""
    if not all(_has_mixed(results, model) for model in models):
        text += f" {_NOT_MIXED} Not mixed: R-hat is {MIXED_BELOW} or more for some seed."
    if limits := {_subsample(results, model) for model in models} - {0}:
        rows = " or ".join(f"{limit:,}" for limit in sorted(limits))
        text += f" {_SUBSAMPLED} Fitted to a random {rows} of the training rows."
    return text
