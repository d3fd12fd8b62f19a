"""The models whose predictions guide one of `auto`'s networks: a GP, and two kinds of trees.

Each is fitted once. The network trains on what they say of rows that they left out, so it learns
how far to trust each of them from all the rows (Wolpert 1992).
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.methods.auto.process import GuidingProcess
from bnnbench.methods.boosting import Boosting
from bnnbench.methods.context import FitContext
from bnnbench.models.forests import Forest

# For numbers, each leaves out next to nothing, though groups stay whole. Among rows that are
# alike, a prediction without only the row itself would give away that row's class.
_FOLDS = {"regression": 100, "classes": 12}
_FOLDS_IN_TIME = 5  # a short gap in a series is far easier to fill than its future
_TREES, _MOST_TREES_IN_ALL = 100, 400  # for each column of the target, and for all of them
_MOST_LEAVES, _MOST_TRIED = 1500, 50
_LEAST_SHARE = 0.02  # is added to a class's share in the leaves, before its logit is taken


def _fold_numbers(rows: int, context: FitContext) -> np.ndarray:
    is_in_time = context.ties is not None and context.ties.times is not None
    numbers, count = np.zeros(rows, int), _FOLDS[context.target.task]
    for number, (_, held) in enumerate(context.folds(_FOLDS_IN_TIME if is_in_time else count)):
        numbers[held] = number
    return numbers


def _random_trees(
    x: np.ndarray, columns: np.ndarray, folds: np.ndarray, trees: int, seed: int
) -> Iterator[tuple[object, np.ndarray, np.ndarray]]:
    """Yield extremely randomised trees, each with the rows it left out and its values for them."""
    from sklearn.tree import ExtraTreeRegressor  # slow to load

    random, count = np.random.default_rng(seed), folds.max() + 1
    for number in range(max(min(trees, _MOST_TREES_IN_ALL // columns.shape[1]) // 3, 2) * 3):
        if number % 3 == 0:  # three trees in turn leave out a third of the folds each
            thirds = random.permutation(count)[folds] % 3
        is_held = thirds == number % 3
        is_kept = ~is_held | is_held.all()
        tree = ExtraTreeRegressor(
            min_samples_leaf=1 + len(x) // (2 * _MOST_LEAVES),
            max_features=min((x.shape[1] + 1) // 2, _MOST_TRIED),
            random_state=random.integers(2**31),
        ).fit(x[is_kept], columns[is_kept], check_input=False)
        yield tree.tree_, is_held, tree.tree_.value[tree.apply(x, False)[is_held], :, 0]


class Guides:
    """Gives each row the GP's, the boosted trees' and the random trees' predictions.

    Each has a column for every column of the target. A last column says how remote the row is.
    """

    def __init__(self, state: Arrays, context: FitContext) -> None:
        self.state, self._process, self._boosting = state, GuidingProcess(state), Boosting()
        self._boosting.restore(state, context)
        self._outputs, self._target = self._process.outputs, context.target
        self._forest = Forest.from_arrays(state, "random", context.inputs, self._outputs)

    @classmethod
    def fitted(
        cls, x: np.ndarray, y: np.ndarray, context: FitContext, share: float = 1.0
    ) -> "tuple[Guides, np.ndarray]":
        """Return the guides, and what they say of each training row when it is left out.

        A `share` below 1 grows so much fewer trees.
        """
        # They are fitted again after an interruption, so a checkpoint is the network's alone.
        context = replace(context, monitor=Context().monitor)
        if (ties := context.ties) and ties.groups is None:
            # Copies go apart, as a new row may be one. Its remoteness then tells the network so.
            context = replace(context, ties=replace(ties, groups=np.arange(len(y))))
        folds, columns = _fold_numbers(len(y), context), context.target.as_columns(y).astype(float)
        process, by_process = GuidingProcess.fitted(x, y, folds, context)
        boosting = Boosting() if share == 1 else Boosting(trees=math.ceil(share * _TREES))
        boosted, by_boosting = boosting.cross_fitted(x, y, context)
        trees, by_trees = [], np.zeros_like(columns)
        for tree, is_held, said in _random_trees(
            x.astype(np.float32), columns, folds, round(share * _TREES), context.seed
        ):
            trees.append(tree)
            by_trees[is_held] += said
        state = process.state | boosted | Forest.averaging(trees).arrays("random")
        guides = cls(state, context)
        return guides, guides._joined(by_process, by_boosting, by_trees / (len(trees) / 3))

    def _joined(self, process: np.ndarray, boosted: np.ndarray, random: np.ndarray) -> np.ndarray:
        random = self._target.linked(random, _LEAST_SHARE)
        return np.hstack([process[:, :-1], boosted, random, process[:, -1:]])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        from bnnbench.engines.compiled.trees import sum_trees  # loads Numba

        random = sum_trees(self._forest, x.astype(np.float32), self._outputs)
        return self._joined(self._process(x), self._boosting.sums(x).mean(axis=0), random)
