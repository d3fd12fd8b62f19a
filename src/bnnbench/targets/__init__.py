"""The kinds of target, numbers and classes. All that depends on the kind belongs here."""

from collections.abc import Sequence

from bnnbench.core.specs import Dataset, class_labels
from bnnbench.targets.base import Target
from bnnbench.targets.classes import Classes
from bnnbench.targets.numbers import Numbers

__all__ = ["TASKS", "Target", "make_target", "target_of"]

TASKS = (Numbers.task, Classes.task)


def make_target(name: str, classes: Sequence[str], scaling: Sequence[float] = (0, 1)) -> Target:
    """Return a target of these classes, or of numbers if there are none."""
    return Classes(name, tuple(classes)) if classes else Numbers(name, *scaling)


def target_of(dataset: Dataset) -> Target:
    """Return a dataset's target as methods see it, so without its column's name or any scaling."""
    labels = class_labels(dataset)
    return make_target("class" if labels else "y", labels)
