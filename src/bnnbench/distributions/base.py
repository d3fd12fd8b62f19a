"""The interface of a predictive distribution, with defaults that work for any subclass."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from statistics import NormalDist
from types import MappingProxyType
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from bnnbench.core.arrays import Arrays, as_array
from bnnbench.core.errors import UndefinedError, UserCodeError
from bnnbench.distributions import atoms
from bnnbench.distributions.atoms import Atoms

FORM = "predictive."  # begins the stored name of each array that describes a distribution's shape
BLOCK_ROWS = 8192  # of a calculation that holds many numbers for each row
# A distribution of an unknown kind is stored as its quantiles at these levels, or else as samples.
_STORED_Z = np.linspace(-4, 4, 65)
_STORED_LEVELS = np.array([NormalDist().cdf(z) for z in _STORED_Z])
_STORED_SAMPLES = 200
_BISECTIONS = 50
_MOST_NEWTON_STEPS, _QUANTILE_TOLERANCE = 100, 1e-10


def checked(name: str, values: ArrayLike, least: float = -math.inf) -> np.ndarray:
    """Convert a method's values to floats, and refuse any that is not finite or is too small."""
    array = as_array(values).astype(float)
    if (is_bad := ~np.isfinite(array) | (array < least)).any():
        allowed = "finite" if least == -math.inf else "finite and not negative"
        raise UserCodeError(
            f"{name} must be {allowed}, but {is_bad.sum():,} of its {array.size:,} values are not, "
            f"such as {array[is_bad][0]:g}.".replace("nan.", "NaN.")
        )
    return array


