"""The kinds of target, numbers and classes. All that depends on the kind belongs here."""

from collections.abc import Sequence
from typing import Any

from bnnbench.core.specs import Dataset, class_labels
from bnnbench.core.support import Support
from bnnbench.distributions.warps import Warp
from bnnbench.targets.base import Target
from bnnbench.targets.classes import Classes
from bnnbench.targets.numbers import Numbers

__all__ = ["TASKS", "Target", "make_target", "target_from_dict", "target_of"]

TASKS = (Numbers.task, Classes.task)


def make_target(name: str, classes: Sequence[str]) -> Target:
    """Return a target of these classes, or of numbers if there are none."""
    return Classes(name, tuple(classes)) if classes else Numbers(name)


def target_from_dict(stored: dict[str, Any]) -> Target:
    """Return the target whose fields these are, as JSON has kept them."""
    kinds: Any = {"classes": tuple, "reserved": tuple, "support": Support._make, "warp": Warp._make}
    fields: Any = {n: kinds[n](v) if isinstance(v, list) else v for n, v in stored.items()}
    return (Classes if "classes" in stored else Numbers)(**fields)


def target_of(dataset: Dataset) -> Target:
    """Return a dataset's target as methods see it, so without its column's name or any scaling."""
    labels = class_labels(dataset)
    return make_target("class" if labels else "y", labels)
