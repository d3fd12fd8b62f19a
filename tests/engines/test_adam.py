"""Adam for arrays, for tensors and for kernels, against PyTorch's own."""

from typing import NamedTuple

import numba
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from bnnbench.compiling.simd import LANES, load
from bnnbench.engines.adam import adam_step, step_factors
from bnnbench.engines.compiled import adam

BETAS = (0.8, 0.95)


class Moving(NamedTuple):
    parameters: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray


def on_arrays(state, gradient, size, epsilon):
    adam_step(state[0], state[1:], gradient, size, epsilon, BETAS)


def on_tensors(state, gradient, size, epsilon):
    on_arrays([*map(torch.from_numpy, state)], torch.from_numpy(gradient), size, epsilon)


@numba.njit
def in_a_kernel(state, gradient, size, epsilon):
    adam.adam_step(state, 0, load(gradient, 0), size, epsilon, BETAS)


@pytest.mark.parametrize("take_step", [on_arrays, on_tensors, in_a_kernel])
def test_steps_are_those_of_pytorch(take_step):
    """The smallest gradients are below ε, so that its bias correction counts too."""
    scales = np.geomspace(1e-10, 10, LANES)
    gradients = (scales * np.random.default_rng(0).normal(size=(20, LANES))).astype(np.float32)
    ours, theirs = Moving(*np.zeros((3, LANES), np.float32)), torch.zeros(LANES)
    optimiser = torch.optim.Adam([theirs], 0.1, BETAS)
    for step, gradient in enumerate(gradients):
        theirs.grad = torch.tensor(gradient)
        optimiser.step()
        take_step(ours, gradient, *step_factors(0.1, step, BETAS))
        assert_allclose(ours.parameters, theirs, atol=1e-6)
