import numpy as np
import pytest
import torch
from scipy.special import digamma
from torch.distributions import Normal, kl_divergence

from bnnbench.papers.pearce2020.convergence import gaussian_kl, ideal_kl


def points(mean, epistemic_sd, noise_sd):
    values = {"mean": mean, "epistemic_sd": epistemic_sd, "noise_sd": noise_sd}
    return {name: np.full(500, float(value)) for name, value in values.items()}


def test_kl_is_torchs():
    expected = kl_divergence(Normal(torch.tensor(1.0), 5), Normal(torch.tensor(-2.0), 13)).item()
    assert gaussian_kl(points(1, 3, 4), points(-2, 5, 12)) == pytest.approx(expected, rel=1e-5)


def test_the_ideal_line_without_noise_is_its_closed_form():
    members, freedom = 12, 11  # the sample variance is χ² / freedom
    ratio = (1 + 1 / members) * freedom / (freedom - 2)
    expected = (ratio - 1 + digamma(freedom / 2) + np.log(2 / freedom)) / 2
    assert ideal_kl(points(3, 2, 0), members, 0) == pytest.approx(expected, rel=0.03)
