import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import special, stats

from bnnbench.core.specs import Prior, SigmaPrior
from bnnbench.models.likelihoods import Categorical, Gaussian, Heteroscedastic, Likelihood, Student
from bnnbench.models.likelihoods.base import VARIANCE_FLOOR, variance_floor
from bnnbench.models.priors import unknown_priors
from tests.models.likelihoods import EVERY_LIKELIHOOD, some_unknowns, targets_for


def some_case(likelihood):
    """Return two networks' outputs and unknowns, some targets, and their log densities."""
    f = np.random.default_rng(0).normal(size=(2, 6, likelihood.outputs))
    y, unknowns = targets_for(likelihood, f[0, :, 0]), some_unknowns(likelihood, 2)
    tensors = {name: torch.tensor(values) for name, values in unknowns.items()}
    logs = likelihood.log_density(torch.tensor(f).mT, torch.tensor(y).expand(2, -1), **tensors)
    return f, unknowns, y, logs


def test_the_shared_tests_cover_every_likelihood():
    ours = {k for k in Likelihood.__subclasses__() if k.__module__.startswith("bnnbench.")}
    assert ours <= {type(each) for each in EVERY_LIKELIHOOD}


@pytest.mark.parametrize("likelihood", EVERY_LIKELIHOOD, ids=str)
def test_a_likelihood_predicts_with_the_density_that_it_was_fitted_by(likelihood):
    f, unknowns, y, logs = some_case(likelihood)
    assert_allclose(likelihood.predictive(f, **unknowns).log_density(y), logs.exp().mean(0).log())


@pytest.mark.parametrize(
    ("likelihood", "theirs"),
    [
        (Gaussian(2), lambda f: stats.norm(f[..., 0], 2)),
        (Gaussian(), lambda f, sigma: stats.norm(f[..., 0], sigma)),
        (Student(2), lambda f, df: stats.t(df, f[..., 0], 2)),
        (Student(), lambda f, sigma, df: stats.t(df, f[..., 0], sigma)),
        (
            Heteroscedastic(0.3),
            lambda f: stats.norm(f[..., 0], (np.log1p(np.exp(f[..., 1])) + 0.3) ** 0.5),
        ),
    ],
)
def test_a_density_is_scipys(likelihood, theirs):
    f, unknowns, y, logs = some_case(likelihood)
    assert_allclose(logs, theirs(f, **unknowns).logpdf(y))


def test_a_softmax_is_scipys():
    f, _, y, logs = some_case(Categorical(3))
    assert_allclose(logs, special.log_softmax(f, axis=2)[:, range(len(y)), y])


def test_the_unknowns_have_their_documented_bounds_and_priors():
    assert unknown_priors(Gaussian(), Prior()).tolist() == [[0, 1, 1]]
    found = unknown_priors(Student(floor=0.25), Prior(sigma=SigmaPrior(3, 7)))
    assert found.tolist() == [[0.5, 3, 7], [2, 2, 0.1]]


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
