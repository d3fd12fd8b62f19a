"""Networks trained side by side: one definition, in `problem`, and the engines that run it."""

from bnnbench.core.specs import RunSpec
from bnnbench.engines.choice import Engine


def _suits_native(spec: RunSpec) -> bool:
    is_shallow = (spec.architecture.depth, spec.activation) == (1, "relu")
    if (
        is_shallow
        and (not spec.is_plain or "beta" in spec.params)
        and spec.training.engine != "native"
    ):
        return False  # `auto` leaves these to `torch`, so that they keep their numbers
    return not spec.architecture.name and not spec.classes


ENGINES = (
    Engine(
        "native",
        {"trainer": "bnnbench.engines.compiled.ensembles.engine:native_engine"},
        _suits_native,
        "is for regression with a perceptron, such as 1x50 or 64-32",
        is_compiled=True,
    ),
    Engine("torch", {"trainer": "bnnbench.engines.ensembles.torch_engine:TorchEngine"}),
)
