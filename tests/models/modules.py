"""Networks as a user would write them, and PyTorch's own activations."""

import torch
from torch import nn

from bnnbench.core.specs import Architecture, Params, Use

TORCH_ACTIVATIONS = {
    "relu": nn.ReLU(),
    "erf": torch.erf,
    "tanh": nn.Tanh(),
    "sigmoid": nn.Sigmoid(),
    "gelu": nn.GELU(),
    "silu": nn.SiLU(),
}


def own(name, **params):
    """The architecture that one of the functions below makes."""
    return Architecture(name=name, use=Use(f"{__file__}:{name}", params=Params(params)))


def perceptron(inputs, outputs):
    """The built-in 6-4, with tanh."""
    hidden = [nn.Linear(inputs, 6), nn.Tanh(), nn.Linear(6, 4), nn.Tanh()]
    return nn.Sequential(*hidden, nn.Linear(4, outputs))


def normalised(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 5), nn.LayerNorm(5), nn.Linear(5, outputs))


def without_biases(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 5, bias=False), nn.Tanh(), nn.Linear(5, outputs))


def frozen(inputs, outputs):
    features = nn.Linear(inputs, 5).requires_grad_(False)
    return nn.Sequential(features, nn.Tanh(), nn.Linear(5, outputs))


class _Block(nn.Sequential):
    def forward(self, h):
        return h + super().forward(h)


def residual(inputs, outputs, width=8):
    block = _Block(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(0.5))
    return nn.Sequential(nn.Linear(inputs, width), block, nn.Linear(width, outputs))


def convolutional(inputs, outputs):
    features = [nn.Unflatten(1, (1, inputs)), nn.Conv1d(1, 4, 2), nn.Tanh(), nn.Flatten()]
    return nn.Sequential(*features, nn.Linear(4 * (inputs - 1), outputs))


class _Recurrent(nn.Module):
    def __init__(self, kind, outputs):
        super().__init__()
        self.steps = getattr(nn, kind)(1, 2, num_layers=2, dropout=0.5, batch_first=True)
        self.head = nn.Linear(2, outputs)

    def forward(self, x):
        return self.head(self.steps(x[..., None])[0][:, -1])


def recurrent(inputs, outputs, kind="LSTM"):
    return _Recurrent(kind, outputs)


def attending(inputs, outputs):
    tokens = [nn.Unflatten(1, (inputs, 1)), nn.Linear(1, 4)]
    encoder = nn.TransformerEncoderLayer(4, 2, 3, activation="gelu", batch_first=True)
    return nn.Sequential(*tokens, encoder, nn.Flatten(), nn.Linear(4 * inputs, outputs))


def pooled(inputs, outputs, rest):
    """Another of these networks, on three averages of the inputs."""
    return nn.Sequential(nn.AdaptiveAvgPool1d(3), globals()[rest](3, outputs))


class _Scaled(nn.Linear):
    def forward(self, x):
        return super().forward(x) * torch.tensor([2.0], device=x.device)


def uncapturable(inputs, outputs):
    """It copies from the host in every pass, which a CUDA graph cannot record."""
    return _Scaled(inputs, outputs)


def batch_normalised(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 5), nn.BatchNorm1d(5), nn.Linear(5, outputs))


def all_frozen(inputs, outputs):
    return nn.Linear(inputs, outputs).requires_grad_(False)


def too_wide(inputs, outputs):
    return nn.Linear(inputs, outputs + 1)


def not_a_module(inputs, outputs):
    return [nn.Linear(inputs, outputs)]
