"""Mean-field VI as a method. Engines are imported on demand, since PyTorch is slow to load."""

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.engines.mean_field.problem import Problem
from bnnbench.methods.epochs import Trainer, train
from bnnbench.methods.interface import Arrays, Context, Fit, TrainingData
from bnnbench.methods.mfvi.posterior import MeanFieldPosterior, Sampler


def engine_name(spec: RunSpec, context: Context) -> str:
    if spec.training.engine != "auto":
        return spec.training.engine
    compiled = spec.activation == "relu" and spec.training.estimator == "lrt"
    return "native" if compiled and context.device == "cpu" else "torch"


def make_engine(problem: Problem, state: Arrays | None, context: Context) -> Trainer:
    state = state or problem.initial_state()
    match engine_name(problem.spec, context):
        case "native":
            from bnnbench.engines.compiled.mean_field.engine import NativeEngine

            return NativeEngine(problem, state, context)
        case "torch":
            from bnnbench.engines.mean_field.torch_engine import TorchEngine

            return TorchEngine(problem, state, context)
        case _:
            from bnnbench.engines.mean_field.pyro_engine import PyroEngine

            return PyroEngine(problem, state, context)


def _posterior(
    spec: RunSpec, inputs: int, parameters: np.ndarray, context: Context
) -> MeanFieldPosterior:
    sampler: Sampler
    if engine_name(spec, context) == "native":
        from bnnbench.engines.compiled.mean_field.engine import NativeSampler

        sampler = NativeSampler(spec, inputs, parameters)
    else:
        from bnnbench.engines.mean_field.torch_model import Model, TorchSampler

        sampler = TorchSampler(Model(spec, inputs), parameters, context)
    return MeanFieldPosterior(spec, parameters, inputs, sampler)


def fit(data: TrainingData, spec: RunSpec, context: Context) -> Fit:
    problem = Problem(data.train.x, data.train.y, spec)
    return train(
        lambda state: make_engine(problem, state, context),
        lambda state: _posterior(spec, problem.x.shape[1], state["parameters"], context),
        data,
        spec,
        context.monitor,
    )


def restore(arrays: Arrays, spec: RunSpec, context: Context) -> MeanFieldPosterior:
    parameters = np.stack([arrays["mean"], arrays["log_sd"]])
    return _posterior(spec, int(arrays["inputs"]), parameters, context)
