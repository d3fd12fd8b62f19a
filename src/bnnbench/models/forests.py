"""Boosted trees as plain arrays, read from LightGBM's text form of a model."""

from typing import NamedTuple, Self

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import StoreError


def _nodes(tree: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, values and children of one tree's nodes, from its text."""
    lines = dict(line.split("=") for line in tree.splitlines() if "=" in line)
    features, left, right, thresholds, leaves = (
        np.array(lines[name].split(), float)
        for name in ("split_feature", "left_child", "right_child", "threshold", "leaf_value")
    )
    # LightGBM numbers the leaves −1, −2 and so on. Here they follow the splits.
    children, own = np.column_stack([left, right]), len(left) + np.arange(len(leaves))
    children = np.where(children < 0, len(left) - 1 - children, children)
    children = np.vstack([children, np.column_stack([own, own])])
    return np.append(features, np.zeros(len(leaves))), np.append(thresholds, leaves), children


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
        trees = [_nodes(tree) for tree in text.partition("\nend of trees")[0].split("\nTree=")[1:]]
        features, values, children = map(np.concatenate, zip(*trees, strict=True))
        sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children += np.repeat(roots, sizes)[:, None]
        forest = cls(roots, np.arange(len(trees)) % outputs, features, values, children)
        return forest._indexed_by(np.int32)

    def _indexed_by(self, kind: type) -> Self:
        kinds = (kind, kind, kind, float, kind)
        return type(self)(*map(np.ascontiguousarray, self, kinds))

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
        return forest._indexed_by(np.uint32)  # which spares each look-up a test for a negative one
