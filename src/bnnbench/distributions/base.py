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
from bnnbench.core.support import Support
from bnnbench.distributions import atoms
from bnnbench.distributions.atoms import Atoms
from bnnbench.distributions.warps import Warp

FORM = "predictive."  # begins the stored name of each array that describes a distribution's shape
# Stored beside a split's rows: the log-likelihood of a row's part of a batch, of its partner's
# part, and of the whole batch. `fitting.joint` has the method.
JOINT, JOINT_BATCH = ("joint_own", "joint_other", "joint_pair"), 10
BLOCK_ROWS = 8192  # of a calculation that holds many numbers for each row
# A distribution of an unknown kind is stored as its quantiles at these levels, or else as samples.
_STORED_Z = np.linspace(-4, 4, 65)
_STORED_LEVELS = np.array([NormalDist().cdf(z) for z in _STORED_Z])
_STORED_SAMPLES = 200
_SHORTCUTS = {"crps", "atoms", "rescaled", "blended", "form", "cdf_and_density", "moments_on"}
_BISECTIONS = 50
_MOST_NEWTON_STEPS, _SHRINKING = 100, 0.7
# One more step follows a level that is so near, as a share of its tail, and squares the error.
_LEVEL_TOLERANCE, _LEAST_STEP = 1e-4, 1e-10
_FAR_TAIL = 2e-4  # beyond, single precision would not do
_ROOT_2_PI = math.sqrt(2 * math.pi)


def checked(name: str, values: ArrayLike, least: float = -math.inf) -> np.ndarray:
    """Convert a method's values to floats, and refuse any that is not finite or is too small."""
    array = as_array(values).astype(float)
    if array.size and not (np.isfinite(array).all() and array.min() >= least):
        is_bad = ~np.isfinite(array) | (array < least)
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
            for name in _SHORTCUTS - vars(cls).keys():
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

    def cdf_and_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return both at (levels, rows) of targets, to about 10⁻⁷. A NaN needs no answer."""
        each = [(self.cdf(own), np.exp(self.log_density(own))) for own in np.nan_to_num(y)]
        return np.array([cdf for cdf, _ in each]), np.array([density for _, density in each])

    def _solved(self, p: ArrayLike) -> np.ndarray:
        """Find quantiles by Newton's method on Φ⁻¹ of the cdf, which is a line for a Gaussian."""
        from scipy.special import ndtri

        levels = np.reshape(p, (-1, 1))
        wanted, slack = ndtri(levels), _LEVEL_TOLERANCE * np.minimum(levels, 1 - levels)
        unit = np.where(np.isfinite(self.sd), self.sd, 1)
        x = self.mean + unit * wanted
        low, high, last_step = (np.full(x.shape, v) for v in (-np.inf, np.inf, np.inf))
        is_open, is_far = np.isfinite(x), (slack < _LEVEL_TOLERANCE * _FAR_TAIL).any()
        evaluate = (Predictive if is_far else type(self)).cdf_and_density
        for number in range(_MOST_NEWTON_STEPS):
            below, density = evaluate(self, np.where(is_open, x, np.nan))
            with np.errstate(all="ignore"):
                low, high = np.where(below < levels, x, low), np.where(below < levels, high, x)
                z = ndtri(below)
                newton = x - (z - wanted) * np.exp(-0.5 * z * z) / (_ROOT_2_PI * density)
                # A step that leaves the bracket, or fails to shrink, gives way to a bisection.
                reach = unit * 4.0**number
                is_safe = (low <= newton) & (newton <= high)
                is_safe &= np.abs(newton - x) <= np.minimum(_SHRINKING * last_step, reach)
                middle = ((low + high) / 2).clip(x - reach, x + reach)
                is_near = np.abs(below - levels) <= slack
                moved = np.where(is_safe, newton, np.where(is_near, x, middle))
                x, last_step = np.where(is_open, moved, x), np.abs(moved - x)
                is_open &= ~is_near & (last_step > _LEAST_STEP * unit)
            if not is_open.any():
                break
        return x.reshape(*np.shape(p), len(self))

    def moments_on(self, support: Support, warp: Warp | None = None) -> np.ndarray:
        """Integrate over the atoms, after undoing any warp.

        Returns their mean and SD, and the same once they are moved onto the support: (2, 2, rows).
        """

        def both(rows: slice) -> np.ndarray:
            values, weights = self.atoms(rows)
            values = warp.outward(values) if warp else values
            return np.array([atoms.moments(v, weights) for v in (values, support.onto(values))])

        return atoms.by_blocks(both, len(self))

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
