"""`anchored`, `regularized`, `unconstrained`, `deep-ensemble` and `dropout`, by `spec.method`.

Engines are imported on demand, since PyTorch is slow to load.
"""

from dataclasses import replace
from functools import partial

from bnnbench.config.specs import RunSpec
from bnnbench.methods.ensembles.posterior import EnsemblePosterior, make_posterior
from bnnbench.methods.ensembles.problem import Problem
from bnnbench.methods.ensembles.stages import StagedTrainer, best_posterior, trial_epochs
from bnnbench.methods.epochs import Trainer, train
from bnnbench.methods.interface import Arrays, Context, Fit, TrainingData


def engine_name(spec: RunSpec, context: Context) -> str:
    compiled = spec.activation == "relu" and spec.architecture.depth == 1
    if spec.training.engine == "auto":
        return "native" if compiled and context.device == "cpu" else "torch"
    return spec.training.engine


def make_engine(problem: Problem, state: Arrays, context: Context) -> Trainer:
    if engine_name(problem.spec, context) == "native":
        from bnnbench.methods.ensembles.native.engine import NativeEngine

        return NativeEngine(problem, state)
    from bnnbench.methods.ensembles.torch_engine import TorchEngine

    return TorchEngine(problem, state, context)


def fit(data: TrainingData, spec: RunSpec, context: Context) -> Fit:
    both_stages = replace(spec.training, epochs=trial_epochs(spec) + spec.training.epochs)
    return train(
        partial(StagedTrainer, data.train, spec, partial(make_engine, context=context)),
        partial(best_posterior, spec),
        data,
        replace(spec, training=both_stages),
        context.monitor,
    )


def restore(arrays: Arrays, spec: RunSpec, context: Context) -> EnsemblePosterior:
    sigma, rate = (float(arrays.get(name, 0)) for name in ("sigma", "dropout_rate"))
    return make_posterior(spec, arrays["parameters"], sigma, rate)
