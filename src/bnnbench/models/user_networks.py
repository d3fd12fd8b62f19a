"""A user's `torch.nn.Module`, as a function of one vector of parameters like any other network.

A module's `weight` and `bias` are one layer. Any other matrix is a layer without biases. Any other
vector, such as a normalisation's gains, is a row of biases that is added to its initial value.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache

import torch
from torch import nn

from bnnbench.core.context import seeded
from bnnbench.core.errors import UserCodeError
from bnnbench.core.specs import Use
from bnnbench.core.usercode import blamed, calling

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def build(use: Use, inputs: int, outputs: int) -> nn.Module:
    """Return the module that the user's function makes, with new initial weights each time."""
    with calling(use, inputs, outputs) as module:
        if not isinstance(module, nn.Module):
            raise UserCodeError(f"it must return a torch.nn.Module, not {type(module).__name__}.")
    return module


@contextmanager
def _without_cudnn(recurrent: Sequence[nn.RNNBase]) -> Iterator[None]:
    """Run a module that has recurrent layers on PyTorch's own kernels.

    cuDNN's refuse a backward pass in evaluation mode, and have no second derivative in any mode.
    """
    before = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
        # A layer holds on to the weights that it last ran with. They would keep this step's
        # autograd graph and its stream alive, into the capture of a later step.
        for layer in recurrent:
            layer._update_flat_weights()
    finally:
        torch.backends.cudnn.enabled = before


class Flattened:
    """A module in evaluation mode, so any dropout is off, which is run with given weights."""

    def __init__(
        self,
        use: Use,
        inputs: int,
        outputs: int,
        seed: int,
        device: str,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        with seeded(seed):
            self._module = build(use, inputs, outputs).to(device, dtype).eval()
        self._use, self._outputs, self._subject = use, outputs, f"{use.reference} failed"
        self._tensors = {n: p for n, p in self._module.named_parameters() if p.requires_grad}
        self._module.requires_grad_(False)
        self._recurrent = [part for part in self._module.modules() if isinstance(part, nn.RNNBase)]
        self._names: list[tuple[str | None, str | None]] = []  # of each layer's weights and biases
        self.layers: list[tuple[int, int, bool]] = []  # rows, columns, and whether it has biases
        left = dict(self._tensors)
        with blamed(self._subject, use):
            if any(isinstance(part, _BATCH_NORMS) for part in self._module.modules()):
                raise UserCodeError(
                    "it has batch normalisation, whose statistics belong to one set of weights, "
                    "and this method has many. Use torch.nn.LayerNorm."
                )
            if not left:
                raise UserCodeError("it has no parameters to train.")
        while left:
            tensor = left.pop(name := next(iter(left)))
            if tensor.ndim < 2:
                self._names.append((None, name))
                self.layers.append((1, tensor.numel(), True))
                continue
            bias = name.removesuffix("weight") + "bias"
            has_biases = bias in left and left[bias].shape == tensor.shape[:1]
            self._names.append((name, bias if has_biases and left.pop(bias) is not None else None))
            self.layers.append((tensor[0].numel() + 1, len(tensor), has_biases))

    def __call__(self, layers: Sequence[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
        """Return one network's (rows, outputs), given a matrix for each of its layers."""
        values = {}
        for (weights, biases), layer in zip(self._names, layers, strict=True):
            if weights:
                values[weights] = layer[:-1].mT.reshape(self._tensors[weights].shape)
            if biases:
                given = layer[-1].view(self._tensors[biases].shape)
                values[biases] = given if weights else given + self._tensors[biases]
        shape = (len(x), self._outputs)
        kernels = _without_cudnn(self._recurrent) if self._recurrent else nullcontext()
        with blamed(self._subject, self._use), kernels:
            f = torch.func.functional_call(self._module, values, (x,))
            if f.shape != shape and (*f.shape, 1) != shape:
                raise UserCodeError(
                    f"its output must be (rows, outputs), here {shape}, not {tuple(f.shape)}."
                )
        return f.reshape(shape)


flattened = cache(Flattened)  # so each is built once for a device and a precision
