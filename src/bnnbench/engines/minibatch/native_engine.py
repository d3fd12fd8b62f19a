"""The `native` engine: NumPy arrays, and a compiled gradient."""

from collections.abc import Callable

import numpy as np

from bnnbench.core.context import Context
from bnnbench.engines.compiled.microcanonical.engine import NativeEngine
from bnnbench.engines.microcanonical.problem import Problem


class NativeGradients:
    def __init__(self, problem: Problem, context: Context) -> None:
        self.potential = NativeEngine(problem, context).potential

    def array(self, values: np.ndarray) -> np.ndarray:
        return np.array(values, np.float64 if values.dtype.kind == "f" else None)

    def numpy(self, values: np.ndarray) -> np.ndarray:
        return values.copy()

    def normals(self, *seeds: int) -> Callable[[np.ndarray], np.ndarray]:
        random = np.random.default_rng(seeds)
        return lambda like: random.standard_normal(like.shape)
