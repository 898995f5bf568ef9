"""Rows that are not independent: copies of one observation, and neighbours in a series."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lfrac._arrays import Array, Matrix, blocks, first_places

SAMPLE = 2000  # rows, from which the frequencies of values and the likeness of neighbours are taken
CELLS_AT_ONCE = 2**20
FALSE_SHARE = 0.25  # chance may explain at most this share of the rows that are taken for copies
AGREEMENT = 0.8  # of the labels of equal rows, beyond chance. With less, each row was observed anew.
FEWEST_MULTIPLES = 20  # so many sets of equal rows do not all have sizes with a common factor by chance
USUAL_ROW = 0.02  # a row of the commonest kind with this share of all is one of defaults, as of idle users
SERIAL = 0.25  # a correlation between neighbouring rows from which shuffled folds flatter
SERIAL_COLUMNS = 50


def find_copies(X: Any, kinds: Array) -> Array | None:
    """For each row, the first row of which it is a copy, or its own place. None if there are no copies.

    Rows are copies if they are of one kind and equal in X, but for any ids, and chance does not explain that.
    It does where their values are common, where there are few distinct rows, and where the labels of
    equal rows differ.
    """
    X, n = _cells(X), len(kinds)
    if not sparse.issparse(X):
        X = _without_ids(X)
        if not X.shape[1] or _all_differ(X[:, 0]):
            return None
    rows_at_once = CELLS_AT_ONCE * n // max(X.size, 1)
    keys = np.concatenate([_keys(X[part]) for part in blocks(n, rows_at_once)])
    equal = pd.factorize(keys)[0]
    first, sizes = first_places(equal), np.bincount(equal)
    if len(first) == n or n > len(first) ** 2 / 2:
        return None
    alike = pd.factorize(equal * (kinds.max() + 1) + kinds)[0]
    order = np.argsort(alike, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(alike)))[alike[order]]
    factor = np.gcd.reduce(np.bincount(alike)) if len(first) >= FEWEST_MULTIPLES else 1
    original = np.empty(n, np.intp)
    original[order] = order[starts + (np.arange(n) - starts) // factor * factor]
    if factor == 1:
        is_usual = (sizes > max(USUAL_ROW * n, FEWEST_MULTIPLES)) & (
            kinds[first] == np.bincount(kinds[first]).argmax()
        )
        suspect = (_improbable(X, first, equal, sizes) & ~is_usual)[equal]
        if suspect.any() and _agreement(kinds, first, suspect, alike, sizes[equal]) >= AGREEMENT:
            original[order] = np.where(suspect[order], order[starts], order)
    return None if (original == np.arange(n)).all() else original


def _cells(X: Any) -> Matrix:
    """Any input as a matrix of floats, in which equal rows are equal.

    A word becomes a whole number. Longer text becomes a fraction, as it too is unlikely to recur by chance.
    """
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X.reshape(len(X), -1)
    table = X.to_pandas() if hasattr(X, "to_pandas") else X
    if not isinstance(table, pd.DataFrame):
        objects = np.asarray(table, object)
        table = pd.DataFrame(objects.reshape(len(objects), -1)).infer_objects()

    def numbers(column: pd.Series) -> Array:
        if column.dtype.kind == "f":
            return column.to_numpy(float, na_value=np.nan)
        codes, values = pd.factorize(column.astype(str) if column.dtype == object else column)
        is_long = np.array([isinstance(value, str) and value.count(" ") > 1 for value in values] + [False])
        return codes + is_long[codes] / np.pi

    if all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in table.dtypes):
        return table.to_numpy()
    return np.column_stack([numbers(column) for _, column in table.items()])


def _all_differ(column: Array) -> bool:
    return len(np.unique(column)) == len(column)


def _without_ids(X: Array) -> Array:
    """A join or an export gives each copy an id of its own: a whole number or a word that no other has."""
    start = np.sort(1.0 * X[:100], axis=0)
    may_be = (start == np.floor(start)).all(axis=0) & (start[1:] != start[:-1]).all(axis=0)
    ids = [j for j in np.flatnonzero(may_be) if _all_differ(X[:, j])]
    return np.delete(X, ids, axis=1) if ids else X


def _tokens(X: Matrix) -> Matrix:
    """A hash of each stored cell's value and column."""
    n, d = X.shape
    values, columns = (X.data, X.indices) if sparse.issparse(X) else (X.ravel(), np.tile(np.arange(d), n))
    hashes = pd.util.hash_array(values.astype(float) + 0.0) + columns.astype(np.uint64) + np.uint64(1)
    starts = X.indptr if sparse.issparse(X) else d * np.arange(n + 1)
    return sparse.csr_array((pd.util.hash_array(hashes), columns, starts), X.shape)


