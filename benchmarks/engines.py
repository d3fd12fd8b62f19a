"""One mean-field training step on one CPU thread: `native` against its rivals.

python -m benchmarks.engines [--rounds 5] [ARCHITECTURE ...]
"""

import argparse
import os
import time

# XLA has no setting for its threads, so the process is held to one core before anything loads.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}

import numpy as np
import torch

from benchmarks.jax_engine import JaxEngine
from benchmarks.problems import ARCHITECTURES, BATCH_SIZE, INPUTS, make_problem
from benchmarks.timing import Contestant, print_table, race, stepping, three_digits
from bnnbench.core.context import Context
from bnnbench.core.specs import Architecture
from bnnbench.engines.choice import choose
from bnnbench.engines.mean_field import ENGINES

_MATRIX_SIZE = 1024
# Each engine, at so many particles.
_RIVALS = [("native", 1), ("torch", 1), ("jax", 1), ("pyro", 1), ("native", 10), ("pyro", 10)]


def step_flops(architecture: Architecture) -> int:
    """Count the dense products' operations: means and variances, once forwards and twice back.

    The first layer has no gradient to pass back to its inputs.
    """
    first, *later = (rows * columns for rows, columns in architecture.layer_shapes(INPUTS))
    return 2 * 2 * BATCH_SIZE * (2 * first + 3 * sum(later))


def _multiplying(matrix: np.ndarray | torch.Tensor) -> Contestant:
    """Return a contestant whose units are floating-point operations."""
    return lambda: 2 * len(matrix @ matrix) ** 3


def _contestant(architecture: str, engine: str, particles: int) -> Contestant:
    """An epoch has the thesis's 20 batches, unless that would take seconds."""
    size = Architecture.parse(architecture).width
    batches = 2 if size > 64 or engine == "pyro" else 20
    problem = make_problem(architecture, engine, particles, batches)
    state = problem.initial_state()
    if engine == "jax":
        trainer = JaxEngine(problem, state)
    else:
        trainer = choose(ENGINES, problem.spec, "cpu").load("trainer")(problem, state, Context())
    epochs = 10 if size <= 32 and engine in ("native", "jax") else 1
    return stepping(trainer, batches, epochs)  # type: ignore[arg-type]


def measure(architecture: str, rounds: int) -> dict[str, str]:
    matrix = np.ones((_MATRIX_SIZE, _MATRIX_SIZE), np.float32)
    products = {"numpy": _multiplying(matrix), "mkl": _multiplying(torch.from_numpy(matrix))}
    engines = {
        f"{name} ×{count}": _contestant(architecture, name, count) for name, count in _RIVALS
    }
    seconds = race(engines | products, rounds, time.process_time)
    native, a_flop = seconds["native ×1"], min(seconds[name] for name in products)
    results = {f"{name}, ms": 1e3 * seconds[name] for name in engines}
    for rival in ("jax ×1", "torch ×1", "pyro ×1", "pyro ×10"):
        results[f"{rival} / native ×1"] = seconds[rival] / native
    results["pyro ×10 / native ×10"] = seconds["pyro ×10"] / seconds["native ×10"]
    results["matrix-product rate, GFLOP/s"] = 1e-9 / a_flop
    flops = step_flops(Architecture.parse(architecture))
    results["native ×1, % of that rate"] = 100 * flops * a_flop / native
    return {name: three_digits(value) for name, value in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=ARCHITECTURES)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    columns = [measure(architecture, options.rounds) for architecture in options.architectures]
    rows = {name: [column[name] for column in columns] for name in columns[0]}
    print_table(["one step (× particles)", *options.architectures], rows)


if __name__ == "__main__":
    main()
