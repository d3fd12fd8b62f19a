"""A network to first order around one set of weights, and its Gauss-Newton curvature Σ Jᵀ Λ J.

J is a row's Jacobian by the weights in units of their prior SDs, and Λ is the likelihood's Fisher
information about the outputs, such as 1 for least squares.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from bnnbench.core.context import Context
from bnnbench.core.errors import UserCodeError
from bnnbench.models.curvature import Eigenbasis, WeightCovariance, gram
from bnnbench.models.likelihoods import Likelihood
from bnnbench.models.networks import Network, affine
from bnnbench.models.torch_networks import as_inputs, outputs
from bnnbench.models.torch_tools import derived_seed, full_precision, open_device, to_numpy

_CHUNK_NUMBERS = 2**22
_MOST_EXACT_NUMBERS = 2**30  # in the Jacobians of all rows. Beyond, Kronecker factors are sampled
_PROBES = 2048
_MOST_RELATIVE_GAP = 1e-3  # between u · J offset and offset · Jᵀu; rounding gives far less

Factors = list[tuple[Tensor, Tensor]]


def _summed(parts: Iterator[Factors]) -> Factors:
    total = next(parts)
    for part in parts:
        total = [(a + b, g + h) for (a, g), (b, h) in zip(total, part, strict=True)]
    return total


class Linearised:
    """Any network, linearised in the weights of its layers from `first` on."""

    def __init__(
        self,
        network: Network,
        likelihood: Likelihood,
        weights: np.ndarray,
        first: int,
        context: Context,
    ) -> None:
        self.network, self.likelihood, self.device = network, likelihood, open_device(context)
        self.shapes = network.shapes[first:]
        self.size = sum(rows * columns for rows, columns in self.shapes)
        self._weights = torch.tensor(weights, dtype=torch.float32, device=self.device)
        sds = np.sqrt(network.prior_variances()[-self.size :])
        self._sds = torch.tensor(sds, dtype=torch.float32, device=self.device)
        self._can_vectorise = True

    def _chunks(self, x: np.ndarray, numbers_a_row: int = 0) -> Iterator[Tensor]:
        network = self.network
        numbers_a_row += network.inputs + network.outputs * (1 + network.unit_count)
        rows = max(1, _CHUNK_NUMBERS // numbers_a_row)
        for start in range(0, len(x), rows):
            yield as_inputs(x[start : start + rows], self.device, torch.float32)

    def _matrices(self, vectors: Tensor) -> list[Tensor]:
        pieces = vectors.split([rows * columns for rows, columns in self.shapes], dim=-1)
        return [p.unflatten(-1, shape) for p, shape in zip(pieces, self.shapes, strict=True)]

    def _at(self, weights: Tensor, x: Tensor) -> Tensor:
        return outputs(self.network, weights[None], x[None])[0].T

    @full_precision()
    def outputs(self, x: np.ndarray) -> np.ndarray:
        """Return the network's own (rows, outputs)."""
        return to_numpy(torch.cat([self._at(self._weights, chunk) for chunk in self._chunks(x)]))

    def _jacobians(self, x: Tensor) -> Tensor:
        """Return J as (rows, outputs, weights)."""

        def one(weights: Tensor, row: Tensor) -> Tensor:
            return self._at(weights, row[None])[0]

        if self._can_vectorise:
            try:
                found = torch.func.vmap(torch.func.jacrev(one), (None, 0))(self._weights, x)
                return found[..., -self.size :] * self._sds
            except (RuntimeError, UserCodeError):  # such as a network that branches on its input
                self._can_vectorise = False
        jacobian = torch.autograd.functional.jacobian
        each = [jacobian(lambda weights, row=row: one(weights, row), self._weights) for row in x]
        return torch.stack(each)[..., -self.size :] * self._sds

    def _roots(self, x: np.ndarray) -> Iterator[Tensor]:
        """Yield the pieces of an R for which RᵀR is the curvature."""
        for chunk in self._chunks(x, self.network.outputs * self.network.weight_count):
            roots = self.likelihood.curvature_roots(
                self._at(self._weights, chunk)
            ) @ self._jacobians(chunk)
            yield roots.flatten(0, 1).double()

    def _sampled_roots(self, x: np.ndarray) -> Iterator[Tensor]:
        """Yield a batch's rows of R summed with random signs, which is right in expectation."""
        generator = torch.Generator(self.device).manual_seed(derived_seed(self.network.seed))
        passes, weights = math.ceil(_PROBES / len(x)), self._weights.clone().requires_grad_()
        for batch in np.array_split(x, min(_PROBES, len(x))) * passes:
            total = torch.zeros_like(weights)
            for chunk in self._chunks(batch):
                f = self._at(weights, chunk)
                signs = torch.empty_like(f).bernoulli_(generator=generator) * 2 - 1
                directions = (signs[:, None] @ self.likelihood.curvature_roots(f.detach()))[:, 0]
                total += torch.autograd.grad(f, weights, directions)[0]
            yield total[None, -self.size :] * self._sds / math.sqrt(passes)

    def _factors(self, x: np.ndarray) -> Factors:
        """Return, for each layer, the Kronecker product with the partial traces of its block."""
        numbers = len(x) * self.network.outputs * self.network.weight_count
        roots = self._roots(x) if numbers <= _MOST_EXACT_NUMBERS else self._sampled_roots(x)
        sums = _summed([(gram(m.mT), gram(m)) for m in self._matrices(root)] for root in roots)
        return [(a, g / (float(g.trace() if g.ndim == 2 else g.sum()) or 1)) for a, g in sums]

    @full_precision()
    def curvature(self, x: np.ndarray, is_full: bool, with_bases: bool = True) -> list[Eigenbasis]:
        """Return the curvature's blocks. Their eigenvalues alone take a fraction of the time."""
        if is_full:
            is_wide = len(x) * self.network.outputs < self.size
            return [Eigenbasis.of_roots(self._roots(x), is_wide, with_bases)]
        return [Eigenbasis.of_factors(*pair, with_bases) for pair in self._factors(x)]

    def _variances(self, x: np.ndarray, covariance: WeightCovariance) -> Iterator[Tensor]:
        for chunk in self._chunks(x, self.network.weight_count):
            yield covariance.variance_along(self._jacobians(chunk)[:, 0])

    @full_precision()
    def variances(self, x: np.ndarray, covariance: WeightCovariance) -> np.ndarray:
        """Return the variance of each row's only output."""
        return to_numpy(torch.cat(list(self._variances(x, covariance))))

    def _changes(self, x: Tensor, offsets: Tensor) -> Tensor:
        """J times an offset is the gradient of u ↦ offset · Jᵀu. Forward mode has more gaps."""
        weights = self._weights.clone().requires_grad_()
        f = self._at(weights, x)
        u = torch.randn(f.shape, generator=torch.Generator().manual_seed(0)).to(f).requires_grad_()
        pulled = torch.autograd.grad(f, weights, u, create_graph=True)[0][-self.size :] * self._sds
        changes = torch.stack(
            [torch.autograd.grad(pulled, u, o, retain_graph=True)[0] for o in offsets]
        )
        # Any u gives the same changes. A random one shows whether autograd has silently left out
        # a path, as it does through a backward pass that is not itself differentiable.
        gaps = (changes * u).sum((1, 2)) - (offsets * pulled).sum(1)
        if gaps.norm() > _MOST_RELATIVE_GAP * changes.norm():
            raise NotImplementedError("A part of the network has no second derivative.")
        return changes

    def _changes_by_jacobians(self, x: Tensor, offsets: Tensor) -> Tensor:
        return torch.einsum("row,dw->dro", self._jacobians(x), offsets)

    @full_precision()
    def changes(self, x: np.ndarray, offsets: Tensor) -> np.ndarray:
        """Return how offsets of (draws, weights) change the outputs, as (draws, rows, outputs).

        The quick way takes a second derivative, which not every operation has.
        """

        def by(way: Callable[[Tensor, Tensor], Tensor], numbers_a_row: int = 0) -> np.ndarray:
            return to_numpy(torch.cat([way(c, offsets) for c in self._chunks(x, numbers_a_row)], 1))

        with suppress(RuntimeError):
            return by(self._changes)
        # Attention has one in its plain form, which holds a score for each pair of positions.
        with suppress(RuntimeError), sdpa_kernel(SDPBackend.MATH):
            return by(self._changes, self.network.inputs**2)
        return by(self._changes_by_jacobians, self.network.outputs * self.network.weight_count)


