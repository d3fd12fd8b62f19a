"""Specs and problems for the ensembles' tests."""

import numpy as np

from bnnbench.core.specs import LayerPrior, Prior
from bnnbench.engines.ensembles.problem import Problem
from tests.helpers import linear_data, make_spec

METHODS = ("anchored", "regularized", "unconstrained", "deep-ensemble", "dropout")
PRIOR = Prior(LayerPrior(3, 2, True), LayerPrior(2, 0, True), LayerPrior(1, 0, True))


def ensemble_spec(method, architecture="1x12", sigma=0.5, **fields):
    defaults = {"members": 3, "prior": PRIOR} | (
        {"dropout_rate": 0.2} if method == "dropout" else {}
    )
    return make_spec(architecture, sigma, method=method, **defaults | fields)


def make_problem(spec, rows=150, inputs=3):
    """Two candidates, so that settings must reach the right networks."""
    rates = np.array([0.1, 0.3]) * (spec.method == "dropout")
    return Problem(*linear_data(rows, inputs), spec, np.array([0.5, 2.0]), rates)
