"""Specs and problems for the tests of ensembles and of their networks."""

from dataclasses import replace

import numpy as np

from bnnbench.core.specs import LabelledDataset, LayerPrior, Prior
from bnnbench.core.splits import Split
from bnnbench.methods.registry import runner_for
from tests.helpers import linear_data, make_spec

METHODS = ("anchored", "regularized", "unconstrained", "deep-ensemble", "dropout")
PRIOR = Prior(LayerPrior(3, 2, True), LayerPrior(2, 0, True), LayerPrior(1, 0, True))
CLASSIFIER_PRIOR = Prior(*[LayerPrior(2, 0.1, True)] * 3)
BENCHMARKS = {"convnet": "cifar10", "textnet": "imdb"}


def ensemble_spec(method, architecture="1x12", sigma=0.5, **fields):
    params = {"dropout_rate": 0.2} if method == "dropout" else {"members": 3}
    prior = None if method == "deep-ensemble" else PRIOR  # which does not read one
    return make_spec(architecture, sigma, method=method, **{"prior": prior} | params | fields)


def problem_of(spec, split, sigmas=(1.0,), rates=(0.0,)):
    problem = runner_for(spec).method.problem(*split, spec)
    return replace(problem, penalty_sigmas=np.array(sigmas), dropout_rates=np.array(rates))


def make_problem(spec, rows=150, inputs=3):
    """Two candidates, so that settings must reach the right networks."""
    rates = (0.1, 0.3) if spec.method == "dropout" else (0.0, 0.0)
    return problem_of(spec, linear_data(rows, inputs), (0.5, 2.0), rates)


def classifier_spec(architecture, **fields):
    dataset = LabelledDataset(BENCHMARKS.get(architecture, "fashion"))
    fields = {"method": "anchored", "members": 2, "prior": CLASSIFIER_PRIOR} | fields
    return make_spec(architecture, dataset=dataset, **fields)


def rows_for(spec, count):
    random = np.random.default_rng(0)
    if spec.architecture.name == "textnet":
        return Split(random.integers(0, 50, (count, 256), np.int32), np.arange(count) % 2)
    inputs = 3072 if spec.architecture.name == "convnet" else 784
    return Split(random.random((count, inputs), np.float32), np.arange(count) % 8)


def classifier_problem(spec, count=6):
    return runner_for(spec).method.problem(*rows_for(spec, count), spec)
