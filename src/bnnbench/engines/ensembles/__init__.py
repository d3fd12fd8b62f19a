"""Networks trained side by side: one definition, in `problem`, and the engines that run it."""

from bnnbench.core.specs import RunSpec
from bnnbench.engines.choice import Engine, likelihood_of


def _is_compiled(spec: RunSpec) -> bool:
    return not spec.is_probed and not spec.architecture.name and bool(likelihood_of(spec).kernel)


ENGINES = (
    Engine(
        "native",
        {"trainer": "bnnbench.engines.compiled.ensembles.engine:NativeEnsemble"},
        _is_compiled,
        "is for a table and a perceptron, such as 1x50 or 64-32, whose likelihood has a kernel",
        is_compiled=True,
    ),
    Engine("torch", {"trainer": "bnnbench.engines.ensembles.torch_engine:TorchEnsemble"}),
)
