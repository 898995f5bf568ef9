"""The linear map from parameters θ (the weights, then the intercept) to scores."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from lfrac._arrays import Array, blocks


@dataclass(eq=False)
class Features:
    """Z = matrix - offset, dense or CSR. The last column is ones; the offset centres a sparse matrix."""

    matrix: Any
    offset: Array | None = None

    def scores(self, theta: Array) -> Array:
        """Zθ, for one θ or for each row of ``theta``."""
        scores = _product(theta.astype(self.matrix.dtype, copy=False), self._transpose, self.matrix)
        if self.offset is not None:
            scores -= (theta @ self.offset)[..., None]
        return scores

    def adjoint(self, values: Array) -> Array:
        """Zᵀv, for one v or for each row of ``values``."""
        product = _product(values, self.matrix, self._transpose)
        return product if self.offset is None else product - product[..., -1:] * self.offset

    def rows(self, which: slice | Array) -> "Features":
        return Features(self.matrix[which], self.offset)

    def single(self) -> "Features":
        """The same in single precision."""
        offset = None if self.offset is None else self.offset.astype(np.float32)
        return Features(self.matrix.astype(np.float32), offset)

    @cached_property
    def narrow(self) -> bool:
        """Whether a d × d matrix is cheap: tiny, or no larger than the stored entries of Z."""
        d = self.matrix.shape[1]
        return d <= 128 or (d <= 1024 and d * d <= self.matrix.size)

    def gram(self, h: Array, exact: bool = False) -> Array:
        """Zᵀdiag(h)Z for h ≥ 0. From many rows it is estimated, unless it is to be ``exact``.

        The estimate draws rows at even steps along the running sum of h‖z‖², so the rows that carry the
        curvature are all in it, and it takes no random numbers.
        """
        n, d = self.matrix.shape
        draws = 2000 + 20 * d
        if exact or n < 2 * draws or d < 8 or not h.any():
            gram = reduce(np.add, (_gram(self.matrix[part], h[part]) for part in blocks(n, 2**22 // d)))
        else:
            mass = h * self._norms
            step = mass.sum() / draws
            for _ in range(8):  # a heavy row is drawn once, and leaves its other draws to the rest
                coarser, step = step, np.minimum(mass, step).sum() / draws
                if step > 0.7 * coarser:
                    break
            running = np.cumsum(np.minimum(mass, step))
            rows = np.searchsorted(running, np.arange(step / 2, running[-1], step))
            rows = rows[np.diff(rows, prepend=-1) > 0]
            gram = _gram(self.matrix[rows], np.maximum(h[rows], step / self._norms[rows]))
        if self.offset is None:
            return gram
        gram = gram - np.outer(self.offset, gram[-1])
        return gram - np.outer(gram[:, -1], self.offset)

    def gram_diagonal(self, h: Array) -> Array:
        if not sparse.issparse(self.matrix):
            return np.einsum("i,ij,ij->j", h, self.matrix, self.matrix)
        diagonal = h @ self._squares
        if self.offset is not None:
            diagonal += self.offset * (self.offset * h.sum() - 2 * (h @ self.matrix))
        return np.maximum(diagonal, 0)

    @cached_property
    def _transpose(self) -> Any:
        return self.matrix.T

    @cached_property
    def _squares(self) -> Any:
        return sparse.csr_array(
            (self.matrix.data**2, self.matrix.indices, self.matrix.indptr), self.matrix.shape
        )

    @cached_property
    def _norms(self) -> Array:
        """Squared lengths of the rows, with every column on one scale."""
        sums = self.gram_diagonal(np.ones(self.matrix.shape[0]))
        unit = 1 / np.where(sums > 0, sums, np.inf)
        if sparse.issparse(self.matrix):
            return self._squares @ unit
        return np.einsum("ij,ij,j->i", self.matrix, self.matrix, unit)


def _product(left: Array, right: Any, transpose: Any) -> Array:
    """left @ right. For a sparse one, scipy would build the transpose anew each time."""
    return left @ right if isinstance(right, np.ndarray) else np.ascontiguousarray((transpose @ left.T).T)


def _gram(matrix: Any, h: Array) -> Array:
    root = matrix * np.sqrt(h).astype(matrix.dtype, copy=False)[:, None]
    product = root.T @ root
    return product.toarray() if sparse.issparse(product) else product
