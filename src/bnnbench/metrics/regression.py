"""Scores of a Gaussian with each point's predictive mean and variance."""

import math
from statistics import NormalDist

import numpy as np
from scipy.special import ndtr

COVERAGE_PERCENTS = (50, 90, 95)
CALIBRATION_LEVELS = np.arange(1, 100) / 100

Predictions = dict[str, np.ndarray]


def predictive_sd(predictions: Predictions) -> np.ndarray:
    return np.hypot(predictions["epistemic_sd"], predictions["noise_sd"])


def coverage(z: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The share of standardised errors inside the central interval of each level."""
    half_widths = [NormalDist().inv_cdf(0.5 + level / 2) for level in levels]
    return np.searchsorted(np.sort(np.abs(z)), half_widths, side="right") / len(z)


def crps(z: np.ndarray, sd: np.ndarray) -> np.ndarray:
    density = np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return sd * (z * (2 * ndtr(z) - 1) + 2 * density - 1 / math.sqrt(math.pi))


def score_split(predictions: Predictions) -> dict[str, float]:
    error, sd = predictions["y"] - predictions["mean"], predictive_sd(predictions)
    z = error / sd
    covered = coverage(z, np.array(COVERAGE_PERCENTS) / 100)
    scores = {
        "rmse": np.sqrt(np.mean(error**2)),
        "mae": np.abs(error).mean(),
        "log_likelihood": -np.mean(0.5 * z * z + np.log(sd)) - 0.5 * math.log(2 * math.pi),
        "mixture_log_likelihood": predictions["log_density"].mean(),
        "crps": crps(z, sd).mean(),
        **{f"coverage_{p}": share for p, share in zip(COVERAGE_PERCENTS, covered, strict=True)},
        "calibration_error": np.abs(coverage(z, CALIBRATION_LEVELS) - CALIBRATION_LEVELS).mean(),
        "predictive_sd_mean": sd.mean(),
        "predictive_sd_min": sd.min(),
        "predictive_sd_max": sd.max(),
        "epistemic_sd_mean": predictions["epistemic_sd"].mean(),
        "noise_sd_mean": predictions["noise_sd"].mean(),
    }
    return {name: float(value) for name, value in scores.items()}
