"""The linearised Laplace approximation (MacKay 1992; Immer et al. 2021; Daxberger et al. 2021).

Around the mode z, in units of the prior's SDs, the weights have the precision H / (σ² T) + α. H is
the Gauss-Newton curvature, with eigenvalues λ, and α multiplies the precision of the grid's prior.
Up to a constant, the log of the marginal likelihood is

    −(Σ errors² / 2σ² + rows × log σ) / T − α ‖z‖² / 2 − Σ log(1 + λ / (σ² T α)) / 2.

Each round trains towards the mode, and then maximises this over α and σ. Classes have no σ.

`kronecker` is KFAC for a perceptron, with each layer's biases in its block. For any other network,
a block is the Kronecker product with the same partial traces. These are sampled where rows ×
outputs × weights is above 2³⁰, and a factor whose side is above 5,000 keeps only its diagonal.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays, as_array
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import RunSpec, Size
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.engines.posterior.walk import State, Walk
from bnnbench.engines.stages import Stage
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.minibatch import (
    LEAST_SIGMA,
    MOST_STEPS,
    Minibatch,
    first_positions,
    standard_draws,
)
from bnnbench.models.networks import Array, Network

if TYPE_CHECKING:
    from bnnbench.models.curvature import Eigenbasis, WeightCovariance
    from bnnbench.models.linearised import Linearised

_PRECISION_RANGE = (1e-6, 1e6)
_SIGMA_RANGE = (LEAST_SIGMA, 10)  # in SDs of the target
_MOST_FULL_NUMBERS = 2 * 10**8  # in a full curvature's eigenvectors
_CHEAP_FULL = (4e6, 1e10)  # `auto` is full up to these: its numbers, and its multiplications


class Evidence(NamedTuple):
    """The statistics of a fit from which the marginal likelihood is computed."""

    eigenvalues: np.ndarray
    norm: float  # ‖z‖²
    errors: float  # the sum of their squares
    rows: int
    temperature: float

    def loss(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Return −log evidence and its gradient by log α and log σ, in which it is convex."""
        precision, noise = math.exp(logs[0]), math.exp(2 * logs[1]) * self.temperature
        ratios, rows = self.eigenvalues / (noise * precision), self.rows / self.temperature
        determined = (ratios / (1 + ratios)).sum()  # MacKay's effective number of weights
        misfit, penalty = self.errors / noise, precision * self.norm
        loss = (misfit + penalty + np.log1p(ratios).sum()) / 2 + rows * logs[1]
        return loss, np.array([(penalty - determined) / 2, rows - misfit - determined])

    def likeliest(self, bounds: list[tuple[float, float]]) -> np.ndarray:
        """Return the likeliest α and σ, each within its bounds."""
        from scipy.optimize import minimize  # slow to load, and planning does without

        logs, options = np.log(bounds), {"ftol": 1e-13}
        found = minimize(self.loss, logs.mean(axis=1), jac=True, bounds=logs, options=options)
        return np.exp(found.x)


def _full_size(network: Network, rows: int) -> tuple[int, int]:
    """Return how many numbers a full curvature keeps, and how many multiplications make it."""
    weights, roots = network.weight_count, rows * network.outputs
    return weights * min(weights, roots), weights * roots * min(weights, roots)


