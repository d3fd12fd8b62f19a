"""Independent answers for minibatch methods: the linear posterior, and the authors' packages."""

from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks.peers import import_peer
from tests.helpers import exact_linear_posterior
from tests.methods.contract import predict


def against_exact(runner, train, sigma):
    """At new rows: the errors of the mean, and the epistemic SDs, both in exact SDs."""
    mean, precision = exact_linear_posterior(train, sigma)
    x = np.random.default_rng(1).normal(size=(200, train.x.shape[1]))
    design, found = np.column_stack([x, np.ones(len(x))]), predict(runner, x)
    sd = np.sqrt((design @ np.linalg.inv(precision) * design).sum(axis=1))
    return (found["mean"] - design @ mean) / sd, found["epistemic_sd"] / sd


def peer(name):
    """Only a package that is missing skips the test. One that is broken fails it."""
    if not find_spec(name):
        pytest.skip(f"needs {name}, from the bench extra")
    return import_peer(name)
