"""A network of your own, for the ensembles, mfvi, MCMC, and any method that asks for one."""

from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, h):
        return h + self.inner(h)


def resnet(inputs, outputs, width=32, blocks=1):
    hidden = [Block(width) for _ in range(blocks)]
    return nn.Sequential(nn.Linear(inputs, width), *hidden, nn.Linear(width, outputs))
