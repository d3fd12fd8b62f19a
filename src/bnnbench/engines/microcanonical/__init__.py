"""Microcanonical Langevin chains: one definition, in `problem`, and the engines that run it."""

from bnnbench.core.specs import LabelledDataset, RunSpec
from bnnbench.engines.choice import Engine, likelihood_of


def _is_compiled(spec: RunSpec) -> bool:
    is_table = not isinstance(spec.dataset, LabelledDataset)
    return is_table and not spec.architecture.name and bool(likelihood_of(spec).kernel)


ENGINES = (
    Engine(
        "native",
        {"dynamics": "bnnbench.engines.compiled.microcanonical.engine:NativeEngine"},
        _is_compiled,
        "is for a perceptron whose likelihood has a kernel, and not for images or text",
        is_compiled=True,
    ),
    Engine("torch", {"dynamics": "bnnbench.engines.microcanonical.torch_engine:TorchEngine"}),
)
