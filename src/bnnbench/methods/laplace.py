"""The linearised Laplace approximation (MacKay 1992; Immer et al. 2021; Daxberger et al. 2021).

Around the mode z, in units of the prior's SDs, the weights have the precision H / (σ² T) + α. H is
the Gauss-Newton curvature, with eigenvalues λ, and α multiplies the precision of the grid's prior.
Up to a constant, the log of the marginal likelihood is

    −(Σ errors² / 2σ² + rows × log σ) / T − α ‖z‖² / 2 − Σ log(1 + λ / (σ² T α)) / 2.

Each round trains towards the mode, and then maximises this over α and σ. Classes have no σ.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import RunSpec, Size
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.engines.minibatch.walk import LEAST_SIGMA, State, Task, Walk
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.minibatch import (
    MOST_STEPS,
    Minibatch,
    network_of,
    sigma_state,
    standard_draws,
)
from bnnbench.models.likelihoods import Categorical
from bnnbench.models.networks import Array, Network

if TYPE_CHECKING:
    from bnnbench.models.curvature import Block
    from bnnbench.models.linearised import Linearised

_PRECISION_RANGE = (1e-6, 1e6)
_SIGMA_RANGE = (LEAST_SIGMA, 10)  # in SDs of the target
_MOST_FULL_NUMBERS = 2 * 10**8  # in a full curvature's eigenvectors
_CHEAP_FULL = (4e6, 1e10)  # `auto` is full up to these: its numbers, and its multiplications


class Evidence(NamedTuple):
    """All that the marginal likelihood takes from a fit."""

    eigenvalues: np.ndarray
    norm: float  # ‖z‖²
    errors: float  # the sum of their squares
    rows: int
    temperature: float

    def loss(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Its negative logarithm and the gradient, by log α and log σ. It is convex in these."""
        precision, noise = math.exp(logs[0]), math.exp(2 * logs[1]) * self.temperature
        ratios, rows = self.eigenvalues / (noise * precision), self.rows / self.temperature
        determined = (ratios / (1 + ratios)).sum()  # MacKay's effective number of weights
        misfit, penalty = self.errors / noise, precision * self.norm
        loss = (misfit + penalty + np.log1p(ratios).sum()) / 2 + rows * logs[1]
        return loss, np.array([(penalty - determined) / 2, rows - misfit - determined])

    def likeliest(self, bounds: list[tuple[float, float]]) -> np.ndarray:
        """α and σ, each within its bounds."""
        from scipy.optimize import minimize  # slow to load, and planning does without

        logs, options = np.log(bounds), {"ftol": 1e-13}
        found = minimize(self.loss, logs.mean(axis=1), jac=True, bounds=logs, options=options)
        return np.exp(found.x)


def _full_size(network: Network, rows: int) -> tuple[int, int]:
    """The numbers that a full curvature keeps, and the multiplications that make it."""
    weights, roots = network.weight_count, rows * network.outputs
    return weights * min(weights, roots), weights * roots * min(weights, roots)


