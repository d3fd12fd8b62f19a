import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import lfilter

from bnnbench.methods.mixing import mixing, settling

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def plain_split_r_hat(draws):
    halves = draws.reshape(2 * len(draws), -1)
    within, length = halves.var(axis=1, ddof=1).mean(), halves.shape[1]
    return np.sqrt((length - 1) / length + halves.mean(axis=1).var(ddof=1) / within)


def test_independent_draws_have_mixed():
    found = mixing(normal(4, 1000, 3))
    assert found["r_hat"] == pytest.approx(1, abs=0.005)
    assert found["effective_sample_size"] == pytest.approx(4000, rel=0.15)
    assert found["tail_effective_sample_size"] == pytest.approx(4000, rel=0.15)


def test_a_chain_with_another_variance_is_caught():
    draws = normal(4, 1000, 1)
    draws[0] /= 3
    found = mixing(draws)
    assert plain_split_r_hat(draws) < 1.01 and found["r_hat"] > 1.1


def test_a_shifted_chain_with_heavy_tails_is_caught():
    draws = np.random.default_rng(0).standard_cauchy(size=(4, 1000, 1))
    draws[0] += 4
    assert plain_split_r_hat(draws) < 1.01 and mixing(draws)["r_hat"] > 1.1


def test_tails_that_one_chain_alone_visits_have_a_small_tail_size():
    draws = normal(4, 1000, 1)
    draws[0] *= 5
    found = mixing(draws)
    assert found["tail_effective_sample_size"] < 100 and found["effective_sample_size"] > 3000


@pytest.mark.parametrize("memory", [-0.3, 0.8])
def test_the_effective_size_of_an_autoregression(memory):
    size = mixing(lfilter([1], [1, -memory], normal(4, 50_000, 1), axis=1))["effective_sample_size"]
    assert size == pytest.approx(200_000 * (1 - memory) / (1 + memory), rel=0.1)


def test_the_worst_quantity_that_varies_decides():
    good, bad = normal(4, 200, 1), normal(4, 200, 1).cumsum(axis=1)
    assert mixing(np.dstack([good, np.ones_like(good), bad])) == mixing(bad)
    assert mixing(np.dstack([good, np.ones_like(good)])) == mixing(good)


@pytest.mark.parametrize("samples", [4, 5, 100])
@pytest.mark.parametrize("places", [[1, 1], [0, 1], [0.1, 0.2, 0.3, 0.7]])
def test_chains_that_never_move_are_flagged(places, samples):
    found = mixing(np.array(places, float)[:, None, None] * np.ones((1, samples, 2)))
    assert 1e6 < found["r_hat"] < np.inf
    assert 1 <= found["effective_sample_size"] < 25
    assert 1 <= found["tail_effective_sample_size"] < 25


def test_a_draw_that_is_not_a_number_is_flagged():
    draws = normal(4, 100, 2)
    draws[0, 0, 1] = np.nan
    assert mixing(draws)["r_hat"] > 1e6


def test_two_chains_of_four_are_enough():
    assert all(0.5 < value < 10 for value in mixing(normal(2, 4, 3)).values())


def test_only_a_call_imports_arviz():
    script = "import sys, bnnbench.methods.mixing; assert 'arviz_stats' not in sys.modules"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def apart(seed, quantities):
    """Four chains that have each settled somewhere else."""
    random = np.random.default_rng(seed)
    return random.normal(size=(4, 101, quantities)) + 2 * random.normal(size=(4, 1, quantities))


def test_an_ensemble_has_settled_though_its_chains_differ():
    found = settling(apart(0, 9), apart(1, 2))
    assert found["r_hat"] < 1.02 and found["r_hat_between_chains"] > 1.5


def test_an_ensemble_that_drifts_or_never_moves_has_not_settled():
    drift = np.linspace(0, 5, 101)[:, None]
    assert settling(apart(0, 9) + drift, apart(1, 2))["r_hat"] > 1.1
    assert settling(apart(0, 9), apart(1, 2) + drift * [0, 1])["r_hat"] > 1.1
    assert settling(apart(0, 9)[:, [0] * 20], apart(1, 2)[:, [0] * 20])["r_hat"] > 1e6
