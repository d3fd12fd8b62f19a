"""The sum of many decision trees, compiled."""

import numpy as np

from bnnbench.compiling.compiler import entry_point
from bnnbench.models.forests import Forest

_ROWS_AT_ONCE = 512  # they stay in cache from one tree to the next


@entry_point
def _add_leaves(forest: Forest, x: np.ndarray, nodes: np.ndarray, sums: np.ndarray) -> None:
    """Add each tree's leaves to `sums`. `nodes` is room for the node that each row has reached.

    A leaf is both of its own children. So all rows go down a level together, with no branch to
    mispredict, until none can move.
    """
    roots, outputs, features, values, children = forest
    for tree in range(len(roots)):
        feature, value, first = features[roots[tree]], values[roots[tree]], children[roots[tree]]
        for row in range(len(x)):
            nodes[row] = first[np.uint32(x[row, feature] > value)]
        moved = np.uint32(1)
        while moved:
            moved = np.uint32(0)
            for row in range(len(x)):
                node = nodes[row]
                node = children[node, np.uint32(x[row, features[node]] > values[node])]
                nodes[row] = node
                moved |= children[node, 0] ^ node
        for row in range(len(x)):
            sums[row, outputs[tree]] += values[nodes[row]]


def sum_trees(forest: Forest, x: np.ndarray, outputs: int) -> np.ndarray:
    """Return the forest's prediction for each row, as (rows, outputs)."""
    sums, nodes = np.zeros((len(x), outputs)), np.empty(_ROWS_AT_ONCE, np.uint32)
    for start in range(0, len(x), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        _add_leaves(forest, np.ascontiguousarray(x[rows], float), nodes, sums[rows])
    return sums
