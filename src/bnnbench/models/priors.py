"""A run's prior, as one variance for each parameter."""

import numpy as np

from bnnbench.core.specs import LayerPrior, Prior, RunSpec
from bnnbench.models.networks import layer_shapes


def layer_priors(spec: RunSpec) -> list[LayerPrior]:
    prior, depth = spec.prior or Prior(), spec.architecture.depth
    return [*[prior.first, *[prior.hidden] * depth][:depth], prior.output]


def prior_variances(spec: RunSpec, inputs: int) -> np.ndarray:
    """Flat, in the order of `layer_shapes`. A bias that does not exist gets 0."""
    layers = []
    for prior, shape in zip(layer_priors(spec), layer_shapes(spec, inputs), strict=True):
        variances = np.full(shape, prior.weights / (shape[0] - 1 if prior.per_input else 1))
        variances[-1] = prior.biases
        layers.append(variances.ravel())
    return np.concatenate(layers)
