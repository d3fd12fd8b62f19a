import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from pyro.ops.stats import split_gelman_rubin
from scipy.signal import lfilter

from bnnbench.methods.mixing import effective_sample_size, split_r_hat


def test_r_hat_matches_pyro():
    draws = np.random.default_rng(0).normal(size=(3, 51, 4)).cumsum(axis=1)
    assert_allclose(split_r_hat(draws), split_gelman_rubin(torch.tensor(draws)))


@pytest.mark.parametrize("memory", [-0.3, 0, 0.8])
def test_the_effective_size_of_an_autoregression(memory):
    noise = np.random.default_rng(0).normal(size=(4, 5000, 8))
    sizes = effective_sample_size(lfilter([1], [1, -memory], noise, axis=1))
    assert sizes.mean() == pytest.approx(20_000 * (1 - memory) / (1 + memory), rel=0.06)


def test_chains_that_never_move_are_flagged():
    draws = np.arange(4.0)[:, None, None] * np.ones((4, 100, 1))
    assert 1e6 < split_r_hat(draws)[0] < np.inf
    assert effective_sample_size(draws)[0] < 5
