"""Networks trained side by side: one definition, in `problem`, and the engines that run it."""

from bnnbench.engines.choice import Engine

ENGINES = (
    Engine(
        "native",
        {"trainer": "bnnbench.engines.compiled.ensembles.engine:NativeEngine"},
        lambda spec: (
            (spec.activation, spec.architecture.depth, spec.classes) == ("relu", 1, [])
            and spec.is_plain
            and "beta" not in spec.params
        ),
        "is for regression, with one hidden layer of ReLUs and no `likelihood` or `beta`",
        is_compiled=True,
    ),
    Engine("torch", {"trainer": "bnnbench.engines.ensembles.torch_engine:TorchEngine"}),
)
