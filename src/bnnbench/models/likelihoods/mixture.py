"""A mixture head: Gaussians, and a mass at each bound of the support that rows lie on."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bnnbench.core.support import Support
from bnnbench.distributions.composite import split_sd
from bnnbench.distributions.mixture import Mixture, spike_beyond
from bnnbench.models.likelihoods.base import LOG_ROOT_2_PI, VARIANCE_FLOOR, Likelihood, softplus

if TYPE_CHECKING:
    from torch import Tensor

_SLACK = 1e-6  # around a bound, since engines hold the targets in single precision
WIDENING = 0.5  # how far a later component's output moves its SD from the first one's


@dataclass(frozen=True)
class MixtureHead(Likelihood):
    """The outputs are the components' means, their SDs, their logits, and the two masses' logits.

    The first SD is the softplus of its output, plus the floor's root. The other components are
    measured from the first: their means in its SDs, and their SDs by adding to its output. One that
    no row needs then stays about as small as the noise, and not as large as the target's range.

    What a Gaussian has beyond a bound adds to the mass there, just as it will when the prediction
    is brought onto the support.
    """

    floor: float = VARIANCE_FLOOR
    low: float = -math.inf  # targets below this are a mass, and so are those above `high`
    high: float = math.inf
    least: float = -math.inf  # the range of the training targets
    most: float = math.inf

    components: ClassVar[int] = 3
    outputs = 3 * components + 2
    kernel = "mixture"

    @classmethod
    def measured(cls, y: np.ndarray, support: Support) -> dict[str, float]:
        found, (low, high, step) = {"least": y.min(), "most": y.max()}, support
        at_low, at_high = support.at_bounds(y)
        found["low"] = low + max(step / 2, _SLACK * max(abs(low), 1)) if at_low.any() else cls.low
        found["high"] = (
            high - max(step / 2, _SLACK * max(abs(high), 1)) if at_high.any() else cls.high
        )
        return found

    def log_density(self, f: "Tensor", y: "Tensor", **unknowns: Any) -> "Tensor":
        from torch import cat, special, where
        from torch.nn import functional

        means, raw, logits, masses = f.split([*[self.components] * 3, 2], dim=1)
        raw, y = cat([raw[:, :1], raw[:, :1] + WIDENING * raw[:, 1:]], 1), y.unsqueeze(1)
        sds = functional.softplus(raw) + math.sqrt(self.floor)
        means = cat([means[:, :1], means[:, :1] + sds[:, :1] * means[:, 1:]], 1)
        terms = -0.5 * ((y - means) / sds).square() - sds.log() - LOG_ROOT_2_PI
        every, own = [logits], []
        for side, edge, logit in zip(
            (1, -1), (self.low, self.high), masses.split(1, 1), strict=True
        ):
            if math.isfinite(edge):
                is_at = side * (edge - y) > 0
                terms = where(is_at, special.log_ndtr(side * (edge - means) / sds), terms)
                every.append(logit)
                own.append(where(is_at, logit, -math.inf))
        return cat([terms + logits, *own], 1).logsumexp(1) - cat(every, 1).logsumexp(1)

    def _components(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the means, SDs and weights, as (components and masses, draws, rows)."""
        k, f = self.components, np.moveaxis(f, -1, 0).copy()
        means, raw, logits = f[:k], f[k : 2 * k], f[2 * k : 3 * k]
        raw[1:] = raw[0] + WIDENING * raw[1:]
        sds = softplus(raw) + self.floor**0.5
        means[1:] = means[0] + sds[0] * means[1:]
        # No row holds a component that has no weight, so it roams the prior. It is kept within the
        # data's range, or as far out as the main one, since it would otherwise decide the moments.
        is_main = logits == logits.max(axis=0)
        centre, spread = (np.where(is_main, each, -np.inf).max(axis=0) for each in (means, sds))
        means = means.clip(np.minimum(self.least, centre), np.maximum(self.most, centre))
        widest = np.maximum((self.most - self.least) / 4, spread)
        parts: list[Any] = [(means, np.minimum(sds, widest), logits)]
        for side, edge, logit in ((-1, self.low, f[-2:-1]), (1, self.high, f[-1:])):
            if math.isfinite(edge):
                spike = np.array(spike_beyond(edge, side), f.dtype)
                parts.append(np.broadcast_arrays(*spike, logit))
        means, sds, logits = map(np.concatenate, zip(*parts, strict=True))
        odds = np.exp((logits - logits.max(axis=0)).clip(-80))
        return means, sds, odds / odds.sum(axis=0)

    def predictive(self, f: np.ndarray, **unknowns: Any) -> Mixture:
        means, sds, weights = self._components(f)
        k, rows = self.components, f.shape[1]
        # A mass is in the same place in every draw, so one component will do for it.
        pooled = [np.vstack([v[:k].reshape(-1, rows), v[k:, 0]]) for v in (means, sds)]
        shares = np.vstack([weights[:k].reshape(-1, rows), weights[k:].sum(axis=1)])
        return split_sd(Mixture(pooled[0], pooled[1], shares), (weights * means).sum(axis=0))

    def monitored(self, f: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the predicted means, since chains may number their components differently."""
        means, _, weights = self._components(f.reshape(-1, *f.shape[-2:]))
        return (weights * means).sum(axis=0).reshape(f.shape[:-1])


@dataclass(frozen=True)
class Hurdle(MixtureHead):
    """One Gaussian, plus a point mass at each bound that rows lie on."""

    components = 1
    outputs = 3 * components + 2
    kernel = "mixture"