@dataclass
class Laplace(Minibatch):
    curvature: Literal["auto", "full", "kronecker", "last-layer"] = "auto"
    prior_precision: float | Literal["tuned"] = setting("tuned", gt=0, le=1e12)
    steps: int = setting(12_000, ge=1, le=MOST_STEPS)  # of all rounds together
    rounds: int = setting(6, ge=1, le=1000)

    brief: ClassVar[dict[str, int]] = {"steps": 40, "rounds": 2}

    def _is_full(self, network: Network, rows: int) -> bool:
        if self.curvature == "auto":
            return all(np.less_equal(np.array(_full_size(network, rows), float), _CHEAP_FULL))
        return self.curvature == "full"

    def _too_large(self, network: Network, rows: int) -> str | None:
        numbers = _full_size(network, rows)[0]
        if self.curvature == "full" and numbers > _MOST_FULL_NUMBERS:
            return (
                f"curvature = 'full' has {numbers:,} numbers for {network.architecture}, and the "
                f"limit is {_MOST_FULL_NUMBERS:,}. Use kronecker or last-layer."
            )
        return None

    def objection(self, spec: RunSpec) -> str | None:
        if self.rounds > self.steps:
            return f"steps = {self.steps} is too few to share among {self.rounds} rounds. Raise it."
        if spec.architecture.name and not spec.architecture.use:  # too large for any dataset
            return self._too_large(network_of(spec, 3), 1000)
        return None

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        cost, network = self._cost(spec, size, self.steps), network_of(spec, size.inputs)
        network = network.for_estimates
        if self._is_full(network, size.train_rows):
            numbers, products = _full_size(network, size.train_rows)
        else:
            layers = network.layers[self._first_tuned(network) :]
            numbers = sum(
                layer.columns**2 + layer.rows**2 * (not layer.is_lookup) for layer in layers
            )
            products = size.train_rows * (numbers + network.multiplication_count)
        flops = self.rounds * 10 * (products + numbers**1.5)
        return cost._replace(flops=cost.flops + flops, bytes=cost.bytes + 48 * numbers)

    def _first_layer(self, network: Network) -> int:
        """The first whose weights are uncertain. Lone vectors after the last matrix go with it."""
        matrices = [index for index, layer in enumerate(network.layers) if layer.rows > 1]
        return max(matrices, default=0) if self.curvature == "last-layer" else 0

    def _first_tuned(self, network: Network) -> int:
        """The first in the evidence. Left out, the others would overfit and σ would collapse."""
        return self._first_layer(network) if network.outputs > 1 else 0

    def _linearised(self, weights: np.ndarray, first: int, context: FitContext) -> "Linearised":
        from bnnbench.models.linearised import linearise

        return linearise(network_of(context.spec, context.inputs), weights, first, context)

    def _tune(
        self, walk: Walk, position: np.ndarray, context: FitContext, with_bases: bool
    ) -> tuple["list[Block]", float, float]:
        """The curvature at a position, with α and σ."""
        from bnnbench.models.torch_tools import full_precision, to_numpy

        problem, spec = walk.problem, context.spec
        x, y = problem.x, problem.y
        weights, first = problem.unpack(position)["weights"], self._first_tuned(problem.network)
        model = self._linearised(weights, first, context)
        with full_precision():
            blocks = model.curvature(x, self._is_full(model.network, len(y)), with_bases)
            errors = 0 if spec.classifies else np.square(to_numpy(model.outputs(x))[:, 0] - y).sum()
        z = np.where(problem.prior_sds > 0, position[walk.weights], 0)[-model.size :].astype(float)
        eigenvalues = np.concatenate([to_numpy(block.values).ravel() for block in blocks])
        evidence = Evidence(eigenvalues, z @ z, float(errors), len(y), self.temperature)
        given = self.prior_precision
        precisions = _PRECISION_RANGE if isinstance(given, str) else (given, given)
        low, high = np.multiply(_SIGMA_RANGE, y.std() or 1)
        sigmas = (low, high) if problem.likelihood.unknowns else (spec.sigma.value or 1,) * 2
        precision, sigma = evidence.likeliest([precisions, sigmas])
        return blocks[self._first_layer(model.network) - first :], precision, sigma

    def _rounds(self, walk: Walk, context: FitContext) -> tuple[Arrays, list[Task]]:
        """The first state, and the tasks up to the last mode."""
        problem, engine, first = walk.problem, walk.engine, walk.start()
        network, infers_sigma = problem.network, bool(problem.likelihood.unknowns)
        before = sum(
            rows * columns for rows, columns in network.shapes[: self._first_tuned(network)]
        )
        tuned = slice(before, network.weight_count)
        given = self.prior_precision
        first["precision"] = np.array([1.0 if isinstance(given, str) else given])

        def adjust(state: State, gradients: Array) -> Array:
            gradients[:, tuned] += (state["precision"] - 1) * state["positions"][:, tuned]
            return gradients

        def retune(state: State) -> None:
            position = engine.numpy(state["positions"])[0]
            _, precision, sigma = self._tune(walk, position, context, with_bases=False)
            state["precision"][0] = precision
            state["positions"][:, network.weight_count :] = math.log(sigma)

        tasks: list[Task] = []
        for index in range(self.rounds):
            tasks += [retune] if index and (infers_sigma or given == "tuned") else []
            steps = (self.steps + index) // self.rounds
            tasks += walk.optimise(steps, self.learning_rate, adjust=adjust)
        return first, tasks

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        from bnnbench.models.torch_tools import to_numpy

        if reason := self._too_large(network_of(context.spec, context.inputs), len(y)):
            raise ConfigError(reason)
        walk = self._walk(x, y, context)
        position = walk.run(*self._rounds(walk, context), context.monitor)["positions"][0]
        blocks, precision, sigma = self._tune(walk, position, context, with_bases=True)
        state = {
            f"{name}.{index}": to_numpy(values.float())
            for index, block in enumerate(blocks)
            for name, values in block._asdict().items()
            if values is not None
        }
        state["weights"] = walk.problem.unpack(position)["weights"].astype(np.float32)
        state["chosen_prior_precision"] = np.array(precision)
        self.restore(state | sigma_state(context.spec, sigma), context)

    def restore(self, state: Arrays, context: FitContext) -> None:
        import torch

        from bnnbench.models.curvature import Block, Posterior

        super().restore(state, context)
        spec, first = context.spec, self._first_layer(network_of(context.spec, context.inputs))
        model = self._linearised(state["weights"], first, context)

        def tensor(name: str) -> Array:
            return (
                torch.tensor(state[name], device=model.device).double() if name in state else None
            )

        count = sum(name.startswith("values.") for name in state)
        blocks = [Block(*(tensor(f"{n}.{index}") for n in Block._fields)) for index in range(count)]
        self._noise = float(state.get("sigma", 1)) ** 2
        weight, precision = 1 / (self._noise * self.temperature), state["chosen_prior_precision"]
        self._model, self._posterior = model, Posterior(blocks, weight, float(precision))
        self._offsets = None
        if spec.classifies:
            normals = torch.tensor(standard_draws(spec.seed, spec.evaluation.draws, model.size))
            each = (self._posterior.offsets(z.to(model.device)) for z in normals.split(8))
            self._offsets = torch.cat(list(each))

    def predict(self, x: np.ndarray) -> Predictive:
        """Regression has its variance exactly. Classes have draws of the linearised logits."""
        from bnnbench.models.torch_tools import full_precision, to_numpy

        with full_precision():
            f = self._model.outputs(x)
            if self._offsets is not None:
                logits = to_numpy(f + self._model.changes(x, self._offsets))
                return Categorical(f.shape[1]).predictive(logits)
            variances = self._model.variances(x, self._posterior)
        return Draws(to_numpy(f[:, 0].double()), to_numpy(variances), self._noise)
