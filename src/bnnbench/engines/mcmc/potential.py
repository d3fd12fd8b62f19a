"""The negative log posterior that the chains explore, in float64.

A position holds each weight in units of its prior SD, so that every prior is N(0, 1), and then
log σ if σ is inferred. With the Gamma(1, 1) prior and the Jacobian of the logarithm,

    U = ‖z‖² / 2 + ‖y − f(x)‖² / 2σ² + N log σ + (σ − log σ).
"""

import math

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.core.splits import Split
from bnnbench.engines.compiled.mcmc.energy import ACTIVATIONS, Model, energy
from bnnbench.models.priors import prior_variances


class Potential:
    def __init__(self, split: Split, spec: RunSpec) -> None:
        rows, inputs = split.x.shape
        variances = prior_variances(spec, inputs)
        shapes = np.array(spec.architecture.layer_shapes(inputs))
        sizes = shapes.prod(axis=1)
        given = np.ones((len(shapes), shapes[:, 0].max(), rows))
        given[0, :inputs] = split.x.T
        self.model = Model(
            y=np.array(split.y, np.float64),
            sigma=float(spec.sigma.value or 0),
            activation=ACTIVATIONS.index(spec.activation),
            layers=np.column_stack([sizes.cumsum() - sizes, shapes]),
            free=np.flatnonzero(variances),
            prior_sds=np.sqrt(variances[variances > 0], dtype=np.float64),
            weights=np.zeros(len(variances)),
            d_weights=np.zeros(len(variances)),
            given=given,
            deltas=np.zeros((len(shapes), shapes[:, 1].max(), rows)),
            spare=np.zeros(rows),
        )

    def start(self, random: np.random.Generator) -> np.ndarray:
        """Weights from the prior, which spreads the chains; σ as if they explained nothing."""
        z = random.standard_normal(len(self.model.free))
        return z if self.model.sigma else np.append(z, math.log(self.model.y.std() or 1))

    def unpack(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and σ of each position."""
        model, shape = self.model, positions.shape[:-1]
        weights = np.zeros((*shape, len(model.weights)))
        weights[..., model.free] = positions[..., : len(model.free)] * model.prior_sds
        return weights, np.full(shape, model.sigma) if model.sigma else np.exp(positions[..., -1])

    def value(self, position: np.ndarray) -> float:
        return energy(self.model, position, np.empty(0))

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty_like(position)
        return energy(self.model, position, gradient), gradient
