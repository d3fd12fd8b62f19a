"""The `native` engine: whole epochs in compiled code, on one core."""

import numpy as np

from bnnbench.compiling.compiler import aligned
from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.compiled.ensembles.loops import EnsembleJob, Members, run_epochs
from bnnbench.engines.compiled.ensembles.one_layer import STRIP, empty_strip
from bnnbench.engines.compiled.perceptron.layout import ROWS, empty_rows, make_net
from bnnbench.engines.compiled.perceptron.misfit import compiled_likelihood
from bnnbench.engines.compiled.random import BLOCK
from bnnbench.engines.ensembles.problem import EnsembleProblem
from bnnbench.engines.schedule import ADAM_STATE
from bnnbench.models.likelihoods.base import UNIT_SIGMA


class NativeEnsemble:
    def __init__(self, problem: EnsembleProblem, state: Arrays, context: Context) -> None:
        network, drops = problem.network, bool(problem.rates.any())
        self._schedule, self._net = problem.schedule, make_net(network, drops)
        is_one_layer = (network.architecture.depth, network.activation) == (1, "relu")
        self._strip = empty_strip(network, drops) if is_one_layer else None
        self._block = empty_rows(ROWS, network.inputs)
        self._members = Members(
            **{name: self._pack(state[name]) for name in ADAM_STATE},
            gradients=aligned(len(problem.networks), len(self._net.weights)),
            anchors=self._pack(problem.anchors()),
            penalties=self._pack(problem.penalties()),
            rates=problem.rates.astype(np.float32),
            offsets=problem.row_offsets(),
        )
        transposes = self._net.slots[self._net.slots[:, 0] != self._net.slots[:, 1]]
        self._job = EnsembleJob(
            table=np.ascontiguousarray(np.column_stack([problem.x, problem.y]), np.float32),
            likelihood=compiled_likelihood(problem.likelihood.given(sigma=UNIT_SIGMA)),
            batch_size=self._schedule.batch_size,
            seed=problem.spec.seed,
            is_weight=self._pack(problem.is_weight[None])[0, : len(self._net.gradients)],
            transposes=transposes[transposes[:, 1].argsort()],  # writing in order is faster
            order=np.zeros(len(problem.y), np.int64),
            words=np.zeros(BLOCK, np.uint32),
            rows=np.zeros(STRIP, np.int64),
        )

    def _pack(self, flat: np.ndarray) -> np.ndarray:
        packed = aligned(len(flat), len(self._net.weights))
        packed[:, self._net.slots[:, 0]] = flat
        return packed

    def run(self, epochs: range) -> np.ndarray:
        losses = np.zeros(len(epochs))
        steps = (epochs.start, self._schedule.adam_steps(epochs), losses)
        if self._strip:
            run_epochs(self._net, self._members, self._job, None, self._strip, *steps)
            return losses
        # A larger network runs all the epochs by itself, and so stays in cache.
        for index in range(len(self._members.rates)):
            member = Members._make(values[index : index + 1] for values in self._members)
            net = self._net._replace(weights=member.parameters[0], gradients=member.gradients[0])
            run_epochs(net, member, self._job, self._block, None, *steps)
        return losses

    def state(self) -> Arrays:
        slots = self._net.slots[:, 0]
        return {name: getattr(self._members, name).take(slots, axis=1) for name in ADAM_STATE}
