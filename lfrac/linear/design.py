"""Training rows as the solvers want them: scaled, sorted by cell, and with repeats merged into weights."""

import numpy as np
from scipy import sparse

from lfrac._arrays import Array, Matrix, blocks
from lfrac.linear.features import Features

ENTRIES_AT_ONCE = 2**16  # so that a block of rows stays in the cache
NARROW = 32  # with fewer columns the long axis is stored innermost, which makes products faster
SQUARABLE = (1e-140, 1e140)  # spreads whose squares neither underflow nor overflow
RESOLVED = 1e-9  # a spread below this share of the mean is blurred by the mean's own rounding
ROUNDING = 1e-15  # and one below this share is nothing but rounding


class Design:
    """The one working copy of X.

    A *cell* is a class within a group: cell 2g holds the positives of group g, and 2g + 1 its negatives.
    The order of the rows depends on their contents alone, so a row of weight 2 and a repeated row give the
    same design, and so do shuffled rows. All weights must be positive.

    Attributes
    ----------
    features : the distinct rows, centred and scaled; in single precision if ``single``
    y, weight, cell : their classes (boolean), total weights and cells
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
        """Other rows, scaled as these are."""
        if not sparse.issparse(X):
            return Features(np.hstack([(X - self.mean) / self.scale, np.ones((len(X), 1))]))
        return Features(
            _with_ones(sparse.csr_array(X) * (1 / self.scale)), np.append(self.mean / self.scale, 0)
        )

    def original(self, theta: Array) -> Array:
        """The parameters that give the same scores on unscaled X."""
        weights = theta[..., :-1] / self.scale
        return np.concatenate([weights, theta[..., -1:] - (weights @ self.mean)[..., None]], axis=-1)

    def scaled(self, theta: Array) -> Array:
        """The way back: from parameters for unscaled X to those for the features."""
        weights = theta[..., :-1] * np.where(np.isfinite(self.scale), self.scale, 0)
        intercept = theta[..., -1] + theta[..., :-1] @ self.mean
        return np.concatenate([weights, intercept[..., None]], axis=-1)


def distinct_rows(X: Matrix, cell: Array) -> tuple[Array, Array]:
    """One of each set of equal rows in a cell, and each row's set. A random projection sorts them."""
    direction = np.random.default_rng(0).uniform(-1, 1, X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):  # unlike BLAS, einsum rounds every row alike
        key = X @ direction if sparse.issparse(X) else np.einsum("ij,j->i", X, direction)
    order = np.argsort(key)
    order = order[np.argsort(cell.astype(np.min_scalar_type(cell.max()))[order], kind="stable")]
    key, cell = key[order], cell[order]
    repeats = np.flatnonzero((key[1:] == key[:-1]) & (cell[1:] == cell[:-1]))
    opens = np.ones(len(order), bool)
    for block in blocks(len(repeats), ENTRIES_AT_ONCE * X.shape[0] // max(X.size, 1)):
        at = repeats[block]
        differing, _ = (_take(X, order[at]) != _take(X, order[at + 1])).nonzero()
        opens[at + 1] = False
        opens[at[differing] + 1] = True
    inverse = np.empty(len(order), np.intp)
    inverse[order] = np.cumsum(opens) - 1
    return order[opens], inverse


def _take(X: Matrix, rows: Array) -> Matrix:
    return X.take(rows, axis=0) if isinstance(X, np.ndarray) and X.flags.c_contiguous else X[rows]


def _dense(X: Array, rows: Array, share: Array, centre: bool, scale: bool) -> tuple[Features, Array, Array]:
    n, d = len(rows), X.shape[1]
    matrix = np.empty((n, d + 1), order="F" if d < NARROW else "C")
    Z = matrix[:, :d]
    mean, spread = np.zeros(d), np.ones(d)
    for block in blocks(n, ENTRIES_AT_ONCE // d):
        Z[block] = _take(X, rows[block])
    matrix[:, d] = 1
    if centre:
        mean = (share @ matrix)[:d]
        matrix -= np.append(mean, 0)
    if scale:
        with np.errstate(over="ignore", under="ignore"):
            spread = np.sqrt(np.einsum("i,ij,ij->j", share, Z, Z))
        doubtful = (spread <= RESOLVED * np.abs(mean)) | (spread != spread.clip(*SQUARABLE))
        for j in np.flatnonzero(doubtful):
            deviation = Z[:, j] - Z[0, j]
            unit = np.abs(deviation).max() or 1.0
            spread[j] = unit * np.sqrt(share @ ((deviation - share @ deviation) / unit) ** 2)
        spread = _unless_constant(spread, mean)
        matrix *= np.append(1 / spread, 1)
    return Features(matrix), mean, spread


def _sparse(X: Matrix, rows: Array, share: Array, centre: bool, scale: bool) -> tuple[Features, Array, Array]:
    Z = sparse.csr_array(X[rows], dtype=float)
    Z.sum_duplicates()
    n, d = Z.shape
    column = Z.indices
    mean, spread, offset = np.zeros(d), np.ones(d), np.zeros(d)
    if centre:
        mean = share @ Z
        full = np.bincount(column, minlength=d) == n  # centring these columns fills nothing in
        Z.data -= (mean * full)[column]
        offset = mean * ~full
    if scale:
        unit = np.full(d, np.finfo(float).tiny)
        np.maximum.at(unit, column, np.abs(Z.data))
        squares = np.bincount(column, np.repeat(share, np.diff(Z.indptr)) * (Z.data / unit[column]) ** 2, d)
        variance = np.maximum(squares - (share @ Z / unit) ** 2, 0)
        spread = _unless_constant(unit * np.sqrt(variance), mean)
        Z.data /= spread[column]
    return Features(_with_ones(Z), np.append(offset / spread, 0) if centre else None), mean, spread


def _with_ones(Z: Matrix) -> Matrix:
    return sparse.hstack([Z.tocsr(), sparse.csr_array(np.ones((Z.shape[0], 1)))], format="csr")


def _unless_constant(spread: Array, mean: Array) -> Array:
    """An infinite scale gives weight zero to a column that varies by rounding alone."""
    return np.where(spread > np.maximum(ROUNDING * np.abs(mean), 1e-300), spread, np.inf)
