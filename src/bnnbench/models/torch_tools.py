"""Devices, seeds and conversions, for all that is written in PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from bnnbench.core.context import Context


def open_device(context: Context) -> torch.device:
    """Set PyTorch's threads, and make its results repeatable."""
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
    """Turn off TF32, in which recent GPUs convolve. Its three digits suffice only to train."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def derived_seed(*numbers: int) -> int:
    """Make one seed from several counters, so that no stream depends on an earlier one."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0] >> 1)


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """Return a copy on the host, which later steps leave alone."""
    return tensor.detach().cpu().numpy().copy()
