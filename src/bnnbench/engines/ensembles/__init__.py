"""Networks trained side by side: one definition, in `problem`, and the engines that run it."""

from bnnbench.engines.choice import Engine

ENGINES = (
    Engine(
        "native",
        {"trainer": "bnnbench.engines.compiled.ensembles.engine:NativeEngine"},
        lambda spec: (spec.activation, spec.architecture.depth, spec.classes) == ("relu", 1, []),
        "is for regression, with one hidden layer of ReLUs",
        is_compiled=True,
    ),
    Engine("torch", {"trainer": "bnnbench.engines.ensembles.torch_engine:TorchEngine"}),
)
