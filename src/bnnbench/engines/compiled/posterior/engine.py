"""The `native` engine: a perceptron's potential in compiled code, one chain after another."""

from collections.abc import Callable

import numpy as np

from bnnbench.core.context import Context
from bnnbench.engines.compiled.perceptron.layout import empty_rows, make_net
from bnnbench.engines.compiled.perceptron.misfit import compiled_likelihood
from bnnbench.engines.compiled.perceptron.passes import gather
from bnnbench.engines.compiled.perceptron.tiles import TILE
from bnnbench.engines.compiled.posterior.potential import CompiledPosterior, evaluate
from bnnbench.models.posterior import Posterior


def _neighbours_together(x: np.ndarray) -> np.ndarray:
    """Order the rows so that those of a tile are close, and so fire much the same units."""
    from scipy.spatial import KDTree

    return np.asarray(KDTree(x, leafsize=TILE // 2).indices, np.int64)


class NativePotential:
    """The compiled `Potential`. It is always precise, since that costs it nothing."""

    xp = np

    def __init__(self, posterior: Posterior, context: Context, is_precise: bool) -> None:
        self.posterior, prior = posterior, posterior.weight_prior
        self.model = CompiledPosterior(
            net=make_net(posterior.network),
            likelihood=compiled_likelihood(posterior.likelihood),
            weight=len(posterior.y) / posterior.temperature,
            unknowns=posterior.unknowns,
            prior_sds=posterior.prior_sds,
            blocks=prior.blocks,
            is_laplace=prior.family == "laplace",
            hyperprior=prior.hyperprior,
            constant=prior.constant,
        )
        self._x, self._y = (np.array(v, np.float32, order="C") for v in (posterior.x, posterior.y))
        self.rows, self._batch = empty_rows(*self._x.shape), empty_rows(0, self._x.shape[1])
        gather(self._x, self._y, _neighbours_together(posterior.x), self.rows)

    def array(self, values: np.ndarray) -> np.ndarray:
        return np.array(values, np.float64 if values.dtype.kind == "f" else None)

    def numpy(self, values: np.ndarray) -> np.ndarray:
        return values.copy()

    def normals(self, *seeds: int) -> Callable[[np.ndarray], np.ndarray]:
        random = np.random.default_rng(seeds)
        return lambda like: random.standard_normal(like.shape)

    def with_gradients(
        self, positions: np.ndarray, rows: np.ndarray | None = None, goes_back: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        if rows is not None:
            if self._batch.size != len(rows):
                self._batch = empty_rows(len(rows), self._x.shape[1])
            gather(self._x, self._y, rows, self._batch)
        values, gradients = np.empty(len(positions)), np.empty_like(positions)
        chosen = self.rows if rows is None else self._batch
        evaluate(self.model, chosen, positions, values, gradients, goes_back)
        return values, gradients

    def values(self, positions: np.ndarray) -> np.ndarray:
        return self.with_gradients(positions, goes_back=False)[0]
