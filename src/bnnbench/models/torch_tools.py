"""What the methods that are written in PyTorch share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from bnnbench.methods.interface import Context

ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "relu": torch.relu,
    "erf": torch.erf,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}


def open_device(context: Context) -> torch.device:
    torch.set_num_threads(context.threads)
    torch.set_flush_denormal(True)
    device = torch.device(context.device)
    if device.type == "cuda":
        # Else some gradients are summed in no fixed order, and a graph fails its check.
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return device


@contextmanager
def full_precision() -> Iterator[None]:
    """Recent GPUs convolve in TF32, whose three digits are enough only for training."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def derived_seed(*numbers: int) -> int:
    """One seed from several counters, so that no stream depends on an earlier one."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0] >> 1)


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


def split_layers(flat: torch.Tensor, shapes: list[tuple[int, int]]) -> list[torch.Tensor]:
    """View the last dimension as one (fan-in + 1, fan-out) matrix a layer."""
    pieces = flat.split([rows * columns for rows, columns in shapes], dim=-1)
    return [piece.unflatten(-1, shape) for piece, shape in zip(pieces, shapes, strict=True)]


def affine(h: torch.Tensor, layer: torch.Tensor) -> torch.Tensor:
    return h @ layer[..., :-1, :] + layer[..., -1:, :]
