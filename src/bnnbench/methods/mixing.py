"""Whether chains have mixed, by ArviZ's diagnostics (Vehtari et al. 2021) and by drift."""

from collections.abc import Callable

import numpy as np

from bnnbench.distributions.base import Predictive

_PROBED_ROWS = 64
_STUCK = 1e9  # the R-hat of chains that never moved; finite, so that it can be averaged


def mixing(draws: np.ndarray) -> dict[str, float]:
    """Return the worst rank-normalised, folded R-hat, and the least bulk and tail sample sizes.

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


def _r_hats(draws: np.ndarray) -> np.ndarray:
    """Pool the chains, and return each moving quantity's R-hat between the run's quarters."""
    from arviz_stats.base import array_stats

    draws = draws[:, draws.shape[1] % 4 :, np.ptp(draws, axis=1).any(axis=0)]
    if not draws.size:
        return np.array([_STUCK])
    halves = draws.T.reshape(draws.shape[2], 2, -1)  # ArviZ splits each once more
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmin(array_stats.rhat(halves, method="rank"), _STUCK)


def settling(predictions: np.ndarray, overall: np.ndarray) -> dict[str, float]:
    """Return `mixing` for an ensemble of chains that may each stay in a mode of its own.

    `r_hat` then asks whether the ensemble changes as it runs: it is the worst of the `overall`
    quantities' and the median of the predictions'. `r_hat_between_chains` is the usual one.
    """
    found = mixing(np.dstack([predictions, overall]))
    changes = overall - overall.mean(axis=1, keepdims=True)  # else distant modes would hide a drift
    worst = max(np.median(_r_hats(predictions)), _r_hats(changes).max())
    return found | {"r_hat": float(worst), "r_hat_between_chains": found["r_hat"]}


def drift(
    first: Callable[[np.ndarray], Predictive],
    second: Callable[[np.ndarray], Predictive],
    x: np.ndarray,
) -> float:
    """Return how far the predictions of a run's two halves lie apart, in nats, for a usual row.

    They are asked about blends of training rows, since at those themselves they are surer than
    they will be at new ones.
    """
    a, b = np.random.default_rng(0).integers(len(x), size=(2, _PROBED_ROWS))
    rows = (x[a] + x[b]) / 2 if x.dtype.kind == "f" else x[a]
    return float(np.median(first(rows).divergence(second(rows))))
