"""The `native` engine: whole stretches of each chain in compiled code, on one core."""

import math

import numpy as np

from bnnbench.core.context import Context
from bnnbench.engines.compiled.compiler import aligned
from bnnbench.engines.compiled.microcanonical.loops import evaluate, run_steps
from bnnbench.engines.compiled.microcanonical.potential import Noise, Penalty
from bnnbench.engines.compiled.perceptron.layout import empty_rows, make_net
from bnnbench.engines.compiled.perceptron.misfit import compiled_likelihood
from bnnbench.engines.compiled.perceptron.passes import gather
from bnnbench.engines.compiled.perceptron.tiles import TILE
from bnnbench.engines.compiled.random import BLOCK
from bnnbench.engines.microcanonical.problem import Chains, Problem


def _noise(problem: Problem) -> Noise:
    weight = len(problem.y) / problem.temperature
    return Noise(compiled_likelihood(problem.likelihood), problem.unknowns, weight)


def _neighbours_together(x: np.ndarray) -> np.ndarray:
    """An order of the rows in which those of a tile are close, and so fire much the same units."""
    from scipy.spatial import KDTree

    return np.asarray(KDTree(x, leafsize=TILE // 2).indices, np.int64)


class NativeEngine:
    def __init__(self, problem: Problem, context: Context) -> None:
        self._x, self._y = (np.array(v, np.float32, order="C") for v in (problem.x, problem.y))
        self._net, self._noise = make_net(problem.network), _noise(problem)
        prior, sds = problem.weight_prior, problem.prior_sds
        self._penalty = Penalty(
            sds, prior.blocks, prior.family == "laplace", *prior.hyperprior, prior.constant
        )
        self._rows, self._batch = empty_rows(*self._x.shape), empty_rows(0, self._x.shape[1])
        gather(self._x, self._y, _neighbours_together(problem.x), self._rows)
        self._seed, self._before = problem.spec.seed, np.zeros((3, problem.dimensions))
        self._normals = aligned(math.ceil(problem.dimensions / BLOCK) * BLOCK)

    def potential(
        self, positions: np.ndarray, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if rows is not None:
            if self._batch.size != len(rows):
                self._batch = empty_rows(len(rows), self._x.shape[1])
            gather(self._x, self._y, rows, self._batch)
        values, gradients = np.empty(len(positions)), np.empty_like(positions)
        chosen = self._rows if rows is None else self._batch
        evaluate(self._net, chosen, self._noise, self._penalty, positions, values, gradients)
        return values, gradients

    def advance(self, chains: Chains, steps: range, limit: float) -> np.ndarray:
        errors = np.empty((len(chains.positions), len(steps)))
        model = (self._net, self._rows, self._noise, self._penalty)
        room = (self._before, self._normals)
        run_steps(*model, chains, *room, self._seed, steps.start, float(limit), errors)
        return errors
