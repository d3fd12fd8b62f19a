"""What `auto`'s networks see of a row: its inputs, tamed and scaled by how much each one matters.

A network's prior treats all inputs alike, so an input's scale is its prior relevance.
"""

from typing import NamedTuple, Self

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.methods.context import FitContext
from bnnbench.methods.gp import subsample

_LINEAR_WITHIN = 2  # SDs; beyond, an input counts by its logarithm
_IMPORTANCE_TREES, _IMPORTANCE_ROWS, _MOST_TRIED = 40, 5000, 100
_LEAST_IMPORTANCE = 0.01  # of an even share, so that chance shuts out no input
_POWER = 0.3  # of the importance, which gives the scale
_SKEWED_FROM = 1.0
_KNEES = np.array([0.1, 0.3, 1, 3])  # that are tried, times the median distance from the floor


def tamed(z: np.ndarray) -> np.ndarray:
    """Shrink the tails of standardised values, or one far row would get a wild mean or σ."""
    return _LINEAR_WITHIN * np.arcsinh(z / _LINEAR_WITHIN)


def _logged(x: np.ndarray, floors: np.ndarray, knees: np.ndarray) -> np.ndarray:
    """Take the logarithm of the distance from the floor, in the columns that have a knee."""
    if not (own := knees > 0).any():
        return x
    found, above = x.astype(float), x[:, own] - floors[own]
    found[:, own] = np.sign(above) * np.log1p(np.abs(above) / knees[own])
    return found


def _skews(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=0)
    return (centred * centred * centred).mean(axis=0) / centred.std(axis=0) ** 3


def _knee(column: np.ndarray) -> float:
    """Return where a logarithm should set in to leave the least skew, or 0 if it needs none."""
    above = column.astype(float) - column.min()
    if len(np.unique(above)) <= 2 or _skews(above) < _SKEWED_FROM:
        return 0.0
    knees = _KNEES * np.median(above[above > 0])
    return knees[np.abs(_skews(np.log1p(above[:, None] / knees))).argmin()]


def importances(x: np.ndarray, y: np.ndarray, context: FitContext) -> np.ndarray:
    """Return each input's share of the gain in a few extremely randomised trees."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow to load

    rows, columns = subsample(x, context.target.as_columns(y), _IMPORTANCE_ROWS, context.seed)
    forest = ExtraTreesRegressor(
        _IMPORTANCE_TREES,
        min_samples_leaf=min(5, 1 + len(y) // 20),
        max_features=min(x.shape[1], _MOST_TRIED),
        random_state=context.seed,
    )
    shares = forest.fit(rows, columns.squeeze()).feature_importances_
    return shares + _LEAST_IMPORTANCE / len(shares)


class Scaling(NamedTuple):
    """Standardises and tames some columns, and multiplies each by a factor."""

    centres: np.ndarray
    spreads: np.ndarray
    columns: np.ndarray  # those that are kept, the most important first
    factors: np.ndarray
    floors: np.ndarray
    knees: np.ndarray  # above 0 for a column whose logarithm is taken first

    @classmethod
    def even(cls, x: np.ndarray) -> Self:
        # An indicator keeps its scale, or a rare category would be an outlier.
        low, high = x.min(axis=0), x.max(axis=0)
        is_indicator = ((x == low) | (x == high)).all(axis=0) & np.isclose(high - low, 1)
        spreads = np.where(is_indicator | (low == high), 1, x.std(axis=0))
        ones = np.ones(len(low))
        return cls(x.mean(axis=0), spreads, np.arange(len(low)), ones, 0 * ones, 0 * ones)

    @classmethod
    def by_importance(cls, x: np.ndarray, y: np.ndarray, context: FitContext, most: int) -> Self:
        """Keep the `most` important columns, with a mean variance of 1."""
        even = cls.even(x)
        z = even(x)
        shares = importances(z, y, context)
        columns = np.argsort(-shares, kind="stable")[:most]
        factors = shares[columns] ** _POWER
        size = np.sqrt(np.mean(factors**2 * z.var(axis=0)[columns]))
        centres, spreads = even.centres[columns], even.spreads[columns]
        return cls(centres, spreads, columns, factors / (size or 1), *np.zeros((2, len(columns))))

    def unskewed(self, x: np.ndarray) -> Self:
        """Put long-tailed columns on the log scale, where their products and ratios are sums."""
        kept = x.take(self.columns, axis=1)
        floors, knees = kept.min(axis=0), np.array([_knee(column) for column in kept.T])
        even = self.even(_logged(kept, floors, knees))
        return even._replace(columns=self.columns, factors=self.factors, floors=floors, knees=knees)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        # `take` keeps rows contiguous, as they are in a file, so that products round alike.
        kept = _logged(x.take(self.columns, axis=1), self.floors, self.knees)
        return self.factors * tamed((kept - self.centres) / self.spreads)

    def arrays(self, prefix: str = "") -> Arrays:
        return {prefix + name: values for name, values in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str = "") -> Self:
        """Undo `arrays`. A stored model without `columns` has them all, with even factors."""
        even = cls.even(arrays[f"{prefix}centres"][None]).arrays(prefix)
        return cls(*((even | arrays)[prefix + name] for name in cls._fields))


def fit_ramps(z: np.ndarray, factors: np.ndarray, columns: int, each: int) -> np.ndarray:
    """Cut each of the first columns at its quantiles (Gorishniy et al. 2022).

    A ramp rises from 0 to 1 between two cuts, so a sum of ramps can bend where the rows are dense.
    Returns (5, ramps): each ramp's column, start, width, factor and mean.
    """
    found = [np.zeros((5, 0))]
    for column in [c for c in range(z.shape[1]) if len(np.unique(z[:, c])) > 2][:columns]:
        cuts = np.unique(np.quantile(z[:, column], np.linspace(0, 1, each + 1)))
        means = ((z[:, [column]] - cuts[:-1]) / np.diff(cuts)).clip(0, 1).mean(axis=0)
        own = column, cuts[:-1], np.diff(cuts), factors[column], means
        found.append(np.array(np.broadcast_arrays(*own)))
    return np.hstack(found)


def with_ramps(z: np.ndarray, ramps: np.ndarray) -> np.ndarray:
    """Return the columns, followed by their ramps."""
    columns, starts, widths, factors, means = ramps
    rises = ((z[:, columns.astype(int)] - starts) / widths).clip(0, 1)
    return np.hstack([z, factors * (rises - means)])
