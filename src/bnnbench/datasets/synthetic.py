"""The synthetic regression problems of Hønsi (2023) and Pearce et al. (2020).

Indices count from zero.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.errors import UserError
from bnnbench.core.specs import Size, SyntheticDataset
from bnnbench.core.splits import Column, ReadySplits, Split, Splits
from bnnbench.core.wording import count
from bnnbench.datasets.prepared import Prepared, Withheld, unscaled
from bnnbench.targets import target_of


def sin10(x: np.ndarray) -> np.ndarray:
    """A sum of sines of ten inputs, of which 0 and 9 are unused."""
    angles = (x[:, 1] * x[:, 2], x[:, 3], x[:, 4] * x[:, 5], x[:, 6], x[:, 7] * x[:, 8])
    return 6 * np.sin(angles).sum(axis=0)


def multisin(x: np.ndarray) -> np.ndarray:
    """The function that gives the thesis's published numbers."""
    i = np.arange(x.shape[1] - 1)
    i = i[i % 10 != 0]
    return (2 * np.sin(x[:, i] / 2) * x[:, i + 1]).sum(axis=1)


def multisin_printed(x: np.ndarray) -> np.ndarray:
    """The function as the thesis prints it: terms that touch every tenth input are dropped."""
    i = np.arange(x.shape[1] - 1)
    i = i[i % 10 < 8]
    return (5 * np.sin(x[:, i] + x[:, i + 1])).sum(axis=1)


def wave(x: np.ndarray) -> np.ndarray:
    """The function for the thesis's figures in one dimension, which is this project's choice."""
    return x[:, 0] + 2 * x[:, 0] * np.sin(3 * x[:, 0])


def six_points(x: np.ndarray) -> np.ndarray:
    """The toy problem of Pearce et al."""
    return x[:, 0] * np.sin(5 * x[:, 0])


_SIX_INPUTS = np.array([[1], [4.5], [5.1], [6], [8], [9]]) / 5 - 1

FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sin10": sin10,
    "multisin": multisin,
    "multisin-printed": multisin_printed,
    "wave": wave,
    "six-points": six_points,
}


# The inputs that each function needs, at least and at most.
DIMENSIONS = {
    "sin10": (10, 10),
    "multisin": (3, None),
    "multisin-printed": (2, None),
    "wave": (1, 1),
    "six-points": (1, 1),
}


_TAIL_DF = 3
_OUTLIER_SHARE, _OUTLIER_FACTOR = 0.05, 10
_MIXED_FACTORS = np.array([1, _OUTLIER_FACTOR]) / math.sqrt(
    1 + _OUTLIER_SHARE * (_OUTLIER_FACTOR**2 - 1)
)
_NOISIEST_TO_QUIETEST = 10


def noise_factors(spec: SyntheticDataset, x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return a factor for each row's Gaussian noise. In domain their mean square is 1."""
    if spec.noise_shape == "heavy-tailed":  # this makes a Student-t
        return np.sqrt((_TAIL_DF - 2) / random.chisquare(_TAIL_DF, len(x)))
    if spec.noise_shape == "contaminated":
        usual, far = _MIXED_FACTORS
        return np.where(random.random(len(x)) < _OUTLIER_SHARE, far, usual)
    if spec.noise_shape == "input-dependent":  # it rises along input 0, and is level beyond
        rise = math.log(_NOISIEST_TO_QUIETEST)
        along = np.clip(x[:, 0] / spec.bound, -1, 1)
        return np.exp(rise * along / 2) / math.sqrt(math.sinh(rise) / rise)
    return np.ones(len(x))


def generate(spec: SyntheticDataset) -> Splits:
    """Draw the splits. Inputs are uniform on ±`bound`, and out of domain up to twice as far."""
    # The legacy generator, drawn from in this order, gives the thesis's own in-domain rows.
    random = np.random.RandomState(spec.seed)
    apart = np.random.default_rng(spec.seed)  # so that every shape of noise has the same inputs

    def observe(x: np.ndarray) -> Split:
        noise = random.normal(0, spec.noise, len(x)) * noise_factors(spec, x, apart)
        return Split(x, FUNCTIONS[spec.function](x) + noise)

    sizes = {"train": spec.n_train, "validation": spec.n_test, "in_domain": spec.n_test}
    splits = {
        name: observe(random.uniform(-spec.bound, spec.bound, (rows, spec.dimensions)))
        for name, rows in sizes.items()
    }
    if spec.function == "six-points":  # its training rows are fixed, and free of noise
        splits["train"] = Split(_SIX_INPUTS, six_points(_SIX_INPUTS))
    shape = (spec.n_test, spec.dimensions)
    distance = random.uniform(spec.bound, 2 * spec.bound, shape)
    splits["out_of_domain"] = observe(distance * random.choice([-1.0, 1.0], shape))
    return splits


def true_log_density(spec: SyntheticDataset, split: Split) -> np.ndarray:
    """Return each target's log density under the true process, which no method beats on average."""
    from scipy import stats

    errors = split.y - FUNCTIONS[spec.function](split.x)
    if spec.noise_shape == "heavy-tailed":
        return stats.t.logpdf(errors, _TAIL_DF, scale=spec.noise * math.sqrt(1 - 2 / _TAIL_DF))
    if spec.noise_shape == "contaminated":
        usual, far = (stats.norm.logpdf(errors, scale=spec.noise * each) for each in _MIXED_FACTORS)
        return np.logaddexp(usual + math.log1p(-_OUTLIER_SHARE), far + math.log(_OUTLIER_SHARE))
    factors = noise_factors(spec, split.x, np.random.default_rng(0))  # the rest are not random
    return stats.norm.logpdf(errors, scale=spec.noise * factors)


def size(spec: SyntheticDataset) -> Size:
    """Count the training rows and the three splits of `n_test` rows."""
    return Size(spec.n_train, spec.n_train + 3 * spec.n_test, spec.dimensions)


def build(spec: SyntheticDataset, data_dir: Path, seed: int) -> ReadySplits:
    """Generate the rows from the dataset's own seed. A study's seeds vary the training alone."""
    return ReadySplits(generate(spec))


def prepare(
    content: ReadySplits,
    spec: SyntheticDataset,
    seed: int,
    shares: Withheld = Withheld(),
) -> Prepared:
    """Return the splits without standardising them, as in the thesis."""
    return unscaled(content.splits, target_of(spec), seed, shares)


@dataclass(frozen=True)
class PlainNumbers:
    """The encoder of synthetic inputs, which only checks them."""

    width: int
    columns: Sequence[Column] = ()

    @classmethod
    def restored(cls, dataset: SyntheticDataset, stored: None) -> "PlainNumbers":
        return cls(dataset.dimensions)

    def transform(self, rows: Any) -> np.ndarray:
        wanted = f"This model needs rows of {count(self.width, 'finite number')}"
        try:
            x = np.asarray(rows, dtype=float)
        except (TypeError, ValueError) as error:
            raise UserError(f"{wanted}: {error}.") from None
        x = x[:, None] if x.ndim == self.width == 1 else x
        if x.ndim != 2 or x.shape[1] != self.width:
            raise UserError(f"{wanted}, and the input has the shape {x.shape}.")
        if not np.isfinite(x).all():
            raise UserError(f"{wanted}, and row {np.argwhere(~np.isfinite(x))[0, 0]} is not.")
        return x
