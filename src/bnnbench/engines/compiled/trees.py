"""The sum of many decision trees, compiled."""

import numpy as np

from bnnbench.engines.compiled.compiler import entry_point


@entry_point
def add_trees(
    x: np.ndarray,
    roots: np.ndarray,
    outputs: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    children: np.ndarray,
    nodes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each tree's leaf to `sums`, which is (outputs, rows). `nodes` is scratch.

    `values` has a split's threshold or a leaf's value, and a leaf is both of its own children. So
    all rows go down a level together, with no branch to mispredict, until none moves.
    """
    for tree in range(len(roots)):
        for row in range(len(x)):
            nodes[row] = roots[tree]
        moved = np.uint32(1)
        while moved:
            moved = np.uint32(0)
            for row in range(len(x)):
                node = nodes[row]
                nodes[row] = children[node, np.uint32(x[row, features[node]] > values[node])]
                moved |= nodes[row] ^ node
        for row in range(len(x)):
            sums[outputs[tree], row] += values[nodes[row]]