class Predictive:
    """A distribution of the target for each row.

    A subclass sets `mean` and `sd`, and defines any of `log_density`, `cdf`, `quantile` and
    `sample`. Asking for one that it lacks raises `UndefinedError`.
    """

    mean: np.ndarray
    sd: np.ndarray
    # The two parts of `sd`, where the method tells them apart.
    epistemic_sd: np.ndarray | None = None
    noise_sd: np.ndarray | None = None
    # A stored shape may be a summary, so the targets `y` keep their exact `log_density` and `cdf`.
    known: Mapping[str, np.ndarray] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        """Take the built-in closed forms away from a user's subclass that changes the shape."""
        changes_shape = vars(cls).keys() & {"log_density", "cdf", "quantile"}
        if changes_shape and not cls.__module__.startswith("bnnbench."):
            for name in {"crps", "atoms", "rescaled", "blended", "form"} - vars(cls).keys():
                setattr(cls, name, getattr(Predictive, name))

    def __len__(self) -> int:
        return len(self.mean)

    def _lacks(self, what: str) -> NoReturn:
        raise UndefinedError(f"{type(self).__name__} has no {what}.")

    def _knows(self, name: str, y: ArrayLike) -> bool:
        return name in self.known and np.array_equal(y, self.known["y"])

    def log_density(self, y: ArrayLike) -> np.ndarray:
        """Return the log density of one target for each row."""
        self._lacks("density")

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability that each row's target is at most `y`."""
        self._lacks("distribution function")

    def mass(self, y: ArrayLike) -> np.ndarray:
        """Return the probability that each row's target is exactly `y`."""
        return np.zeros(len(self))

    def quantile(self, p: ArrayLike) -> np.ndarray:
        """Return (rows,) for one probability, and (len(p), rows) for several."""
        if np.ndim(p):
            return np.array([self.quantile(each) for each in np.asarray(p)])
        # Bisection in asinh of the distance from the mean, which reaches far into any tail.
        unit = np.where(np.isfinite(self.sd), self.sd, 1)
        low, high = np.full(len(self), -30.0), np.full(len(self), 30.0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_below = self.cdf(self.mean + unit * np.sinh(middle)) < np.asarray(p)
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return self.mean + unit * np.sinh(high)

    def _density(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.log_density(y))

    def _solved(self, p: Any, x: np.ndarray, low: Any, high: Any, unit: np.ndarray) -> np.ndarray:
        """Find a quantile between `low` and `high` from a guess, to a tiny share of `unit`."""
        last_step, is_found = 2 * (high - low), np.zeros(len(self), bool)
        # Newton's steps, but a bisection where one would leave the bracket or fail to halve.
        for _ in range(_MOST_NEWTON_STEPS):
            excess = self.cdf(x) - np.asarray(p)
            low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
            with np.errstate(all="ignore"):
                newton = x - excess / self._density(x)
            is_safe = (low <= newton) & (newton <= high) & (np.abs(newton - x) <= last_step / 2)
            moved = np.where(is_found, x, np.where(is_safe, newton, (low + high) / 2))
            x, last_step = moved, np.abs(moved - x)
            error = np.where(is_safe, (last_step / unit) ** 2, last_step / unit)
            if (is_found := error <= _QUANTILE_TOLERANCE).all():
                break
        return x

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """Return (n, rows) targets, drawn independently for each row."""
        self._lacks("samples")

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Return each row's continuous ranked probability score, E|X − y| − ½ E|X − X′|."""
        self._lacks("CRPS")

    @cached_property
    def _stored_quantiles(self) -> np.ndarray:
        return np.array([as_array(self.quantile(p)) for p in _STORED_LEVELS])

    def atoms(self, rows: slice) -> Atoms:
        """Return the values and weights that stand for some rows in an integral."""
        (z,), weights = atoms.normal_lattice()
        # Between its stored quantiles, and beyond them, a quantile is taken to be linear in z.
        piece, known = np.searchsorted(_STORED_Z[1:-1], z), self._stored_quantiles[:, rows].T
        slopes = np.diff(known, axis=1) / np.diff(_STORED_Z)
        values = known[:, piece] + slopes[:, piece] * (z - _STORED_Z[piece])
        return values, np.broadcast_to(weights, values.shape)

    def crps_of_atoms(self, y: np.ndarray) -> np.ndarray:
        return atoms.by_blocks(lambda rows: atoms.crps(*self.atoms(rows), y[rows]), len(self))

    def quantiles_of_atoms(self, levels: np.ndarray) -> np.ndarray:
        """Return quantiles whose levels are right to about 0.005, all for the cost of one sort."""
        return atoms.by_blocks(lambda rows: atoms.quantiles(*self.atoms(rows), levels), len(self))

    def form_of_atoms(self) -> Arrays:
        """Return a `form` for a kind whose own arrays would be too many."""
        quantiles = self.quantiles_of_atoms(_STORED_LEVELS)
        return {"levels": _STORED_LEVELS[:, None], "quantiles": quantiles - self.mean}

    @property
    def doubt(self) -> np.ndarray:
        """One number for each row that grows with the uncertainty."""
        return self.sd

    def divergence(self, other: Self) -> np.ndarray:
        """Return the mean of the two Kullback-Leibler divergences between each row's Gaussians."""
        squares = (self.mean - other.mean) ** 2
        ratios = (squares + self.sd**2) / other.sd**2 + (squares + other.sd**2) / self.sd**2
        return (ratios - 2) / 4

    def with_moments(self, mean: np.ndarray, sd: Any, parts: Sequence[np.ndarray] = ()) -> Self:
        """Set the mean, and either the SD or its two `parts`, in place of the shape's own."""
        self.mean, self.sd = mean, np.hypot(*parts) if parts else sd
        self.epistemic_sd, self.noise_sd = parts or (None, None)
        return self

    @property
    def sd_parts(self) -> list[np.ndarray]:
        """The epistemic SD and the noise SD, or nothing if they are not told apart."""
        epistemic, noise = self.epistemic_sd, self.noise_sd
        return [] if epistemic is None or noise is None else [epistemic, noise]

    def rescaled(self, shift: float, scale: float) -> "Predictive":
        """Return the distribution of shift + scale × target, for a positive scale."""
        return Rescaled(self, shift, scale)

    def blended(self, parts: "Sequence[Predictive]", weights: np.ndarray) -> "Predictive | None":
        """Return the mixture of `parts`, which begin with this one, if it has a closed form."""
        return None

    def moments(self) -> Arrays:
        """Return `mean`, with `epistemic_sd` and `noise_sd` or else with `total_sd`."""
        names = ("epistemic_sd", "noise_sd")
        spread = dict(zip(names, self.sd_parts, strict=False)) or {"total_sd": self.sd}
        return {"mean": self.mean} | spread

    def form(self, total_rows: int) -> Arrays:
        """Return arrays that describe the shape, each as (numbers, rows) or (numbers, 1).

        This distribution is a chunk of a split that has `total_rows`, which may limit the detail.
        """
        with suppress(UndefinedError):
            quantiles = self._stored_quantiles - as_array(self.mean)
            return {"levels": _STORED_LEVELS[:, None], "quantiles": quantiles}
        with suppress(UndefinedError):
            return {"samples": as_array(self.sample(_STORED_SAMPLES)) - self.mean}
        return {}

    def _exact(self, y: np.ndarray, form: Arrays) -> dict[str, Callable[[np.ndarray], Any]]:
        """Return the functions whose values at the targets are stored beside `form`."""
        return {"log_density": self.log_density} | (
            {"cdf": self.cdf} if "quantiles" in form else {}
        )

    def stored(self, y: np.ndarray | None = None, total_rows: int = 0) -> Arrays:
        """Return plain arrays, rows first, from which `from_stored` gives all that scores need."""
        arrays, form = self.moments(), self.form(total_rows)
        for name, function in () if y is None else self._exact(y, form).items():
            with suppress(UndefinedError):
                arrays[name] = as_array(function(y)).astype(float)  # type: ignore[arg-type]
        arrays |= {} if y is None else {"y": y}
        shape = {n: np.broadcast_to(v, (len(v), len(self))).T for n, v in form.items()}
        return arrays | {FORM + name: values for name, values in shape.items()}

    def for_drawing(self, x: np.ndarray) -> Arrays:
        """Return what a figure of a fit to the one input `x` needs."""
        return {"x": x, "components": self.mean[:, None]}


class Rescaled(Predictive):
    """Any distribution in other units."""

    def __init__(self, inner: Predictive, shift: float, scale: float) -> None:
        self._inner, self._shift, self._scale = inner, shift, scale
        parts = [scale * as_array(part) for part in inner.sd_parts]
        self.with_moments(self._outward(inner.mean), scale * as_array(inner.sd), parts)

    def _inward(self, y: ArrayLike) -> np.ndarray:
        return (np.asarray(y) - self._shift) / self._scale

    def _outward(self, values: ArrayLike) -> np.ndarray:
        return self._shift + self._scale * as_array(values).astype(float)

    def log_density(self, y: ArrayLike) -> np.ndarray:
        return as_array(self._inner.log_density(self._inward(y))) - math.log(self._scale)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return as_array(self._inner.cdf(self._inward(y)))

    def quantile(self, p: ArrayLike) -> np.ndarray:
        if np.ndim(p):
            return super().quantile(p)
        return self._outward(self._inner.quantile(p))

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        return self._outward(self._inner.sample(n, seed))

    def crps(self, y: np.ndarray) -> np.ndarray:
        return self._scale * self._inner.crps(self._inward(y))

    def atoms(self, rows: slice) -> Atoms:
        values, weights = self._inner.atoms(rows)
        return self._outward(values), weights


def stored_sd(stored: Arrays) -> np.ndarray:
    """Return the predictive SD, which is stored either whole or as its two parts."""
    if "total_sd" in stored:
        return stored["total_sd"]
    return np.hypot(stored["epistemic_sd"], stored["noise_sd"])
