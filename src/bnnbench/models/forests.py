"""Boosted trees as plain arrays, read from LightGBM's text form of a model."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import StoreError


class Forest(NamedTuple):
    """Trees that each add to one output. A row goes to the second child if it is above a value."""

    roots: np.ndarray  # by tree
    outputs: np.ndarray  # by tree
    features: np.ndarray  # by node
    values: np.ndarray  # by node: a split's threshold, or a leaf's value
    children: np.ndarray  # (nodes, 2). They follow their parent, but a leaf is both of its own

    @classmethod
    def parse(cls, text: str, outputs: int) -> Self:
        """Read LightGBM's text, whose trees take turns over the outputs."""
        trees = text.partition("\nend of trees")[0].split("\nTree=")[1:]
        return cls.join([cls._tree(tree, index % outputs) for index, tree in enumerate(trees)])

    @classmethod
    def _tree(cls, text: str, output: int) -> Self:
        lines = dict(line.split("=") for line in text.splitlines() if "=" in line)
        features, left, right, thresholds, leaves = (
            np.array(lines[name].split(), float)
            for name in ("split_feature", "left_child", "right_child", "threshold", "leaf_value")
        )
        children = np.column_stack([left, right])
        # LightGBM numbers the leaves −1, −2 and so on. Here they follow the splits.
        children = np.where(children < 0, len(left) - 1 - children, children)
        own = len(left) + np.arange(len(leaves))
        return cls(
            np.zeros(1, np.int32),
            np.array([output], np.int32),
            np.append(features, np.zeros(len(leaves))).astype(np.int32),
            np.append(thresholds, leaves),
            np.vstack([children, np.column_stack([own, own])]).astype(np.int32),
        )

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> Self:
        starts = np.cumsum([0, *(len(forest.values) for forest in forests[:-1])]).tolist()
        moved = (
            forest._replace(roots=forest.roots + start, children=forest.children + start)
            for forest, start in zip(forests, starts, strict=True)
        )
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def arrays(self, name: str) -> Arrays:
        return {f"{name}.{field}": values for field, values in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str, inputs: int, outputs: int) -> Self:
        """Read a stored forest and check it, since the compiled loop trusts every index."""
        forest = cls(*(arrays[f"{name}.{field}"] for field in cls._fields))
        count, trees = len(forest.values), len(forest.roots)
        limits = [(forest.roots, count), (forest.outputs, outputs), (forest.features, inputs)]
        if (
            [each.shape for each in forest] != [(trees,), (trees,), (count,), (count,), (count, 2)]
            or any(((v < 0) | (v >= end)).any() for v, end in [*limits, (forest.children, count)])
            or (forest.children < np.arange(count)[:, None]).any()
        ):
            raise StoreError(
                "The stored trees are damaged. Delete the run's file, and train again."
            )
        return forest
