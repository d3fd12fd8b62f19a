"""The layers of a run's network. Planning imports this module, so it does without NumPy.

Every layer is a (fan-in + 1, fan-out) matrix with the biases as its last row. A convolution's
fan-in is its window, and an embedding's is the vocabulary.
"""

from typing import NamedTuple

from bnnbench.core.benchmarks import BENCHMARKS, VOCABULARY_SIZE
from bnnbench.core.specs import LabelledDataset, RunSpec

KERNEL = 3
# The channels of `convnet`'s convolutions. A pool follows each block, and the last is to 1×1.
BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512))
EMBEDDING, TEXT_FILTERS = 20, 50


class Layer(NamedTuple):
    rows: int
    columns: int
    positions: int = 1  # how often it applies to one input
    is_lookup: bool = False


def output_count(spec: RunSpec) -> int:
    if isinstance(spec.dataset, LabelledDataset):
        return len(BENCHMARKS[spec.dataset.benchmark].classes)
    return 2 if spec.method == "deep-ensemble" else 1


def input_shape(spec: RunSpec) -> tuple[int, ...]:
    assert isinstance(spec.dataset, LabelledDataset)
    return BENCHMARKS[spec.dataset.benchmark].shape


def _convolutions(channels: int, size: int) -> list[Layer]:
    found = []
    for pools, block in enumerate(BLOCKS):
        for width in block:
            found.append(Layer(KERNEL**2 * channels + 1, width, (size >> pools) ** 2))
            channels = width
    return found


def layers(spec: RunSpec, inputs: int) -> list[Layer]:
    architecture = spec.architecture
    if architecture.name == "convnet":
        hidden = _convolutions(*input_shape(spec)[:2])
    elif architecture.name == "textnet":
        hidden = [
            Layer(VOCABULARY_SIZE + 1, EMBEDDING, inputs, is_lookup=True),
            Layer(KERNEL * EMBEDDING + 1, TEXT_FILTERS, inputs - KERNEL + 1),
        ]
    else:
        *dense, (rows, _) = architecture.layer_shapes(inputs)
        return [*(Layer(*shape) for shape in dense), Layer(rows, output_count(spec))]
    width = architecture.width
    return [*hidden, Layer(hidden[-1].columns + 1, width), Layer(width + 1, output_count(spec))]


def layer_shapes(spec: RunSpec, inputs: int) -> list[tuple[int, int]]:
    return [(layer.rows, layer.columns) for layer in layers(spec, inputs)]


def weight_count(spec: RunSpec, inputs: int) -> int:
    """Of one network, biases included."""
    return sum(layer.rows * layer.columns for layer in layers(spec, inputs))


def unit_count(spec: RunSpec, inputs: int) -> int:
    """The hidden activations of one network for one input."""
    return sum(layer.columns * layer.positions for layer in layers(spec, inputs)[:-1])


def multiplication_count(spec: RunSpec, inputs: int) -> int:
    """Of one network for one input, forwards."""
    products = (layer for layer in layers(spec, inputs) if not layer.is_lookup)
    return sum(layer.rows * layer.columns * layer.positions for layer in products)
