"""Mean-field VI: one definition, in `problem`, and the engines that run it."""

from bnnbench.core.specs import Prior, RunSpec
from bnnbench.engines.choice import Engine, likelihood_of

_TORCH_SAMPLER = "bnnbench.engines.mean_field.torch_engine:TorchSampler"
_BY_HAND = "runs only ReLU perceptrons, with the estimator lrt and a Gaussian likelihood and prior"


def _is_gaussian(spec: RunSpec) -> bool:
    return likelihood_of(spec).is_least_squares and (spec.prior or Prior()).is_plain


def _is_derived_by_hand(spec: RunSpec) -> bool:
    is_relu_perceptron = spec.activation == "relu" and not spec.architecture.use
    return is_relu_perceptron and spec.training.estimator == "lrt" and _is_gaussian(spec)


ENGINES = (
    Engine(
        "native",
        {
            "trainer": "bnnbench.engines.compiled.mean_field.engine:NativeMeanField",
            "sampler": "bnnbench.engines.compiled.mean_field.engine:NativeSampler",
        },
        _is_derived_by_hand,
        _BY_HAND,
        is_compiled=True,
    ),
    Engine(
        "torch",
        {
            "trainer": "bnnbench.engines.mean_field.torch_engine:TorchMeanField",
            "sampler": _TORCH_SAMPLER,
        },
    ),
    Engine(
        "pyro",
        {
            "trainer": "bnnbench.engines.mean_field.pyro_engine:PyroMeanField",
            "sampler": _TORCH_SAMPLER,
        },
        lambda spec: not spec.architecture.use and _is_gaussian(spec),
        "runs only the built-in perceptrons, with a Gaussian likelihood and prior",
    ),
    # After `torch`, which supports everything, so `auto` never takes it: it has not run on a GPU.
    Engine(
        "fused",
        {"trainer": "bnnbench.engines.fused.engine:FusedMeanField", "sampler": _TORCH_SAMPLER},
        _is_derived_by_hand,
        _BY_HAND,
        needs_gpu=True,
        package="triton",
    ),
)
