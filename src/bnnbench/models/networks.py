"""A run's network: its layers, their prior, and the forward pass of a perceptron.

Every layer is a (fan-in + 1, fan-out) matrix with the biases as its last row, and a network's
parameters are its layers one after another in one vector. A convolution's fan-in is its window, and
an embedding's is the vocabulary. The functions here take NumPy arrays and PyTorch tensors alike,
so that a fitted perceptron predicts without PyTorch.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bnnbench.core.benchmarks import BENCHMARKS, VOCABULARY_SIZE
from bnnbench.core.specs import Architecture, LabelledDataset, LayerPrior, Prior, RunSpec

Array = Any  # of NumPy or of PyTorch

KERNEL = 3
# The channels of `convnet`'s convolutions. A pool follows each block, and the last is to 1×1.
BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512))
EMBEDDING, TEXT_FILTERS = 20, 50
_STAND_IN = Architecture(3, 128)  # for the size of a user's network, which planning does not build


def _erf(z: Array) -> Array:
    if not isinstance(z, np.ndarray):
        return z.erf()
    from scipy.special import erf  # slow to load, and most jobs do without

    return erf(z)


def _sigmoid(z: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * z) if isinstance(z, np.ndarray) else z.sigmoid()


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: np.maximum(z, 0) if isinstance(z, np.ndarray) else z.relu(),
    "erf": _erf,
    "tanh": lambda z: np.tanh(z) if isinstance(z, np.ndarray) else z.tanh(),
    "sigmoid": _sigmoid,
    "gelu": lambda z: 0.5 * z * (1 + _erf(z / math.sqrt(2))),
    "silu": lambda z: z * _sigmoid(z),
}


class Layer(NamedTuple):
    rows: int  # 1 for a lone vector, such as a normalisation's gains
    columns: int
    positions: int = 1  # how often it applies to one input
    is_lookup: bool = False
    has_biases: bool = True


def affine(h: Array, layer: Array) -> Array:
    """Apply one layer. Leading dimensions hold several networks, and broadcast."""
    return h @ layer[..., :-1, :] + layer[..., -1:, :]


def _convolutions(channels: int, size: int) -> list[Layer]:
    found = []
    for pools, block in enumerate(BLOCKS):
        for width in block:
            found.append(Layer(KERNEL**2 * channels + 1, width, (size >> pools) ** 2))
            channels = width
    return found


@dataclass(frozen=True)
class Network:
    architecture: Architecture
    activation: str
    input_shape: tuple[int, ...]  # of one row, before it is flattened
    outputs: int = 1
    prior: Prior = field(default_factory=Prior)
    seed: int = 0  # under which a user's network is built

    @classmethod
    def of(cls, spec: RunSpec, inputs: int, outputs: int = 1) -> Self:
        shape: tuple[int, ...] = (inputs,)
        benchmark = isinstance(spec.dataset, LabelledDataset) and BENCHMARKS[spec.dataset.benchmark]
        # A method may make inputs of its own, but a convnet or a textnet reads the benchmark's.
        is_fixed = spec.architecture.name and not spec.architecture.use
        if benchmark and (is_fixed or benchmark.inputs == inputs):
            shape = benchmark.shape
        prior = spec.prior or Prior()
        return cls(spec.architecture, spec.activation, shape, outputs, prior, spec.seed)

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def for_estimates(self) -> "Network":
        """A network of about this size whose layers are known without PyTorch."""
        return replace(self, architecture=_STAND_IN) if self.architecture.use else self

    @cached_property
    def layers(self) -> list[Layer]:
        architecture = self.architecture
        if architecture.use:
            from bnnbench.models.user_networks import flattened

            module = flattened(architecture.use, self.inputs, self.outputs, self.seed, "cpu")
            return [Layer(n, m, has_biases=has_biases) for n, m, has_biases in module.layers]
        if not architecture.name:
            return [Layer(*shape) for shape in architecture.layer_shapes(self.inputs, self.outputs)]
        if architecture.name == "convnet":
            hidden = _convolutions(*self.input_shape[:2])
        else:
            hidden = [
                Layer(VOCABULARY_SIZE + 1, EMBEDDING, self.inputs, is_lookup=True),
                Layer(KERNEL * EMBEDDING + 1, TEXT_FILTERS, self.inputs - KERNEL + 1),
            ]
        width = architecture.width
        return [*hidden, Layer(hidden[-1].columns + 1, width), Layer(width + 1, self.outputs)]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(layer.rows, layer.columns) for layer in self.layers]

    @property
    def weight_count(self) -> int:
        """The number of parameters, biases included."""
        return sum(layer.rows * layer.columns for layer in self.layers)

    @property
    def unit_count(self) -> int:
        """The number of hidden activations for one input."""
        return sum(layer.columns * layer.positions for layer in self.layers[:-1])

    @property
    def multiplication_count(self) -> int:
        """The number of multiplications in the forward pass of one input."""
        products = (layer for layer in self.layers if not layer.is_lookup)
        return sum(layer.rows * layer.columns * layer.positions for layer in products)

    @property
    def layer_priors(self) -> list[LayerPrior]:
        """Each layer's prior. The first and the last layer with weights have their own."""
        weighted = [index for index, layer in enumerate(self.layers) if layer.rows > 1] or [0]
        roles = {weighted[0]: self.prior.first, weighted[-1]: self.prior.output}
        return [roles.get(index, self.prior.hidden) for index in range(len(self.layers))]

    def prior_variances(self) -> np.ndarray:
        """Return each parameter's prior variance, which is 0 for a bias that does not exist."""
        pieces = []
        for prior, layer in zip(self.layer_priors, self.layers, strict=True):
            fan_in = max(layer.rows - 1, 1) if prior.per_input else 1
            variances = np.full((layer.rows, layer.columns), prior.weights / fan_in)
            variances[-1] = prior.biases * layer.has_biases
            pieces.append(variances.ravel())
        return np.concatenate(pieces)

    def fan_in_variances(self) -> np.ndarray:
        """Return the usual starting weights' variances. A lone vector starts near its own value."""
        return np.concatenate([np.full(n * m, 1 / n if n > 1 else 1e-4) for n, m in self.shapes])

    def split(self, parameters: Array) -> list[Array]:
        """View the last dimension as one matrix a layer."""
        sizes = [rows * columns for rows, columns in self.shapes]
        if isinstance(parameters, np.ndarray):
            pieces = np.split(parameters, np.cumsum(sizes)[:-1], axis=-1)
        else:
            pieces = parameters.split(sizes, dim=-1)
        lead = parameters.shape[:-1]
        return [p.reshape(*lead, *shape) for p, shape in zip(pieces, self.shapes, strict=True)]

    def features(
        self,
        h: Array,
        hidden: Sequence[Any],
        dense: Callable[[Array, Any], Array] = affine,
        thin: Callable[[Array, int], Array] | None = None,
    ) -> Array:
        """Pass `h` through dense hidden layers. This is the forward pass that all callers share.

        `dense` applies one layer, in whatever form the caller has it, and `thin` may change the
        activations of the layer with the given index.
        """
        for index, layer in enumerate(hidden):
            h = ACTIVATIONS[self.activation](dense(h, layer))
            h = thin(h, index) if thin else h
        return h
