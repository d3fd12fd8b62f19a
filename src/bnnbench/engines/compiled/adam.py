"""A step of `engines.adam` on one vector of parameters, for kernels."""

from typing import Any

from bnnbench.compiling.compiler import inline
from bnnbench.compiling.simd import Vector, load, sqrt, store
from bnnbench.engines.adam import Betas


@inline
def adam_step(
    state: Any, at: Any, gradient: Vector, size: float, epsilon: float, betas: Betas
) -> Vector:
    """Update `parameters`, `first_moment` and `second_moment` at an index; return the first."""
    first = betas[0] * load(state.first_moment, at) + (1 - betas[0]) * gradient
    second = betas[1] * load(state.second_moment, at) + (1 - betas[1]) * gradient * gradient
    value = load(state.parameters, at) - size * first / (sqrt(second) + epsilon)
    store(state.first_moment, at, first)
    store(state.second_moment, at, second)
    store(state.parameters, at, value)
    return value
