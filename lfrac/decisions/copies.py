"""Find the rows that are equal, and decide whether they are copies of one observation."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lfrac._arrays import Array, Matrix, blocks, first_places

# Copies agree in their label. If more than this fraction of the sets of equal rows do not, then equal rows
# are separate observations, such as orders of the same product.
MOST_DISAGREEING = 0.01

CELLS_AT_ONCE = 2**18  # This only limits the memory that hashing takes.


def equal_rows(X: Any) -> Array:
    """Number the rows of any input from 0, so that equal rows get equal numbers in any order."""
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        matrix = X.tocsr() if sparse.issparse(X) else X.reshape(len(X), -1)
        rows_at_once = CELLS_AT_ONCE * X.shape[0] // max(X.size, 1)
        hashes = np.concatenate([_hash_numbers(matrix[rows]) for rows in blocks(X.shape[0], rows_at_once)])
    else:
        hashes = pd.util.hash_pandas_object(X, index=False).to_numpy()
    return np.unique(hashes, return_inverse=True)[1]


def _hash_numbers(X: Matrix) -> Array:
    """Hash each row of a matrix, as a random sum of the hashes of its cells. The hash of zero is zero."""
    factors = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64) | np.uint64(1)
    if sparse.issparse(X):
        cells = sparse.csr_array((pd.util.hash_array(X.data.astype(float)), X.indices, X.indptr), X.shape)
    else:
        values = X.ravel() + np.float64(0)  # The sum turns -0.0 into 0.0.
        cells = pd.util.hash_array(values).reshape(X.shape)
    return cells @ factors


def pair_codes(first: Array, second: Array) -> Array:
    """Number the distinct pairs of two arrays of codes, from 0."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def has_few_distinct_rows(equal: Array) -> bool:
    """Tell whether the table has so few distinct rows that they must recur, as with a few categories."""
    return len(first_places(equal)) ** 2 < 2 * len(equal)


def find_copies(equal: Array, labels: Array, rows: Array) -> Array | None:
    """Number the observations, so that copies get one number; or return None if equal rows are no copies.

    Equal rows are separate observations if the table has few distinct rows, or if they often differ in their
    label. Otherwise they are one observation, which is never split between training and testing. Only these
    ``rows`` decide which it is.
    """
    distinct_pairs = rows[first_places(pair_codes(equal, labels)[rows])]
    # If no row repeats with its label, the table has been counted or deduplicated. A held-out row would then
    # meet its own X in training with the other labels alone, so rows that are equal in X stay together.
    if len(distinct_pairs) == len(rows):
        return equal
    rows_in_set = np.bincount(equal[rows], minlength=len(equal))
    labels_in_set = np.bincount(equal[distinct_pairs], minlength=len(equal))
    disagreeing = np.mean(labels_in_set[rows_in_set > 1] > 1)
    if disagreeing > MOST_DISAGREEING or has_few_distinct_rows(equal[rows]):
        return None
    # A row of defaults, as of idle users, is no copy. As one observation it would outweigh all other
    # evidence.
    is_commonest_class = labels == np.bincount(labels[distinct_pairs]).argmax()
    is_default = is_commonest_class & (rows_in_set[equal] ** 2 > len(rows))
    return np.where(is_default, len(equal) + np.arange(len(equal)), equal)
