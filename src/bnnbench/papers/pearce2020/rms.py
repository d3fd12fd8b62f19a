"""Randomised MAP sampling for a Gaussian prior and likelihood (Pearce et al. 2020).

With the prior N(μ₀, Σ₀) and a likelihood of mean μ_L and precision Λ, the posterior has
Σ_p = (Λ + Σ₀⁻¹)⁻¹. Regularising toward an anchor in place of μ₀ gives the estimate

    θ = Σ_p Λ μ_L + Σ_p Σ₀⁻¹ θ_anc.

Anchors from N(μ₀, Σ₀ + Σ₀ Λ Σ₀) make θ an exact posterior sample. Anchors from the prior give
N(μ_p, Σ_p Σ₀⁻¹ Σ_p), which is too narrow unless the data pin each direction or leave it alone.
"""

from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """A Gaussian over the parameters."""

    mean: np.ndarray
    covariance: np.ndarray


class DataFactor(NamedTuple):
    """A Gaussian likelihood, whose precision is singular if the data leave a direction alone."""

    mean: np.ndarray
    precision: np.ndarray


def posterior(prior: Moments, likelihood: DataFactor) -> Moments:
    """Return the exact posterior, which is the product of the two."""
    covariance = np.linalg.inv(likelihood.precision + np.linalg.inv(prior.covariance))
    shift = covariance @ likelihood.precision @ (likelihood.mean - prior.mean)
    return Moments(prior.mean + shift, covariance)


def exact_anchors(prior: Moments, likelihood: DataFactor) -> Moments:
    """Return the distribution of anchors whose estimates are posterior samples."""
    extra = prior.covariance @ likelihood.precision @ prior.covariance
    return Moments(prior.mean, prior.covariance + extra)


def estimates(prior: Moments, likelihood: DataFactor, anchors: Moments) -> Moments:
    """Return the distribution of the anchored estimate, in closed form."""
    mean, covariance = posterior(prior, likelihood)
    gain = covariance @ np.linalg.inv(prior.covariance)
    return Moments(mean + gain @ (anchors.mean - prior.mean), gain @ anchors.covariance @ gain.T)


def _root(matrix: np.ndarray) -> np.ndarray:
    """Return R with RᵀR = matrix, which may be singular."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def sample(
    prior: Moments, likelihood: DataFactor, anchors: Moments, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw anchors and solve each one's problem. Return both, each as (count, parameters).

    The problem, min ‖θ − μ_L‖²_Λ + ‖θ − θ_anc‖²_Σ₀⁻¹, is solved as least squares.
    """
    drawn = np.random.default_rng(seed).multivariate_normal(*anchors, size=count)
    fit, penalty = _root(likelihood.precision), _root(np.linalg.inv(prior.covariance))
    targets = np.vstack([np.tile(fit @ likelihood.mean, (count, 1)).T, penalty @ drawn.T])
    return drawn, np.linalg.lstsq(np.vstack([fit, penalty]), targets)[0].T
