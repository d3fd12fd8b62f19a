"""A curvature in its eigenbasis, and the covariance that it gives together with a prior.

The curvature is block-diagonal. A block acts on a (rows, columns) matrix of weights as the
Kronecker product of a left and a right factor. A full curvature is one block of one column.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

LARGEST_FACTOR = 5000  # of a longer side, such as a vocabulary, only the diagonal is kept
_NEGLIGIBLE = 1e-12  # of the largest eigenvalue
_DRAWS_AT_ONCE = 8


def gram(vectors: Tensor) -> Tensor:
    """Return Σ v vᵀ over the leading dimensions, or its diagonal if it would be too large."""
    flat = vectors.flatten(0, -2)
    return (flat.square().sum(0) if flat.shape[1] > LARGEST_FACTOR else flat.T @ flat).double()


def _eigen(matrix: Tensor, with_basis: bool) -> tuple[Tensor, Tensor | None]:
    if matrix.ndim == 1:
        return matrix, None
    values, basis = (
        torch.linalg.eigh(matrix) if with_basis else (torch.linalg.eigvalsh(matrix), None)
    )
    return values.clamp_min(0), basis


class Eigenbasis(NamedTuple):
    """One block. A basis of None is the identity, and `left` may leave out flat directions."""

    values: Tensor  # (left's directions, columns)
    left: Tensor | None = None
    right: Tensor | None = None

    @classmethod
    def of_factors(cls, left: Tensor, right: Tensor, with_bases: bool) -> Self:
        (a, left_basis), (g, right_basis) = _eigen(left, with_bases), _eigen(right, with_bases)
        return cls(a.outer(g), left_basis, right_basis)

    @classmethod
    def of_roots(cls, roots: Iterable[Tensor], is_wide: bool, with_bases: bool) -> Self:
        """Decompose RᵀR, given R a few rows at a time. If R is wide, R Rᵀ is the smaller task."""
        if not is_wide:
            values, basis = _eigen(sum(part.T @ part for part in roots), with_bases)  # type: ignore[arg-type]
            return cls(values[:, None], basis)
        root = torch.cat(list(roots))
        values, basis = _eigen(root @ root.T, with_bases)
        counts = values > _NEGLIGIBLE * values[-1]
        counts[-1] = True
        if basis is not None:
            basis = torch.nn.functional.normalize(root.T @ basis[:, counts], dim=0)
        return cls(values[counts, None], basis)

    @classmethod
    def of_arrays(cls, arrays: list[Any], device: torch.device) -> Self:
        return cls._make(
            a if a is None else torch.tensor(a, device=device).double() for a in arrays
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values if self.left is None else self.left), self.values.shape[1]

    def rotated(self, matrices: Tensor, back: bool = False) -> Tensor:
        """Rotate matrices of weights into the eigenbasis, or back out of it."""
        if self.left is not None:
            # Transposed, so that all the matrices are one product.
            matrices = (matrices.mT.contiguous() @ (self.left.T if back else self.left)).mT
        if self.right is not None:
            matrices = matrices @ (self.right.T if back else self.right)
        return matrices


class WeightCovariance(NamedTuple):
    """The inverse Σ of `weight` × the curvature + `prior_precision`."""

    blocks: list[Eigenbasis]
    weight: float
    prior_precision: float

    def variances(self, block: Eigenbasis) -> Tensor:
        """Return the variance along each of a block's eigenvectors."""
        return 1 / (self.weight * block.values + self.prior_precision)

    def _pieces(self, vectors: Tensor) -> Iterator[tuple[Eigenbasis, Tensor]]:
        pieces = vectors.split([block.shape[0] * block.shape[1] for block in self.blocks], dim=1)
        for block, piece in zip(self.blocks, pieces, strict=True):
            yield block, piece.unflatten(1, block.shape).to(block.values.dtype)

    def variance_along(self, vectors: Tensor) -> Tensor:
        """Return vᵀ Σ v for each of (vectors, weights)."""
        total = vectors.new_zeros(len(vectors), dtype=torch.float64)
        for block, piece in self._pieces(vectors):
            inside = block.rotated(piece)
            total += (inside.square() * self.variances(block)).sum((1, 2))
            if inside.shape != piece.shape:  # a difference of norms would lose its digits
                outside = piece - block.rotated(inside, back=True)
                total += outside.square().sum((1, 2)) / self.prior_precision
        return total

    def _root_times(self, normals: Tensor) -> Tensor:
        prior_sd, parts = self.prior_precision**-0.5, []
        for block, z in self._pieces(normals.to(self.blocks[0].values.device)):
            shrinking = (self.variances(block).sqrt() - prior_sd) * block.rotated(z)
            parts.append((prior_sd * z + block.rotated(shrinking, back=True)).flatten(1).float())
        return torch.cat(parts, dim=1)

    def offsets(self, normals: np.ndarray) -> Tensor:
        """Return Σ^½ z for each of (draws, weights)."""
        return torch.cat([self._root_times(z) for z in torch.tensor(normals).split(_DRAWS_AT_ONCE)])
