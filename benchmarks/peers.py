"""The packages of the methods' authors, and our networks in the form that they take."""

import importlib
import sys
import warnings
from types import ModuleType

import numpy as np
import torch
from torch import nn

from bnnbench.models.networks import Network


def import_peer(name: str) -> ModuleType:
    """Without their warnings about PyTorch's deprecations."""
    # laplace-torch loads torchvision, and uses none of it. This part of PyPI's torchvision cannot
    # be loaded beside a CPU build of PyTorch, and serves only `torch.compile`.
    unused = "torchvision._meta_registrations"
    sys.modules.setdefault(unused, ModuleType(unused))
    with warnings.catch_warnings(action="ignore"):
        return importlib.import_module(name)


def as_sequential(
    network: Network, weights: np.ndarray, activation: nn.Module, biases: bool = True
) -> nn.Sequential:
    """A perceptron with these weights."""
    parts = []
    for layer in network.split(torch.tensor(weights, dtype=torch.float32)):
        linear = nn.Linear(len(layer) - 1, layer.shape[1], bias=biases)
        linear.weight.data = layer[:-1].T.contiguous()
        if biases:
            linear.bias.data = layer[-1].clone()
        parts += [linear, activation]
    return nn.Sequential(*parts[:-1])
