"""Whether chains have mixed, by ArviZ's diagnostics (Vehtari et al. 2021)."""

import numpy as np

_STUCK = 1e9  # the R-hat of chains that never moved; finite, so that it can be averaged


def mixing(draws: np.ndarray) -> dict[str, float]:
    """The worst rank-normalised, folded R-hat, and the least bulk and tail effective sample size.

    `draws` are (chains, samples, quantities), with at least 2 chains of 4. A quantity that never
    varies, such as a fixed σ, is left out; if none varies, the chains count as stuck.
    """
    from arviz_stats.base import array_stats  # slow to import

    varying = np.moveaxis(draws[..., np.ptp(draws, axis=(0, 1)) != 0], -1, 0)
    r_hat = bulk = tail = np.nan
    if varying.size:
        with np.errstate(divide="ignore", invalid="ignore"):  # a stuck chain has no variance
            r_hat = array_stats.rhat(varying, method="rank").max()
            bulk = array_stats.ess(varying, method="bulk").min()
            tail = array_stats.ess(varying, method="tail", prob=0.05).min()
    return {
        "r_hat": float(np.fmin(r_hat, _STUCK)),
        "effective_sample_size": float(np.fmax(bulk, 1)),
        "tail_effective_sample_size": float(np.fmax(tail, 1)),
    }
