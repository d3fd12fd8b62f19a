import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from bnnbench.models.likelihoods import Categorical, Gaussian, Heteroscedastic, Student
from bnnbench.models.likelihoods.base import VARIANCE_FLOOR, variance_floor

UNKNOWNS = {"sigma": np.array([[0.3], [1.5]]), "df": np.array([[2.5], [40.0]])}


@pytest.mark.parametrize(
    "likelihood",
    [Gaussian(None), Gaussian(2), Student(None), Student(2), Heteroscedastic(0.3), Categorical(3)],
    ids=str,
)
def test_a_likelihood_predicts_with_the_density_that_it_was_fitted_by(likelihood):
    f, y = np.random.default_rng(0).normal(size=(2, 6, likelihood.outputs)), np.arange(6) % 3
    given = {name: UNKNOWNS[name] for name in likelihood.unknowns}
    tensors = {name: torch.tensor(values) for name, values in given.items()}
    each = likelihood.log_density(torch.tensor(f).mT, torch.tensor(y).expand(2, -1), **tensors)
    assert_allclose(likelihood.predictive(f, **given).log_density(y), each.exp().mean(0).log())


def test_a_student_ts_noise_is_its_sd_and_not_its_scale():
    found = Student(2.0).predictive(np.zeros((1, 1, 1)), df=np.array([[10.0]]))
    assert found.noise_sd == pytest.approx(found.sample(40_000).std(), rel=0.02)


@pytest.mark.parametrize(
    ("y", "floor"),
    [
        (np.arange(100) % 5 * 2.0, 4 / 12),
        (np.append(np.arange(100) % 5, [2.001, 1e6]), 1 / 12),
        (np.random.default_rng(0).normal(size=2000), VARIANCE_FLOOR),
        (np.ones(9), VARIANCE_FLOOR),
    ],
)
def test_the_floor_of_a_predicted_variance_follows_the_targets_resolution(y, floor):
    assert variance_floor(y) == pytest.approx(floor, rel=0.01)


def test_many_zeros_far_from_the_other_targets_do_not_raise_the_floor_above_their_noise():
    y = np.append(np.zeros(600), np.random.default_rng(0).normal(100, 0.5, 400))
    assert variance_floor(y) < 1e-4


def test_beta_weighs_each_rows_gradient_by_its_variance_and_leaves_the_density():
    f = torch.tensor([[[0.3, -1.0], [2.0, -3.0]]], requires_grad=True)
    y, variances = torch.tensor([[1.0, 0.5]]), torch.nn.functional.softplus(f[:, 1]).detach()
    plain, weighted = Heteroscedastic(0), Heteroscedastic(0, beta=0.5)
    slopes = [torch.autograd.grad(each.misfit(f, y).sum(), f)[0] for each in (plain, weighted)]
    torch.testing.assert_close(slopes[1], slopes[0] * variances.sqrt())
    torch.testing.assert_close(weighted.log_density(f, y), plain.log_density(f, y))
