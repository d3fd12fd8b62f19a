"""The `native` engine: whole epochs in compiled code, on one core."""

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.compiled.ensembles.deep import DeepEngine
from bnnbench.engines.compiled.ensembles.layout import Layout, Networks
from bnnbench.engines.compiled.ensembles.loops import Task, run_epochs
from bnnbench.engines.ensembles.problem import Problem
from bnnbench.engines.schedule import ADAM_STATE, Trainer
from bnnbench.models.likelihoods import Gaussian, Heteroscedastic


def native_engine(problem: Problem, state: Arrays, context: Context) -> Trainer:
    """One hidden layer of ReLUs has kernels of its own, which know no `beta` and no other floor."""
    network, likelihood = problem.network, problem.recipe.likelihood
    is_shallow = (network.architecture.depth, network.activation) == (1, "relu")
    is_usual = isinstance(likelihood, Gaussian) or likelihood == Heteroscedastic()
    return (ShallowEngine if is_shallow and is_usual else DeepEngine)(problem, state)


class ShallowEngine:
    def __init__(self, problem: Problem, state: Arrays) -> None:
        self._schedule = problem.schedule
        self._layout = layout = Layout(problem.network)
        shape = state["parameters"].shape
        self._nets = Networks(
            parameters=layout.pack(state["parameters"]),
            first_moment=layout.pack(state["first_moment"]),
            second_moment=layout.pack(state["second_moment"]),
            anchors=layout.pack(problem.anchors()),
            penalties=layout.pack(problem.penalties()),
            gradients=layout.pack(np.zeros(shape)),
            is_weight=layout.pack(np.broadcast_to(problem.is_weight(), shape)),
            sums=layout.sums(shape[0]),
            rates=problem.rates.astype(np.float32),
            inputs=layout.inputs,
            units=layout.units,
            outputs=layout.outputs,
        )
        self._task = Task(
            table=np.ascontiguousarray(np.column_stack([problem.x, problem.y]), np.float32),
            order=np.zeros(len(problem.y), np.int64),
            offsets=problem.row_offsets(),
            batch_size=self._schedule.batch_size,
            drops=bool(problem.rates.any()),
            seed=problem.spec.seed,
        )
        self._scratch = layout.scratch()

    def run(self, epochs: range) -> np.ndarray:
        adam_steps = self._schedule.adam_steps(epochs).reshape(len(epochs), -1, 2)
        losses = np.zeros(len(epochs))
        run_epochs(self._nets, self._task, self._scratch, epochs.start, adam_steps, losses)
        return losses

    def state(self) -> Arrays:
        return {name: self._layout.unpack(getattr(self._nets, name)) for name in ADAM_STATE}
