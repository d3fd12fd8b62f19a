"""Small posteriors for the tests of potentials and samplers."""

import numpy as np

from bnnbench.models.likelihoods import Gaussian
from bnnbench.models.posterior import Posterior
from tests.engines.cases import PRIOR
from tests.helpers import linear_data, make_spec
from tests.models.likelihoods import targets_for


def make_posterior(architecture="20-7", likelihood=None, rows=53, inputs=3, **fields):
    spec = make_spec(architecture, **{"prior": PRIOR, "seed": 5} | fields)
    (x, y), likelihood = linear_data(rows, inputs), likelihood or Gaussian()
    return Posterior(x, targets_for(likelihood, y), spec, likelihood, temperature=0.7)


def positions_for(posterior):
    return 0.7 * np.random.default_rng(1).normal(size=(2, posterior.dimensions))
