"""Adam (Kingma and Ba 2015), for NumPy arrays and tensors alike. `compiled.adam` is for kernels.

Its bias corrections are folded into each step's size and ε, so that a step is

    m ← m + (1 − β₁)(g − m),    v ← v + (1 − β₂)(g² − v),    θ ← θ − size × m / (√v + ε).
"""

import numpy as np

from bnnbench.models.networks import Array

Betas = tuple[float, float]
_EPSILON = 1e-8


def step_factors(rate: Array, step: Array, betas: Betas) -> tuple[Array, Array]:
    """Return the size and ε of a step, which is counted from 0; or those of an array of steps."""
    first, root = 1 - betas[0] ** (step + 1), (1 - betas[1] ** (step + 1)) ** 0.5
    return rate * root / first, _EPSILON * root


def _move(mean: Array, toward: Array, share: float) -> None:
    if isinstance(mean, np.ndarray):
        mean += share * (toward - mean)
    else:
        mean.lerp_(toward, share)  # one pass over the memory, in place of three


def adam_step(
    parameters: Array,
    moments: tuple[Array, Array],
    gradient: Array,
    size: Array,
    epsilon: Array,
    betas: Betas,
) -> None:
    """Update the parameters and both moments in place. `size` may differ between parameters."""
    first, second = moments
    _move(first, gradient, 1 - betas[0])
    _move(second, gradient * gradient, 1 - betas[1])
    spread, change = second**0.5, size * first
    spread += epsilon
    change /= spread
    parameters -= change
