"""Small problems and specs that many tests share."""

from dataclasses import fields

import numpy as np
import pytest

from bnnbench.core.specs import (
    Architecture,
    Evaluation,
    Params,
    RunSpec,
    Sigma,
    SyntheticDataset,
    Training,
)
from bnnbench.core.splits import Split
from bnnbench.engines.choice import likelihood_of
from bnnbench.engines.mean_field.problem import MeanFieldProblem

SMALL = SyntheticDataset("multisin", 4, 150, 3.0, 0.5, n_test=60)
_FIELDS = {field.name for field in fields(RunSpec)}


def on_gpu(*values):
    """A test case whose last parameter is the device."""
    return pytest.param(*values, "cuda", marks=pytest.mark.gpu)


def make_spec(architecture="2x16", sigma=None, *, dataset=SMALL, training=None, **settings):
    """A keyword that is no field of a `RunSpec`, such as `members`, is a param of the method."""
    own = {name: settings.pop(name) for name in list(settings) if name not in _FIELDS}
    settings["params"] = Params(settings.get("params", {}) | own)
    return RunSpec(
        dataset,
        Architecture.parse(architecture) if isinstance(architecture, str) else architecture,
        Sigma(sigma),
        training=Training(**{"epochs": 4, "batch_size": 64} | (training or {})),
        **{"evaluation": Evaluation(draws=8, curve_draws=2, curve_every=2)} | settings,
    )


def linear_data(rows=150, inputs=3, noise=0.5, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, inputs)) + 0.5 * random.normal(size=(rows, 1))
    return Split(x, x @ random.normal(size=inputs) + 0.7 + noise * random.normal(size=rows))


def exact_linear_posterior(split, sigma):
    """Mean and precision under an N(0, 1) prior, with the bias last."""
    design = np.column_stack([split.x, np.ones(len(split.y))])
    precision = design.T @ design / sigma**2 + np.eye(design.shape[1])
    return np.linalg.solve(precision, design.T @ split.y / sigma**2), precision


def mean_field_problem(split, spec, protocol=None):
    protocol = protocol or spec.params.get("protocol", "standard")
    return MeanFieldProblem(*split, spec, likelihood_of(spec), protocol=protocol)


def spread_state(problem):
    """Wide, uneven SDs and modest means, so that every term of the gradient matters."""
    random = np.random.default_rng(1)
    scales = [np.full(rows * columns, rows**-0.5) for rows, columns in problem.network.shapes]
    scale = np.concatenate([*scales, [0.5]])
    state = problem.initial_state()
    sigma = state["parameters"][0, -1]
    spread = [scale * random.normal(size=len(scale))]
    spread.append(np.log(scale * random.uniform(0.05, 0.8, len(scale))))
    np.copyto(state["parameters"], spread, where=np.append(problem.prior_precisions(), 1) > 0)
    state["parameters"][0, -1] = sigma
    return state
