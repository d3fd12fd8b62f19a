"""The kinds of target, numbers and classes. All that depends on the kind belongs here."""

from typing import Any

from bnnbench.core.specs import Dataset, class_labels
from bnnbench.targets.base import Target
from bnnbench.targets.classes import Classes
from bnnbench.targets.numbers import Numbers

__all__ = ["TASKS", "Target", "stored_target", "target_of"]

TASKS = (Numbers.task, Classes.task)


def target_of(dataset: Dataset) -> Target:
    """Return a dataset's target as methods see it, so without any scaling."""
    labels = class_labels(dataset)
    return Classes("class", labels) if labels else Numbers()


def stored_target(stored: dict[str, Any]) -> Target:
    """Return the target whose fields a run file holds."""
    if "classes" in stored:
        return Classes(stored["name"], tuple(stored["classes"]))
    return Numbers(**stored)
