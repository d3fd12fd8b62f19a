"""A split's predictions as a run file holds them: joining their chunks, and reading them back.

`Predictive.stored` gives the arrays of one chunk. The moments and the log density of each target
are exact, and the arrays whose names begin with `predictive.` describe the shape.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.support import Support
from bnnbench.distributions.base import FORM, Predictive, Rescaled, stored_sd
from bnnbench.distributions.bounded import Bounded
from bnnbench.distributions.conformal import Conformal
from bnnbench.distributions.histogram import Histogram
from bnnbench.distributions.mixture import Mixture, Normal
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.distributions.quantiles import Quantiles
from bnnbench.distributions.samples import Samples

# Each stored kind, by the array that only it has.
_KINDS: dict[str, Callable[[np.ndarray, Arrays], Predictive]] = {
    "offsets": Mixture.from_form,
    "quantiles": Quantiles.from_form,
    "edges": Histogram.from_form,
    "samples": Samples.from_form,
    "scores": Conformal.from_form,
}


def _is_shared(name: str, values: np.ndarray) -> bool:
    return name.startswith(FORM) and (not values.strides[0] or bool((values == values[0]).all()))


def join(chunks: Iterable[Arrays]) -> Arrays:
    """Join the chunks of one split. An array that is the same in every row is kept once."""
    pieces = defaultdict(list)
    for chunk in chunks:
        for name, values in chunk.items():
            is_shared = _is_shared(name, values)  # then one row's memory will do meanwhile
            pieces[name].append(
                np.broadcast_to(values[0].copy(), values.shape) if is_shared else values
            )
    joined = {}
    for name in list(pieces):
        every = pieces.pop(name)
        is_shared = all(_is_shared(name, v) and np.array_equal(v[0], every[0][0]) for v in every)
        joined[name] = every[0][:1].copy() if is_shared else np.concatenate(every)
    return joined


def take_rows(stored: Arrays, rows: slice) -> Arrays:
    """Return some rows of a stored split, with the arrays that all rows share."""
    return {name: values[rows] if len(values) > 1 else values for name, values in stored.items()}


def has_shape(stored: Arrays) -> bool:
    """Whether more than the moments and the targets' log density is known."""
    return any(name.startswith(FORM) for name in stored)


def from_stored(stored: Arrays) -> Predictive:
    """Return the distribution of a stored split. Without a shape, it is a Gaussian."""
    form = {n.removeprefix(FORM): v.T for n, v in stored.items() if n.startswith(FORM)}
    if "log_probabilities" in stored:
        probabilities = Probabilities(stored["log_probabilities"].transpose(1, 0, 2), logs=True)
        probabilities.scores = form["scores"][:, 0] if form else None
        probabilities.known = stored
        return probabilities
    mean, sd = stored["mean"], stored_sd(stored)
    kind = next((read for name, read in _KINDS.items() if name in form), None)
    centre = np.broadcast_to(form["centre"][0], mean.shape) if "centre" in form else mean
    predictive = kind(centre, form) if kind else Normal(mean, sd)
    if "support" in form:
        predictive = Bounded(predictive, Support(*form["support"][:, 0].tolist()))
    predictive.known = stored
    parts = [stored[name] for name in ("epistemic_sd", "noise_sd") if name in stored]
    return predictive.with_moments(mean, sd, parts)


def with_cdf(predictive: Predictive) -> Predictive:
    """Give a user's kind that lacks a distribution function the shape that it is stored with."""
    if type(predictive).cdf is not Predictive.cdf:
        return predictive
    shaped = Rescaled(from_stored(predictive.stored()), 0, 1)
    shaped.log_density = predictive.log_density  # type: ignore[method-assign]
    return shaped
