"""The design matrix: training rows that are scaled, sorted by class, and merged where they repeat."""

import numpy as np
from scipy import sparse

from lfrac._arrays import Array, Matrix, blocks
from lfrac.linear.features import Features

ENTRIES_AT_ONCE = 2**16  # so that a block of rows stays in the cache
NARROW = 32  # with fewer columns the long axis is stored innermost, which makes products faster

SAFE_TO_SQUARE = (1e-140, 1e140)  # standard deviations whose squares neither underflow nor overflow
IMPRECISE = 1e-9  # a standard deviation below this fraction of the mean suffers from the mean's rounding
ROUNDING = 1e-15  # a standard deviation below this fraction of the mean is nothing but rounding


class Design:
    """The one working copy of X.

    A *cell* is a class within a group: cell 2g holds the positives of group g, and 2g + 1 its negatives.
    The order of the rows depends on their contents alone, so a row of weight 2 and a repeated row give the
    same design, and so do shuffled rows. All weights must be positive.

    Attributes
    ----------
    features : the distinct rows, centred and scaled; in single precision if ``single``
    y, weight, cell : their classes (boolean), total weights and cells
    share : their weights, normalised to sum to one
    inverse : for each given row, its place among the distinct ones
    """

    def __init__(
        self,
        X: Matrix,
        y: Array,
        weight: Array | None = None,
        group: Array | None = None,
        *,
        centre: bool = False,
        scale: bool = False,
        single: bool = False,
    ) -> None:
        cell = ~y + (0 if group is None else 2 * group)
        rows, self.inverse = distinct_rows(X, cell)
        self.y, self.cell = y[rows], cell[rows]
        self.weight = np.bincount(self.inverse, weight).astype(float, copy=False)
        self.share = self.weight / self.weight.sum()
        self.prior = float(self.share @ self.y)
        build = _sparse if sparse.issparse(X) else _dense
        self.features, self.mean, self.scale = build(X, rows, self.share, centre, scale)
        if single:
            self.features = self.features.single()

    def transform(self, X: Matrix) -> Features:
        """Centre and scale other rows in the same way as the training rows."""
        if not sparse.issparse(X):
            return Features(np.hstack([(X - self.mean) / self.scale, np.ones((len(X), 1))]))
        return Features(
            _with_ones(sparse.csr_array(X) * (1 / self.scale)), np.append(self.mean / self.scale, 0)
        )

    def original(self, theta: Array) -> Array:
        """Convert parameters for the scaled features to those that give the same scores on X."""
        weights = theta[..., :-1] / self.scale
        return np.concatenate([weights, theta[..., -1:] - (weights @ self.mean)[..., None]], axis=-1)

    def scaled(self, theta: Array) -> Array:
        """Convert parameters for X to those that give the same scores on the scaled features."""
        weights = theta[..., :-1] * np.where(np.isfinite(self.scale), self.scale, 0)
        intercept = theta[..., -1] + theta[..., :-1] @ self.mean
        return np.concatenate([weights, intercept[..., None]], axis=-1)


def distinct_rows(X: Matrix, cell: Array) -> tuple[Array, Array]:
    """The index of one row from each set of equal rows in a cell, and the set of every row."""
    # Sorting by a random projection puts equal rows side by side.
    direction = np.random.default_rng(0).uniform(-1, 1, X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):  # unlike BLAS, einsum rounds every row alike
        key = X @ direction if sparse.issparse(X) else np.einsum("ij,j->i", X, direction)
    order = np.argsort(key)
    order = order[np.argsort(cell.astype(np.min_scalar_type(cell.max()))[order], kind="stable")]
    key, cell = key[order], cell[order]
    repeats = np.flatnonzero((key[1:] == key[:-1]) & (cell[1:] == cell[:-1]))
    is_first = np.ones(len(order), bool)
    # Different rows can have the same projection, so neighbours with equal keys are compared in full.
    for block in blocks(len(repeats), ENTRIES_AT_ONCE * X.shape[0] // max(X.size, 1)):
        at = repeats[block]
        differing, _ = (X[order[at]] != X[order[at + 1]]).nonzero()
        is_first[at + 1] = False
        is_first[at[differing] + 1] = True
    inverse = np.empty(len(order), np.intp)
    inverse[order] = np.cumsum(is_first) - 1
    return order[is_first], inverse


def _dense(X: Array, rows: Array, weight: Array, centre: bool, scale: bool) -> tuple[Features, Array, Array]:
    """The features of these rows, with each column's mean and standard deviation."""
    n, d = len(rows), X.shape[1]
    matrix = np.empty((n, d + 1), order="F" if d < NARROW else "C")
    Z = matrix[:, :d]
    mean, std = np.zeros(d), np.ones(d)
    for block in blocks(n, ENTRIES_AT_ONCE // d):
        Z[block] = X[rows[block]]
    matrix[:, d] = 1
    if centre:
        mean = (weight @ matrix)[:d]
        matrix -= np.append(mean, 0)
    if scale:
        with np.errstate(over="ignore", under="ignore"):
            std = np.sqrt(np.einsum("i,ij,ij->j", weight, Z, Z))
        doubtful = (std <= IMPRECISE * np.abs(mean)) | (std != std.clip(*SAFE_TO_SQUARE))
        for j in np.flatnonzero(doubtful):  # compute these again, in a way that is slower but more accurate
            deviation = Z[:, j] - Z[0, j]
            largest = np.abs(deviation).max() or 1.0
            std[j] = largest * np.sqrt(weight @ ((deviation - weight @ deviation) / largest) ** 2)
        std = _unless_constant(std, mean)
        matrix *= np.append(1 / std, 1)
    return Features(matrix), mean, std


def _sparse(
    X: Matrix, rows: Array, weight: Array, centre: bool, scale: bool
) -> tuple[Features, Array, Array]:
    """The same for a sparse matrix. It stays sparse, because the means are kept apart as an offset."""
    Z = sparse.csr_array(X[rows], dtype=float)
    Z.sum_duplicates()
    n, d = Z.shape
    column = Z.indices
    mean, std, offset = np.zeros(d), np.ones(d), np.zeros(d)
    if centre:
        mean = weight @ Z
        full = np.bincount(column, minlength=d) == n  # centring these columns fills nothing in
        Z.data -= (mean * full)[column]
        offset = mean * ~full
    if scale:
        largest = np.full(d, np.finfo(float).tiny)
        np.maximum.at(largest, column, np.abs(Z.data))
        squares = np.bincount(
            column, np.repeat(weight, np.diff(Z.indptr)) * (Z.data / largest[column]) ** 2, d
        )
        variance = np.maximum(squares - (weight @ Z / largest) ** 2, 0)
        std = _unless_constant(largest * np.sqrt(variance), mean)
        Z.data /= std[column]
    return Features(_with_ones(Z), np.append(offset / std, 0) if centre else None), mean, std


def _with_ones(Z: Matrix) -> Matrix:
    return sparse.hstack([Z.tocsr(), sparse.csr_array(np.ones((Z.shape[0], 1)))], format="csr")


def _unless_constant(std: Array, mean: Array) -> Array:
    """An infinite scale gives weight zero to a column that varies by rounding alone."""
    return np.where(std > np.maximum(ROUNDING * np.abs(mean), 1e-300), std, np.inf)
