"""Microcanonical Langevin chains: one definition, in `problem`, and the engines that run it."""

from bnnbench.core.specs import LabelledDataset
from bnnbench.engines.choice import Engine

ENGINES = (
    Engine(
        "native",
        {"dynamics": "bnnbench.engines.compiled.microcanonical.engine:NativeEngine"},
        lambda spec: not spec.architecture.name and not isinstance(spec.dataset, LabelledDataset),
        "is for a perceptron, and not for images or text",
        is_compiled=True,
    ),
    Engine("torch", {"dynamics": "bnnbench.engines.microcanonical.torch_engine:TorchEngine"}),
)