class DenseLinearised(Linearised):
    """A linearised perceptron, or the last layer of any built-in network.

    A dense layer's Jacobian is the outer product of its input a and the slopes g of the outputs by
    its own. So it need not be formed, and the factors are KFAC's (Martens and Grosse 2015).
    """

    def _pairs(self, x: Tensor) -> tuple[Tensor, Factors]:
        """Return f, and each layer's a as (rows, fan-in + 1) and g as (rows, outputs, units)."""
        inputs, sums, count = [x], list[Tensor](), self.network.outputs

        def seen(h: Tensor, index: int) -> Tensor:
            inputs.append(h[0].T)
            return h

        def dense(h: Tensor, layer: Tensor) -> Tensor:
            inputs.append(h.detach())
            sums.append(affine(h, layer).requires_grad_())
            return sums[-1]

        if len(self.shapes) == 1:
            f = outputs(self.network, self._weights[None], x[None], seen)[0].T
            slopes = [torch.eye(count, device=self.device).expand(len(x), -1, -1)]
        else:
            *hidden, last = self.network.split(self._weights)
            f = dense(self.network.features(x, hidden, dense), last)
            each = [torch.autograd.grad(output, sums, retain_graph=True) for output in f.sum(0)]
            slopes = [torch.stack(layer, dim=1) for layer in zip(*each, strict=True)]
        scaled = (
            torch.nn.functional.pad(a, (0, 1), value=1) * sds[:, 0]
            for a, sds in zip(inputs[-len(slopes) :], self._matrices(self._sds), strict=True)
        )
        return f.detach(), list(zip(scaled, slopes, strict=True))

    def _jacobians(self, x: Tensor) -> Tensor:
        pairs = self._pairs(x)[1]
        return torch.cat(
            [(a[:, None, :, None] * g[:, :, None]).flatten(2) for a, g in pairs], dim=2
        )

    def _factors(self, x: np.ndarray) -> Factors:
        def of_chunk(f: Tensor, pairs: Factors) -> Factors:
            roots = self.likelihood.curvature_roots(f)
            return [(gram(a.double()) / len(x), gram((roots @ g).double())) for a, g in pairs]

        return _summed(of_chunk(*self._pairs(chunk)) for chunk in self._chunks(x))

    def _variances(self, x: np.ndarray, covariance: WeightCovariance) -> Iterator[Tensor]:
        if [block.values.shape for block in covariance.blocks] != self.shapes:
            return super()._variances(x, covariance)

        def part(block: Eigenbasis, pair: tuple[Tensor, Tensor]) -> Tensor:
            a, g = pair[0].double(), pair[1][:, 0].double()
            a = a if block.left is None else a @ block.left
            g = g if block.right is None else g @ block.right
            return ((a.square() @ covariance.variances(block)) * g.square()).sum(1)

        parts = (map(part, covariance.blocks, self._pairs(chunk)[1]) for chunk in self._chunks(x))
        return (torch.stack(list(each)).sum(0) for each in parts)

    def _changes(self, x: Tensor, offsets: Tensor) -> Tensor:
        pairs = self._pairs(x)[1]

        def of_draw(offset: Tensor) -> Tensor:
            each = zip(pairs, self._matrices(offset), strict=True)
            return torch.stack([(g @ (a @ m)[:, :, None])[..., 0] for (a, g), m in each]).sum(0)

        return torch.stack([of_draw(offset) for offset in offsets])


def linearise(
    network: Network, likelihood: Likelihood, weights: np.ndarray, first: int, context: Context
) -> Linearised:
    """Linearise a network in its layers from `first` on, by the faster way where that applies."""
    is_last = first == len(network.layers) - 1 and not network.architecture.use
    kind = DenseLinearised if is_last or not network.architecture.name else Linearised
    return kind(network, likelihood, weights, first, context)
