"""Trees as plain arrays, read from LightGBM's text form of a model or from scikit-learn."""

import re
from collections.abc import Sequence
from itertools import chain, product
from typing import Any, NamedTuple, Self

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import StoreError


def _field(text: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return one field's numbers for all trees in turn, and how many each tree has."""
    words = [line.split() for line in re.findall(f"\n{name}=(.*)", text)]
    return np.array(list(chain(*words)), float), np.array(list(map(len, words)))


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
        leaves, leaf_counts = _field(text, "leaf_value")
        thresholds, splits = _field(text, "threshold")
        sizes = splits + leaf_counts
        roots, nodes = sizes.cumsum() - sizes, np.arange(sizes.sum())
        is_split = nodes < np.repeat(roots + splits, sizes)  # a tree's leaves follow its splits
        features, values = np.zeros((2, len(nodes)))
        features[is_split] = _field(text, "split_feature")[0]
        values[is_split], values[~is_split] = thresholds, leaves
        children, first = np.column_stack([nodes, nodes]), np.repeat(roots, splits)
        for side, name in enumerate(("left_child", "right_child")):
            own = _field(text, name)[0]  # LightGBM numbers the leaves −1, −2 and so on
            own = np.where(own < 0, np.repeat(splits, splits) - 1 - own, own)
            children[is_split, side] = first + own
        forest = cls(roots, np.arange(len(roots)) % outputs, features, values, children)
        return forest._indexed_by(np.int32)

    @classmethod
    def averaging(cls, trees: Sequence[Any]) -> Self:
        """Return the mean of scikit-learn's trees. Each is repeated for every output."""
        parts, start = [], 0
        for tree, output in product(trees, range(trees[0].n_outputs)):
            is_leaf, nodes = tree.children_left < 0, np.arange(tree.node_count)[:, None]
            values = np.where(is_leaf, tree.value[:, output, 0] / len(trees), tree.threshold)
            children = np.column_stack([tree.children_left, tree.children_right])
            children = start + np.where(is_leaf[:, None], nodes, children)
            parts.append(([start], [output], tree.feature.clip(0), values, children))
            start += tree.node_count
        return cls(*map(np.concatenate, zip(*parts, strict=True)))._indexed_by(np.int32)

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
