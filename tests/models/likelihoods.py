"""Every likelihood that bnnbench has, with σ fixed and inferred, for tests that cover them all."""

import numpy as np

from bnnbench.models.likelihoods import LIKELIHOODS, Categorical

_VARIANTS = (kind().given(sigma=s, floor=0.2) for kind in LIKELIHOODS.values() for s in (None, 0.4))
EVERY_LIKELIHOOD = [*dict.fromkeys(_VARIANTS), Categorical(3)]


def some_unknowns(likelihood, networks):
    """Return allowed values of a likelihood's unknowns, which differ between the networks."""
    excess = np.geomspace(0.3, 30, networks)[:, None]
    return {name: unknown.least + excess for name, unknown in likelihood.unknowns.items()}


def targets_for(likelihood, numbers):
    """Return targets that the likelihood allows: classes, or its own draws around the numbers."""
    if isinstance(likelihood, Categorical):
        return np.arange(len(numbers)) % likelihood.outputs
    f = np.pad(numbers[None, :, None], [(0, 0), (0, 0), (0, likelihood.outputs - 1)])
    return likelihood.predictive(f, **some_unknowns(likelihood, 1)).sample(1, seed=0)[0]
