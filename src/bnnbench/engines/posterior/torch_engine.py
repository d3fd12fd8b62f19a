"""The `torch` engine: any network, likelihood and device, with the chains side by side."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from bnnbench.core.context import Context
from bnnbench.models.posterior import Posterior
from bnnbench.models.torch_networks import as_inputs, outputs
from bnnbench.models.torch_tools import derived_seed, full_precision, open_device, to_numpy

# The most activations that are differentiated at once. A CPU is faster if they stay in its cache.
_CPU_ACTIVATIONS, _GPU_ACTIVATIONS = 2**20, 2**27
_FEWEST_ROWS = 16


class TorchPotential:
    xp = torch

    def __init__(self, posterior: Posterior, context: Context, is_precise: bool) -> None:
        self.posterior, self._device = posterior, open_device(context)
        self._dtype = torch.float64 if is_precise else torch.float32
        self._precision = full_precision if is_precise else nullcontext
        self._x = as_inputs(posterior.x, self._device, torch.float32)
        self._y = as_inputs(posterior.y, self._device, torch.float32)
        self._sds = self.array(posterior.prior_sds)
        most = _CPU_ACTIVATIONS if self._device.type == "cpu" else _GPU_ACTIVATIONS
        self._rows_at_once = most // (posterior.network.unit_count + posterior.network.outputs)

    def array(self, values: np.ndarray) -> Tensor:
        return as_inputs(values.copy(), self._device, self._dtype)

    def numpy(self, values: Tensor) -> np.ndarray:
        return to_numpy(values)

    def normals(self, *seeds: int) -> Callable[[Tensor], Tensor]:
        generator = torch.Generator(self._device).manual_seed(derived_seed(*seeds))
        return lambda like: torch.randn(like.shape, generator=generator, device=self._device)

    def _log_likelihoods(
        self, weights: Tensor, unknowns: list[Tensor], rows: Tensor | None
    ) -> Iterator[Tensor]:
        """Yield each chain's sum over a batch, or over one part of all the rows after another."""
        likelihood, chains = self.posterior.likelihood, len(weights)
        named = dict(zip(likelihood.unknowns, unknowns, strict=True))
        if rows is None:
            size = max(self._rows_at_once // chains, _FEWEST_ROWS)
            parts = list(zip(self._x.split(size), self._y.split(size), strict=True))
        else:
            parts = [(self._x.index_select(0, rows), self._y.index_select(0, rows))]
        for x, y in parts:
            f = outputs(self.posterior.network, weights, x.expand(chains, -1, -1)).to(self._dtype)
            yield likelihood.log_density(f, y.expand(chains, -1), **named).sum(1)

    def _prior(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights' penalty and its gradient. A Gaussian's is quicker by hand."""
        if not len(self.posterior.weight_prior.blocks):
            return 0.5 * (z * z).sum(1), z
        penalties = self.posterior.weight_prior.at(z := z.detach().requires_grad_())
        return penalties.detach(), torch.autograd.grad(penalties.sum(), z)[0]

    @torch.enable_grad()
    def with_gradients(
        self, positions: Tensor, rows: Tensor | None = None, goes_back: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Return the potential and its gradients.

        Only the likelihood goes through autograd, since each operation there costs twice.
        """
        least, shapes, rates = self.posterior.unknowns.T.tolist()
        z, *logs = positions.split([len(self._sds), *[1] * len(least)], dim=1)
        (values, gradients), slopes = self._prior(z), rates
        weights, excess = (z * self._sds).float().requires_grad_(goes_back), [t.exp() for t in logs]
        unknowns = [
            (e + low).requires_grad_(goes_back) for e, low in zip(excess, least, strict=True)
        ]
        factor = -len(self._y) / len(self._y if rows is None else rows) / self.posterior.temperature
        with self._precision():
            for sums in self._log_likelihoods(weights, unknowns, rows):
                values.add_(sums.detach(), alpha=factor)
                if goes_back:
                    by_weights, *by_unknowns = torch.autograd.grad(
                        sums, [weights, *unknowns], torch.full_like(sums, factor)
                    )
                    gradients = gradients.addcmul(by_weights, self._sds)
                    slopes = [a + b for a, b in zip(slopes, by_unknowns, strict=True)]
        columns = [gradients]
        for t, e, slope, shape, rate in zip(logs, excess, slopes, shapes, rates, strict=True):
            values += (rate * e - shape * t)[:, 0]
            columns.append(slope * e - shape)
        return values.nan_to_num_(math.inf, math.inf, math.inf), torch.cat(columns, dim=1)

    def values(self, positions: Tensor) -> Tensor:
        return self.with_gradients(positions, goes_back=False)[0]
