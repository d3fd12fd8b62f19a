"""One step of the `torch` engine on a GPU: eager against graph replay. Needs only torch and NumPy.

python -m benchmarks.gpu
"""

import torch

from benchmarks.problems import ARCHITECTURES, make_problem
from benchmarks.timing import print_table, race, stepping, three_digits
from bnnbench.core.context import Context
from bnnbench.engines.mean_field.torch_engine import TorchEngine
from bnnbench.engines.torch_trainer import Step

_BATCHES = 20


class EagerEngine(TorchEngine):
    def compiled_step(self) -> Step:
        return self.step


def measure(architecture: str, particles: int, device: str) -> list[str]:
    """`run` ends by copying its losses to the host, so the times include all of the GPU's work."""
    problem = make_problem(architecture, "torch", particles, _BATCHES)
    contestants = {
        name: stepping(engine(problem, problem.initial_state(), Context(device)), _BATCHES, 5)
        for name, engine in (("eager", EagerEngine), ("graph", TorchEngine))
    }
    eager, graph = race(contestants, rounds=5).values()
    return [three_digits(value) for value in (1e3 * eager, 1e3 * graph, eager / graph)]


def main() -> None:
    if not torch.cuda.is_available():
        print("There is no GPU here, so eager steps and graph replay were not timed.")
        return
    rows = {
        f"{architecture} ×{particles}": measure(architecture, particles, "cuda")
        for architecture in ARCHITECTURES
        for particles in (1, 10)
    }
    print_table([torch.cuda.get_device_name(), "eager, ms", "graph, ms", "ratio"], rows)


if __name__ == "__main__":
    main()
