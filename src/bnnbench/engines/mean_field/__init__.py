"""Mean-field VI: one definition, in `problem`, and the engines that run it."""

from bnnbench.engines.choice import Engine

_TORCH_SAMPLER = "bnnbench.engines.mean_field.torch_engine:TorchSampler"

ENGINES = (
    Engine(
        "native",
        {
            "trainer": "bnnbench.engines.compiled.mean_field.engine:NativeEngine",
            "sampler": "bnnbench.engines.compiled.mean_field.engine:NativeSampler",
        },
        lambda spec: (
            (spec.activation, spec.training.estimator) == ("relu", "lrt")
            and not spec.architecture.use
        ),
        "runs only ReLU perceptrons, with the estimator lrt",
        is_compiled=True,
    ),
    Engine(
        "torch",
        {
            "trainer": "bnnbench.engines.mean_field.torch_engine:TorchEngine",
            "sampler": _TORCH_SAMPLER,
        },
    ),
    Engine(
        "pyro",
        {
            "trainer": "bnnbench.engines.mean_field.pyro_engine:PyroEngine",
            "sampler": _TORCH_SAMPLER,
        },
        lambda spec: not spec.architecture.use,
        "runs only the built-in perceptrons",
    ),
)
