"""From a posterior's mixture to the numbers that are stored for each point."""

import math

import numpy as np

from bnnbench.methods.interface import Arrays, Mixture, Posterior

CHUNK_ROWS = 512  # memory is this many rows × draws, however long the split


def _log_density(mixture: Mixture, y: np.ndarray) -> np.ndarray:
    variance = mixture.variance + mixture.noise_variance
    error = y.astype(mixture.mean.dtype) - mixture.mean
    terms = -0.5 * (error**2 / variance + np.log(2 * math.pi * variance))
    peak = terms.max(axis=0)
    # The clip spares exp() its slow underflow path, and changes the sum by under 1e-30.
    return peak + np.log(np.exp(np.maximum(terms - peak, -80)).mean(axis=0))


def _summarise(mixture: Mixture, y: np.ndarray | None) -> Arrays:
    between = mixture.mean.var(axis=0, ddof=1) if len(mixture.mean) > 1 else 0
    summary = {
        "mean": mixture.mean.mean(axis=0, dtype=np.float64),
        "epistemic_sd": np.sqrt(between + mixture.variance.mean(axis=0)),
        "noise_sd": np.sqrt(mixture.noise_variance.mean(axis=0)),
    }
    return summary if y is None else summary | {"log_density": _log_density(mixture, y)}


def predict(posterior: Posterior, x: np.ndarray, draws: int, y: np.ndarray | None = None) -> Arrays:
    """`mean`, `epistemic_sd` and `noise_sd` for each row; with targets, `log_density` too."""
    out: Arrays = {}
    for start in range(0, len(x), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        mixture = posterior.mixture(x[rows], draws, start)
        for name, values in _summarise(mixture, None if y is None else y[rows]).items():
            if name not in out:
                out[name] = np.empty(len(x))
            out[name][rows] = values
    return out
