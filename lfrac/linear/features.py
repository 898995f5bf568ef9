"""The linear map from parameters θ (the weights, then the intercept) to scores."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from lfrac._arrays import Array, Matrix, as_dense, blocks

TINY_WIDTH = 128  # up to this many columns, a d × d matrix is always cheap
MAX_WIDTH = 1024  # beyond this many, it never is
MIN_SAMPLED_WIDTH = 8  # with fewer columns, sampling rows costs more than multiplying them all
DRAWS, DRAWS_PER_COLUMN = 2000, 20  # a Hessian from this many rows still gives a good Newton step

# These affect only the speed and the memory.
ENTRIES_AT_ONCE = 2**22  # the size of a temporary copy of the rows
VECTORS_AT_ONCE = 32  # a sparse product reads its vectors in no order, and more would not fit in the cache
MIN_COMPRESSED_SIZE = 2**18  # for a dense matrix with fewer entries, a sparse copy is not worth making
MAX_DENSITY = 0.1  # sparse products are quicker if a smaller fraction of the entries is stored


@dataclass(eq=False)
class Features:
    """Z = matrix - offset, dense or CSR. The last column is ones; the offset centres a sparse matrix."""

    matrix: Matrix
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
        """A copy in single precision."""
        offset = None if self.offset is None else self.offset.astype(np.float32)
        return Features(self.matrix.astype(np.float32), offset)

    def compressed(self) -> "Features":
        """A sparse copy, if nearly all entries of a dense matrix equal their column's median."""
        if sparse.issparse(self.matrix) or self.matrix.size < MIN_COMPRESSED_SIZE:
            return self
        sample = self.matrix[:: len(self.matrix) // 200 + 1]
        median = np.append(np.sort(sample[:, :-1], axis=0)[len(sample) // 2], sample.dtype.type(0))
        if np.mean(sample != median) > MAX_DENSITY:
            return self
        index_type = np.int32 if self.matrix.size < 2**31 else np.int64
        places = np.flatnonzero(self.matrix != median).astype(index_type)
        rows, columns = np.divmod(places, len(median))
        values = self.matrix[rows, columns] - median[columns]
        return Features(sparse.csr_array((values, (rows, columns)), self.matrix.shape), -median)

    @cached_property
    def narrow(self) -> bool:
        """Whether a d × d matrix is cheap: tiny, or no larger than the stored entries of Z."""
        d = self.matrix.shape[1]
        return d <= TINY_WIDTH or (d <= MAX_WIDTH and d * d <= self.matrix.size)

    def gram(self, h: Array, exact: bool = False) -> Array:
        """Zᵀdiag(h)Z for h ≥ 0. From many rows it is estimated, unless it is to be ``exact``."""
        n, d = self.matrix.shape
        draws = DRAWS + DRAWS_PER_COLUMN * d
        if exact or n < 2 * draws or d < MIN_SAMPLED_WIDTH or not h.any():
            parts = blocks(n, ENTRIES_AT_ONCE // d)
            gram = reduce(np.add, (_gram(self.matrix[part], h[part]) for part in parts))
        else:
            gram = self._sampled_gram(h, draws)
        if self.offset is None:
            return gram
        gram = gram - np.outer(self.offset, gram[-1])
        return gram - np.outer(gram[:, -1], self.offset)

    def _sampled_gram(self, h: Array, draws: int) -> Array:
        """Estimate the Gram matrix by systematic sampling of the rows, in proportion to h‖z‖²."""
        importance = h * self._norms
        step = importance.sum() / draws
        for _ in range(8):  # a heavy row is drawn once, and leaves its other draws to the rest
            previous, step = step, np.minimum(importance, step).sum() / draws
            if step > 0.7 * previous:  # little was left over
                break
        cumulative = np.cumsum(np.minimum(importance, step))
        rows = np.searchsorted(cumulative, np.arange(step / 2, cumulative[-1], step))
        rows = rows[np.diff(rows, prepend=-1) > 0]
        return _gram(self.matrix[rows], np.maximum(h[rows], step / self._norms[rows]))

    def gram_diagonal(self, h: Array) -> Array:
        if not sparse.issparse(self.matrix):
            return np.einsum("i,ij,ij->j", h, self.matrix, self.matrix)
        diagonal = h @ self._squares
        if self.offset is not None:
            diagonal += self.offset * (self.offset * h.sum() - 2 * (h @ self.matrix))
        return np.maximum(diagonal, 0)

    @cached_property
    def _transpose(self) -> Matrix:
        return self.matrix.T

    @cached_property
    def _squares(self) -> Matrix:
        return self.matrix.power(2)

    @cached_property
    def _norms(self) -> Array:
        """Squared lengths of the rows, with every column on one scale."""
        sums = self.gram_diagonal(np.ones(self.matrix.shape[0]))
        inverse = 1 / np.where(sums > 0, sums, np.inf)
        if sparse.issparse(self.matrix):
            return self._squares @ inverse
        return np.einsum("ij,ij,j->i", self.matrix, self.matrix, inverse)


def _product(left: Array, right: Matrix, transpose: Matrix) -> Array:
    """left @ right. For a sparse one, scipy would build the transpose anew each time."""
    if isinstance(right, np.ndarray):
        return left @ right
    if left.ndim == 1:
        return transpose @ left
    product = np.empty((len(left), right.shape[1]), np.result_type(left, right.dtype))
    for part in blocks(len(left), VECTORS_AT_ONCE):
        product[part] = (transpose @ left[part].T).T
    return product


def _gram(matrix: Matrix, h: Array) -> Array:
    root = matrix * np.sqrt(h).astype(matrix.dtype, copy=False)[:, None]
    return as_dense(root.T @ root)
