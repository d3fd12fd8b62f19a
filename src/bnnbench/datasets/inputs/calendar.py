"""A date's place in the week, the year and the day, as inputs of a model."""

from collections.abc import Sequence

import numpy as np

_WEEKDAY, _SEASON, _TIME_OF_DAY = "the weekday", "the season", "the time of day"
_PERIODS = {_SEASON: 365.2425, _TIME_OF_DAY: 1.0}  # in days
_HARMONICS = np.array([1, 2])


def cycles_in(days: np.ndarray) -> list[str]:
    """Return the cycles that these days since 1970 go round often and finely enough to show.

    A cycle that is seen only once could not be told from the trend.
    """
    distinct = np.unique(days)
    span, step = np.ptp(distinct), np.median(np.diff(distinct)) if len(distinct) > 1 else np.inf
    shown = {
        _WEEKDAY: span >= 14 and step < 28 and np.ptp(np.floor(distinct) % 7) > 0,
        _SEASON: span >= 1.5 * _PERIODS[_SEASON] and step < 360,
        _TIME_OF_DAY: span >= 2 and np.ptp(distinct % 1) > 1.5 / 24,  # summer time moves one hour
    }
    return [cycle for cycle, is_shown in shown.items() if is_shown]


def calendar_inputs(days: np.ndarray, cycles: Sequence[str]) -> np.ndarray:
    """Return an indicator of each weekday, and waves for the other cycles. NaN gives zeros."""
    days, blocks = days[:, None], [np.zeros((len(days), 0))]
    for cycle in cycles:
        if cycle == _WEEKDAY:
            blocks.append((np.floor(days) % 7 == np.arange(7)) - 1 / 7)
        else:
            angles = 2 * np.pi * _HARMONICS * (days / _PERIODS[cycle] % 1)
            blocks += [np.sin(angles), np.cos(angles)]
    return np.where(np.isnan(days), 0, np.hstack(blocks))