def _keys(X: Matrix) -> Array:
    """A hash of each row. For dense ones, a random sum of the cells' stirred bits is much the quicker."""
    if sparse.issparse(X):
        return _sums(_tokens(X))
    bits = np.add(X, 0.0, dtype=float).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits ^= bits >> np.uint64(13)
    return bits @ (np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64) | np.uint64(1))


def _sums(cells: Matrix) -> Array:
    return cells @ np.ones(cells.shape[1], cells.dtype)


def _improbable(X: Matrix, first: Array, equal: Array, sizes: Array) -> Array:
    """Which sets of equal rows chance would seldom make, if the columns were independent.

    That is Benjamini and Hochberg's test, on the number of twins that each row could expect.
    """
    n, repeated = len(equal), np.flatnonzero(sizes > 1)
    sample = np.random.default_rng(0).permutation(n)[: min(SAMPLE, CELLS_AT_ONCE * n // max(X.size, 1) + 100)]
    seen, known = pd.factorize(_tokens(X[sample]).data)
    known, counts = pd.Index(known), np.append(np.bincount(seen), 0)  # the last is for an unknown token
    own = np.bincount(equal[sample], minlength=len(sizes))
    twins = np.empty(len(repeated))
    for part in blocks(len(repeated), CELLS_AT_ONCE * n // max(X.size, 1)):
        rows = X[first[repeated[part]]]
        tokens, values = _tokens(rows), rows.data if sparse.issparse(rows) else rows.ravel()
        others = counts[known.get_indexer(tokens.data)]
        others -= own[repeated[part]].repeat(np.diff(tokens.indptr))
        is_fine = ~np.isclose(values, np.round(1.0 * values, 3), 1e-7, 0, True)  # such seldom recur by chance
        tokens.data = np.log(np.where(others > 0, others / len(sample), np.where(is_fine, 1e-3, 1) / n))
        twins[part] = n * np.exp(_sums(tokens))
    order = np.argsort(twins)
    passes = twins[order] <= FALSE_SHARE * np.cumsum(sizes[repeated[order]]) / n
    improbable = np.zeros(len(sizes), bool)
    improbable[repeated[order[: np.flatnonzero(passes).max(initial=-1) + 1]]] = True
    return improbable


def _agreement(kinds: Array, first: Array, rows: Array, alike: Array, sizes: Array) -> float:
    """Cohen's kappa between the kinds of these rows and those of the rows that equal them."""
    differing = (sizes - np.bincount(alike)[alike])[rows] / (sizes[rows] - 1)
    by_chance = 1 - np.bincount(kinds[first], minlength=kinds.max() + 1)[kinds[rows]] / len(first)
    return float(1 - differing.sum() / (by_chance.sum() or 1))


def is_series(X: Any, kinds: Array, rows: Array) -> bool:
    """Whether, among these rows, neighbours are alike in their kind and, given that, in the columns too."""
    kinds = kinds[rows]
    same, shares = kinds[1:] == kinds[:-1], np.bincount(kinds) / len(kinds)
    kappa = 1 - np.mean(~same) / (1 - shares @ shares or 1)
    is_sorted = np.count_nonzero(~same) < 2 * np.count_nonzero(shares)
    if is_sorted or kappa < max(SERIAL, 4 / np.sqrt(len(rows))):
        return False
    cells = _cells(X)[rows[:SAMPLE]][:, :SERIAL_COLUMNS]
    ranks = pd.DataFrame(cells.toarray() if sparse.issparse(cells) else cells).rank()
    residuals = (ranks - ranks.groupby(kinds[:SAMPLE]).transform("mean")).fillna(0).to_numpy()
    variances = (residuals**2).sum(axis=0)
    correlations = (residuals[1:] * residuals[:-1]).sum(axis=0)[variances > 0] / variances[variances > 0]
    return bool(np.sum(correlations > 2 * SERIAL) >= 2)  # rows that are sorted by a column have one
