"""Networks trained side by side: one definition, in `problem`, and the engines that run it."""

from bnnbench.engines.choice import Engine

ENGINES = (
    Engine(
        "native",
        {"trainer": "bnnbench.engines.compiled.ensembles.engine:native_engine"},
        lambda spec: not spec.architecture.name and not spec.classes,
        "is for regression with a perceptron, such as 1x50 or 64-32",
        is_compiled=True,
    ),
    Engine("torch", {"trainer": "bnnbench.engines.ensembles.torch_engine:TorchEngine"}),
)
