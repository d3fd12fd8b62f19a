"""Every likelihood that bnnbench has, with σ fixed and inferred, for tests that cover them all."""

import numpy as np

from bnnbench.core.support import Support
from bnnbench.models.likelihoods import LIKELIHOODS, Categorical
from bnnbench.models.likelihoods.mixture import Hurdle, MixtureHead
from bnnbench.models.likelihoods.negative_binomial import NegativeBinomial

_VARIANTS = (kind().given(sigma=s, floor=0.2) for kind in LIKELIHOODS.values() for s in (None, 0.4))
_WITH_MASSES = [MixtureHead(0.01, low=-0.5, high=1.0), Hurdle(0.01, low=0.3)]
EVERY_LIKELIHOOD = [*dict.fromkeys(_VARIANTS), *_WITH_MASSES, Categorical(3)]


def support_of(likelihood):
    """Return the support onto which a likelihood's predictions are brought."""
    if isinstance(likelihood, NegativeBinomial):
        return Support(likelihood.zero, step=likelihood.step)
    return Support(getattr(likelihood, "low", -np.inf), getattr(likelihood, "high", np.inf))


def some_unknowns(likelihood, networks):
    """Return allowed values of a likelihood's unknowns, which differ between the networks."""
    excess = np.geomspace(0.3, 30, networks)[:, None]
    return {name: unknown.least + excess for name, unknown in likelihood.unknowns.items()}


def targets_for(likelihood, numbers):
    """Return targets that the likelihood allows: classes, or its own draws around the numbers."""
    if isinstance(likelihood, Categorical):
        return np.arange(len(numbers)) % likelihood.outputs
    f = np.pad(numbers[None, :, None], [(0, 0), (0, 0), (0, likelihood.outputs - 1)])
    drawn = likelihood.predictive(f, **some_unknowns(likelihood, 1)).sample(1, seed=0)[0]
    return support_of(likelihood).onto(drawn) if support_of(likelihood).step else drawn
