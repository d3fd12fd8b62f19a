"""`anchored`, `regularized`, `unconstrained`, `deep-ensemble` and `dropout`, by `spec.method`.

Engines are imported on demand, since PyTorch is slow to load.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.engines.ensembles.one_at_a_time import OneAtATime, fits_batched
from bnnbench.engines.ensembles.problem import CLASSIFIER_SIGMA, Problem
from bnnbench.methods.ensembles.posterior import EnsemblePosterior, make_posterior
from bnnbench.methods.ensembles.stages import StagedTrainer, best_posterior, trial_epochs
from bnnbench.methods.epochs import Trainer, train, train_epochs
from bnnbench.methods.interface import Arrays, Classifier, Context, Fit, TrainingData


def engine_name(spec: RunSpec, context: Context) -> str:
    compiled = (spec.activation, spec.architecture.depth) == ("relu", 1) and not spec.classifies
    if spec.training.engine == "auto":
        return "native" if compiled and context.device == "cpu" else "torch"
    return spec.training.engine


def make_engine(problem: Problem, state: Arrays, context: Context) -> Trainer:
    if not fits_batched(problem):
        return OneAtATime(problem, state, partial(make_engine, context=context))
    if engine_name(problem.spec, context) == "native":
        from bnnbench.engines.compiled.ensembles.engine import NativeEngine

        return NativeEngine(problem, state)
    from bnnbench.engines.ensembles.torch_engine import TorchEngine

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


def fit_classifier(
    data: TrainingData, spec: RunSpec, context: Context
) -> tuple[Classifier, Arrays]:
    from bnnbench.methods.ensembles.classifier import EnsembleClassifier, curve_scores

    problem = Problem(*data.train, spec, np.array([CLASSIFIER_SIGMA]), np.zeros(1))
    classifier, curves = train_epochs(
        lambda state: make_engine(problem, state or problem.initial_state(), context),
        lambda state: EnsembleClassifier(spec, state["parameters"], context),
        curve_scores,
        data,
        spec,
        context.monitor,
    )
    return classifier, curves | {"loss": curves["loss"] / (len(problem.y) * len(problem.networks))}


def restore_classifier(arrays: Arrays, spec: RunSpec, context: Context) -> Classifier:
    from bnnbench.methods.ensembles.classifier import EnsembleClassifier

    return EnsembleClassifier(spec, arrays["parameters"], context)
