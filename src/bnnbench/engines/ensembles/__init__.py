"""Networks trained side by side: one definition, in `problem`, and the engines that run it."""

from bnnbench.core.specs import RunSpec
from bnnbench.engines.choice import Engine, likelihood_of
from bnnbench.targets import target_of


def _is_compiled(spec: RunSpec) -> bool:
    is_regression = not target_of(spec.dataset).classes
    return is_regression and not spec.architecture.name and bool(likelihood_of(spec).kernel)


ENGINES = (
    Engine(
        "native",
        {"trainer": "bnnbench.engines.compiled.ensembles.engine:NativeEnsemble"},
        _is_compiled,
        "is for regression with a perceptron, such as 1x50 or 64-32, whose likelihood has a kernel",
        is_compiled=True,
    ),
    Engine("torch", {"trainer": "bnnbench.engines.ensembles.torch_engine:TorchEnsemble"}),
)