def _noise(state: Arrays, context: FitContext) -> float:
    return float(state.get("sigma", context.sigma or 1)) ** 2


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
            return self._too_large(self.network_for(spec, 3), 1000)
        return None

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        cost, network = self._cost(spec, size, self.steps), self.network_for(spec, size.inputs)
        network = network.for_estimates
        if self._is_full(network, size.train_rows):
            numbers, products = _full_size(network, size.train_rows)
        else:
            layers = network.layers[self._first_tuned(network, spec) :]
            numbers = sum(
                layer.columns**2 + layer.rows**2 * (not layer.is_lookup) for layer in layers
            )
            products = size.train_rows * (numbers + network.multiplication_count)
        flops = self.rounds * 10 * (products + numbers**1.5)
        return cost._replace(flops=cost.flops + flops, bytes=cost.bytes + 48 * numbers)

    def _first_layer(self, network: Network) -> int:
        """Return the first uncertain layer. Lone vectors after the last matrix go with it."""
        matrices = [index for index, layer in enumerate(network.layers) if layer.rows > 1]
        return max(matrices, default=0) if self.curvature == "last-layer" else 0

    def _first_tuned(self, network: Network, spec: RunSpec) -> int:
        """Return the first layer in the evidence. Layers left out overfit, and collapse any σ."""
        return 0 if self.noise_model(spec).takes("sigma") else self._first_layer(network)

    def _linearised(self, weights: np.ndarray, first: int, context: FitContext) -> "Linearised":
        from bnnbench.models.linearised import linearise

        network, likelihood = (
            self.network_for(context.spec, context.inputs),
            self.noise_model(context.spec),
        )
        return linearise(network, likelihood, weights, first, context)

    def _tune(
        self, walk: Walk, position: np.ndarray, context: FitContext, with_bases: bool
    ) -> tuple["list[Eigenbasis]", float, float]:
        """Return the curvature at a position, with the likeliest α and σ."""
        posterior, spec = walk.posterior, context.spec
        x, y, first = posterior.x, posterior.y, self._first_tuned(posterior.network, spec)
        model = self._linearised(posterior.unpack(position)["weights"], first, context)
        blocks = model.curvature(x, self._is_full(model.network, len(y)), with_bases)
        errors, sigmas = 0.0, np.full(2, spec.sigma.value or 1.0)
        if posterior.likelihood.unknowns:
            errors = np.square(model.outputs(x)[:, 0] - y).sum()
            sigmas = np.multiply(_SIGMA_RANGE, y.std() or 1)
        z = (position[walk.weights] * (posterior.prior_sds > 0))[-model.size :].astype(float)
        eigenvalues = np.concatenate([as_array(block.values).ravel() for block in blocks])
        evidence = Evidence(eigenvalues, z @ z, float(errors), len(y), self.temperature)
        given = self.prior_precision
        precisions = _PRECISION_RANGE if isinstance(given, str) else (given, given)
        precision, sigma = evidence.likeliest([precisions, tuple(sigmas)])
        return blocks[self._first_layer(model.network) - first :], precision, sigma

    def _rounds(self, walk: Walk, context: FitContext) -> list[Stage[State]]:
        """Return the stages up to the last mode."""
        network = walk.posterior.network
        fixed = network.layers[: self._first_tuned(network, context.spec)]
        tuned = slice(sum(layer.rows * layer.columns for layer in fixed), network.weight_count)

        def adjust(state: State, gradients: Array) -> Array:
            gradients[:, tuned] += (state["precision"] - 1) * state["positions"][:, tuned]
            return gradients

        def retune(state: State) -> None:
            position = walk.potential.numpy(state["positions"])[0]
            _, state["precision"][0], sigma = self._tune(walk, position, context, with_bases=False)
            state["positions"][:, network.weight_count :] = math.log(sigma)

        stages: list[Stage[State]] = []
        for index in range(self.rounds):
            if index and (walk.posterior.likelihood.unknowns or self.prior_precision == "tuned"):
                stages.append(walk.once(retune))
            steps = (self.steps + index) // self.rounds
            stages.append(walk.optimise(steps, self.learning_rate, adjust=adjust))
        return stages

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        if reason := self._too_large(self.network_for(context.spec, context.inputs), len(y)):
            raise ConfigError(reason)
        walk, given = self._walk(x, y, context), self.prior_precision
        first = {
            "positions": first_positions(walk.posterior),
            "precision": np.array([1.0 if isinstance(given, str) else given]),
        }
        position = walk.run(first, self._rounds(walk, context), context.monitor)["positions"][0]
        blocks, precision, sigma = self._tune(walk, position, context, with_bases=True)
        state = {
            f"{name}.{index}": as_array(values.float())
            for index, block in enumerate(blocks)
            for name, values in block._asdict().items()
            if values is not None
        }
        state["weights"] = walk.posterior.unpack(position)["weights"].astype(np.float32)
        state["chosen_prior_precision"] = np.array(precision)
        if walk.posterior.likelihood.unknowns:
            state["sigma"] = np.array(sigma)
        self.restore(state, context)

    def gaussian(self, state: Arrays, context: FitContext) -> "tuple[Linearised, WeightCovariance]":
        """Return the network linearised at a state's mode, and the covariance of its weights."""
        from bnnbench.models.curvature import Eigenbasis, WeightCovariance

        first = self._first_layer(self.network_for(context.spec, context.inputs))
        model = self._linearised(state["weights"], first, context)
        count = sum(name.startswith("values.") for name in state)
        stored = ([state.get(f"{n}.{index}") for n in Eigenbasis._fields] for index in range(count))
        blocks = [Eigenbasis.of_arrays(arrays, model.device) for arrays in stored]
        weight = 1 / (_noise(state, context) * self.temperature)
        return model, WeightCovariance(blocks, weight, float(state["chosen_prior_precision"]))

    def _predictor(self, state: Arrays, context: FitContext) -> Callable[[np.ndarray], Predictive]:
        """Predict with the exact variance for least squares, and otherwise by linearised draws."""
        (model, covariance), noise = self.gaussian(state, context), _noise(state, context)
        if model.likelihood.is_least_squares:
            return lambda x: Draws(
                model.outputs(x)[:, 0].astype(float), model.variances(x, covariance), noise
            )
        normals = standard_draws(context.seed, context.spec.evaluation.draws, model.size)
        offsets = covariance.offsets(normals)
        return lambda x: model.likelihood.predictive(model.outputs(x) + model.changes(x, offsets))

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        model, covariance = self.gaussian(self._state, self._context)
        likelihood = model.likelihood.given(sigma=math.sqrt(_noise(self._state, self._context)))
        normals = np.random.default_rng(seed).standard_normal((n, model.size), np.float32)
        draws = model.outputs(x) + model.changes(x, covariance.offsets(normals))
        return (likelihood.predictive(each[None]) for each in draws)
