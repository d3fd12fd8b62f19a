"""The values that a numeric target can take: its bounds, and whether it is a count."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.errors import ConfigError

Stated = str | tuple[float | None, float | None] | None  # as settings keep it; None is `auto`

_FORMS = "Allowed: auto, real, positive, count, or two bounds such as [0, 1] or [5, null]."
_LARGEST_COUNT = 1e12  # beyond, whole numbers are an accident of floating point
# A pile at an end of the range is a bound if it has this many rows, and this share of them. It must
# also be so many times as high as any other in its half of the range, or it is only a round number.
_FEWEST_PILED, _LEAST_PILED_SHARE, _PILE_HEIGHT = 4, 0.005, 2
_FEWEST_NEAR_100 = 8  # so many values from 95 to 100, and none above, make it a percentage
_MOST_TREND = 0.5  # a series that is so correlated with its order may just not have passed 100 yet
# A scale has few levels. Each of its ends has these rows, and this share of its neighbour's.
_MOST_LEVELS, _FEWEST_AT_END, _LEAST_END_SHARE = 12, 8, 0.25


def _is_piled(values: np.ndarray, counts: np.ndarray) -> bool:
    """Say whether the first distinct value is a bound, given the rows that each one has."""
    distances = np.abs(values - values[0])
    rivals = counts[1:][distances[1:] <= distances[-1] / 2]
    least = max(_FEWEST_PILED, _LEAST_PILED_SHARE * counts.sum())
    return counts[0] >= max(least, _PILE_HEIGHT * rivals.max(initial=0))


def _is_scale(counts: np.ndarray) -> bool:
    """Say whether the distinct values are few, and stop at both ends without thinning out."""
    if len(counts) == 2:
        return counts.min() >= _FEWEST_AT_END
    if not 2 < len(counts) <= _MOST_LEVELS:
        return False
    return (counts[[0, -1]] >= np.maximum(_FEWEST_AT_END, _LEAST_END_SHARE * counts[[1, -2]])).all()


def _is_percentage(y: np.ndarray) -> bool:
    if y.min() < 0 or y.max() > 100 or ((y > 95) & (y < 100)).sum() < _FEWEST_NEAR_100:
        return False
    return not np.ptp(y) or abs(np.corrcoef(np.arange(len(y)), y)[0, 1]) < _MOST_TREND


class Support(NamedTuple):
    """Values from `low` to `high`. With a `step`, only `low` plus whole multiples of it."""

    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0

    @classmethod
    def of(cls, stated: Stated, y: np.ndarray) -> Self:
        """Return the support that is stated, or else the one that these values suggest."""
        if stated is None:
            return cls.detected(y)
        if isinstance(stated, str):
            return cls(*_NAMED[stated])
        low, high = stated
        return cls(-math.inf if low is None else low, math.inf if high is None else high)

    @classmethod
    def detected(cls, y: np.ndarray) -> Self:
        """Take 0, 1 or 100 for a bound if no value passes it, and any end where rows pile up."""
        values, counts = np.unique(y, return_counts=True)
        least, most = float(values[0]), float(values[-1])
        if _is_scale(counts):
            scale = cls(least, most, float(np.diff(values).min()))
            if (scale.onto(values) == values).all():
                return scale
        high = most if _is_piled(values[::-1], counts[::-1]) else math.inf
        high = min(high, 100.0 if _is_percentage(y) else 0.0 if least < most <= 0 else math.inf)
        if least >= 0 and most < _LARGEST_COUNT and not (values % 1).any():
            return cls(0.0, high, 1.0)
        low = least if _is_piled(values, counts) else 0.0 if least >= 0 else -math.inf
        return cls(low, min(high, 1.0) if least >= 0 and most <= 1 else high)

    def described(self) -> str:
        """Describe the support in words, for a log."""
        low, high = (f"{bound:.12g}" for bound in (self.low, self.high))
        is_whole = self.step == 1 and not self.low % 1
        noun = "whole numbers" if is_whole else "numbers"
        high += f" in steps of {self.step:.12g}" * bool(self.step and not is_whole)
        if math.isinf(self.low):
            return "any number" if math.isinf(self.high) else f"numbers up to {high}"
        return f"{noun} from {low}" + ("" if math.isinf(self.high) else f" to {high}")

    def onto(self, values: ArrayLike) -> np.ndarray:
        """Move each value to the nearest that is in the support."""
        values = np.clip(values, self.low, self.high)
        if not self.step:
            return values
        return self.low + self.step * (np.ceil((values - self.low) / self.step - 0.5) + 0.0)

    def cell(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the stretch that `onto` moves to each `y`, which is in the support."""
        half = self.step / 2
        below, above = y - half, y + half
        return np.where(y <= self.low, -np.inf, below), np.where(y >= self.high, np.inf, above)

    def at_bounds(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the values that lie at the lower bound, and those at the upper."""
        return y <= self.low + self.step / 2, y >= self.high - self.step / 2

    def masses(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Mark the values at `low` and those at `high`, where they are too many to be chance."""
        least = max(_FEWEST_PILED, _LEAST_PILED_SHARE * len(y))
        marks = zip(("low", "high"), self.at_bounds(y), strict=True)
        return {name: is_at for name, is_at in marks if is_at.sum() >= least}


REAL = Support()
_NAMED = {"real": REAL, "positive": Support(0.0), "count": Support(0.0, math.inf, 1.0)}


def _bound(given: Any) -> float | None:
    if given is None or (isinstance(given, str) and given.lower() in ("null", "none", "")):
        return None
    if isinstance(given, bool) or math.isnan(number := float(given)):
        raise ValueError
    return number if math.isfinite(number) else None


def parse_support(given: Any) -> Stated:
    """Check a `support` as a user writes it: a name, or two bounds as a list or in one text."""
    words = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if len(words) == 1 and isinstance(words[0], str):
        words = words[0].strip("[]() ").replace(",", " ").split()
    if len(words) == 1 and isinstance(words[0], str) and words[0].lower() in ("auto", *_NAMED):
        return None if words[0].lower() == "auto" else words[0].lower()
    try:
        low, high = map(_bound, words)
    except (TypeError, ValueError):
        raise ValueError(_FORMS) from None
    if low is not None and high is not None and low >= high:
        raise ValueError("Its first bound must be below its second.")
    return low, high


def require_within(stated: Stated, y: np.ndarray, name: str) -> None:
    """Refuse a stated support that some of the target's values are not in."""
    if stated is None:
        return
    support = Support.of(stated, y)
    if (is_outside := support.onto(y) != y).any():
        raise ConfigError(
            f"`support` allows {support.described()}, but {is_outside.sum():,} of the values of "
            f"{name!r} are outside that, such as {y[is_outside][0]:.12g}. Correct them, or change "
            "`support`."
        )
