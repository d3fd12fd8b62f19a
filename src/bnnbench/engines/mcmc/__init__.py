"""Markov chains over the weights: one potential, computed in two ways, and Pyro's kernels."""

from bnnbench.engines.choice import Engine

ENGINES = (
    Engine(
        "native",
        {"potential": "bnnbench.engines.mcmc.potential:CompiledPotential"},
        lambda spec: (
            not spec.architecture.name and spec.is_plain and "temperature" not in spec.params
        ),
        is_compiled=True,
    ),
    Engine("torch", {"potential": "bnnbench.engines.mcmc.potential:TorchPotential"}),
)
