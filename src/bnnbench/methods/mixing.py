"""Whether chains have mixed (Gelman et al., Bayesian Data Analysis, 3rd edition, 11.4 and 11.5).

Draws are (chains, samples, quantities). Each chain is split in two, so that drift counts as
disagreement.
"""

import numpy as np


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance within chains, and the estimate that also counts that between them."""
    length = chains.shape[1]
    within = chains.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (length - 1) / length + chains.mean(axis=1).var(axis=0, ddof=1)


def split_r_hat(draws: np.ndarray) -> np.ndarray:
    """Near 1 for chains that agree; enormous, but finite, for chains that never moved."""
    within, pooled = _variances(_halves(draws))
    return np.sqrt(pooled / np.maximum(within, pooled * np.finfo(float).eps))


def effective_sample_size(draws: np.ndarray) -> np.ndarray:
    """Autocorrelations are summed over Geyer's (1992) initial monotone sequence."""
    chains = _halves(draws)
    count, length, _ = chains.shape
    within, pooled = _variances(chains)
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length, axis=1)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=0)
    covariances = np.fft.irfft(power, axis=0)[:length] / length
    correlations = 1 - (within - covariances) / pooled
    correlations[0] = 1
    pairs = correlations[:-1:2] + correlations[1::2]
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=0).sum(axis=0) - 1
    # Stan's limit, since the estimate is unstable for chains that alternate.
    return count * length / np.maximum(time, 1 / np.log10(count * length))
