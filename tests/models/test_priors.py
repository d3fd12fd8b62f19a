import math

import numpy as np
import pytest
import torch
from scipy import stats

from bnnbench.core.specs import Prior
from bnnbench.models.networks import Network
from bnnbench.models.priors import WeightPrior
from tests.helpers import make_spec


def groups_of_a_hierarchy(layers):
    first, *later = (layer[:-1] for layer in layers)
    return [*first, *(layer.ravel() for layer in later)]


def log_density(prior, layers):
    """From SciPy's distributions."""
    weights = np.concatenate([layer[:-1].ravel() for layer in layers])
    biases = sum(stats.norm.logpdf(layer[-1]).sum() for layer in layers)
    if prior.family == "hierarchical":
        each = (
            stats.multivariate_t(shape=0.01 * np.eye(len(group)), df=1).logpdf(group)
            for group in groups_of_a_hierarchy(layers)
        )
        return biases + sum(each)
    df = prior.df or 3
    family = {
        None: stats.norm(),
        "laplace": stats.laplace(scale=0.5**0.5),
        "student-t": stats.t(df, scale=(1 - 2 / df) ** 0.5),
    }[prior.family]
    assert family.var() == pytest.approx(1)
    return biases + family.logpdf(weights).sum()


@pytest.mark.parametrize("architecture", ["linear", "5-4"])
@pytest.mark.parametrize(
    "prior",
    [
        *(Prior(family=family) for family in (None, "laplace", "student-t", "hierarchical")),
        Prior(family="student-t", df=7.5),
    ],
    ids=str,
)
def test_a_penalty_is_minus_the_log_density(architecture, prior):
    network = Network.of(make_spec(architecture, prior=prior), 3, outputs=2)
    z = np.random.default_rng(0).normal(size=(2, network.weight_count))
    constant = network.weight_count * math.log(2 * math.pi) / 2
    expected = [-log_density(prior, network.split(each)) - constant for each in z]
    for given in (z, torch.tensor(z)):
        assert WeightPrior(network).at(given).tolist() == pytest.approx(expected)
