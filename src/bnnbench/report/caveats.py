"""Marks on the rows of models whose numbers need a warning."""

from collections.abc import Sequence

from bnnbench.config.study import Model
from bnnbench.report.results import StudyResults

MIXED_BELOW = 1.05  # R-hat
_NOT_MIXED, _SUBSAMPLED = "†", "‡"


def has_mixed(results: StudyResults, model: Model) -> bool:
    return bool((results.values(model, "r_hat") < MIXED_BELOW).all())


def _is_subsampled(results: StudyResults, model: Model) -> bool:
    used = results.values(model, "rows_used")
    return bool(len(used) and (used < results.values(model, "training_rows")).any())


def marks(results: StudyResults, model: Model) -> str:
    mixing = "" if has_mixed(results, model) else _NOT_MIXED
    return mixing + (_SUBSAMPLED if _is_subsampled(results, model) else "")


def explanations(results: StudyResults, models: Sequence[Model]) -> str:
    """Sentences for the end of a caption, each after a space."""
    text = ""
    if not all(has_mixed(results, model) for model in models):
        text += f" {_NOT_MIXED} Not mixed: R-hat is {MIXED_BELOW} or more for some seed."
    if limits := {model.spec.max_rows for model in models if _is_subsampled(results, model)}:
        rows = " or ".join(f"{limit:,}" for limit in sorted(filter(None, limits)))
        text += f" {_SUBSAMPLED} Fitted to a random {rows} of the training rows."
    return text
