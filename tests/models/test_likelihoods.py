import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import special, stats

from bnnbench.core.specs import Prior, SigmaPrior
from bnnbench.core.support import REAL, Support
from bnnbench.distributions.bounded import Bounded
from bnnbench.models.likelihoods import Categorical, Gaussian, Heteroscedastic, Likelihood, Student
from bnnbench.models.likelihoods.base import VARIANCE_FLOOR, variance_floor
from bnnbench.models.likelihoods.mixture import Hurdle, MixtureHead
from bnnbench.models.likelihoods.negative_binomial import NegativeBinomial
from bnnbench.models.priors import unknown_priors
from tests.models.likelihoods import EVERY_LIKELIHOOD, some_unknowns, support_of, targets_for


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
    predictive, support = likelihood.predictive(f, **unknowns), support_of(likelihood)
    served = predictive if support == REAL else Bounded(predictive, support)
    rtol = 1e-6 if support.step else 1e-7  # counts are served in bins, which end far in the tail
    assert_allclose(served.log_density(y), logs.exp().mean(0).log(), rtol=rtol)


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


@pytest.mark.parametrize(("mean", "shape"), [(0.05, 0.5), (3, 2), (40, 300), (5000, 4)])
def test_a_negative_binomial_is_scipys_in_any_units(mean, shape):
    likelihood, theirs = (
        NegativeBinomial(-2, 0.5, np.log(mean)),
        stats.nbinom(shape, shape / (shape + mean)),
    )
    counts = theirs.rvs(400, random_state=0)
    y, f, shapes = -2 + 0.5 * counts, np.zeros((1, 400, 1)), np.array([[float(shape)]])
    logs = likelihood.log_density(
        torch.tensor(f).mT, torch.tensor(y)[None], shape=torch.tensor(shapes)
    )
    assert_allclose(logs[0], theirs.logpmf(counts), rtol=1e-7)
    served = Bounded(likelihood.predictive(f, shape=shapes).rescaled(4, 2), Support(0, step=1))
    assert served.log_density(counts).mean() == pytest.approx(logs.mean().item(), abs=0.005)
    assert_allclose([served.mean[0], served.sd[0]], [mean, theirs.std()], rtol=0.005)


def test_a_hurdle_has_its_mass_and_its_gaussians_tail_at_the_bound():
    f = np.array([0.5, 0.2, 0.3, -0.4, 9.0]) * np.ones((1, 2, 1))  # the last logit has no bound
    share, between = special.expit(-0.7), stats.norm(0.5, np.log1p(np.exp(0.2)) + 0.1)
    logs = Hurdle(0.01, low=0.0).log_density(torch.tensor(f).mT, torch.tensor([[-1e-3, 2.0]]))
    expected = [share + (1 - share) * between.cdf(0), (1 - share) * between.pdf(2)]
    assert_allclose(logs[0].exp(), expected, rtol=1e-6)


def test_a_mixtures_idle_component_cannot_decide_its_sd():
    f = np.array([0.0, 0.1, 800, 0, 0, 160, 0, 0, -7, 0, 0]).reshape(1, 1, -1)
    assert MixtureHead().predictive(f).sd > 10
    assert MixtureHead(least=-3, most=3).predictive(f).sd == pytest.approx(0.7, abs=0.02)


def test_a_mixtures_components_shrink_with_the_first():
    f = np.random.default_rng(0).normal(size=(50, 1, MixtureHead.outputs))
    f[..., 0], f[..., 3] = 2.0, np.log(0.01)
    found = MixtureHead().predictive(f)
    assert found.mean == pytest.approx(2, abs=0.01) and 0.01 < found.sd < 0.02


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
