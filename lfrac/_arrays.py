"""Small helpers for arrays and tables of rows."""

from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a numpy array or a scipy sparse array, which share no type


def is_table(X: Any) -> bool:
    """Tell whether X is a table with named columns, from pandas, polars or Arrow."""
    return nw.dependencies.is_into_dataframe(X)


def as_pandas(X: Any) -> Any:
    """Return any table as a pandas DataFrame, and anything else unchanged."""
    if nw.dependencies.is_pandas_dataframe(X) or not is_table(X):
        return X
    table = nw.from_native(X, eager_only=True)
    # On the usual way, integers beside a missing value are rounded to floats, and those of 128 bits fail.
    exact = [
        name
        for (name, dtype), missing in zip(table.schema.items(), *table.null_count().rows(), strict=True)
        if dtype in (nw.Int128, nw.UInt128) or (dtype in (nw.Int64, nw.UInt64) and missing)
    ]
    frame = (table.with_columns(nw.col(*exact).is_null()) if exact else table).to_pandas()
    for name in exact:
        integers = np.array(table[name].to_list(), object)
        floats = integers.astype(float)
        frame[name] = integers if (abs(floats) >= 2**53).any() else floats
    return frame


def blocks(n: int, size: int) -> list[slice]:
    """Slices that cover range(n)."""
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, n, size)]


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def count_codes(codes: Array | None) -> int:
    """Return how many ids the codes 0, 1, 2, ... stand for, or 0 if there are none."""
    return 0 if codes is None else int(codes.max()) + 1


def as_dense(X: Any) -> Array:
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def ones_if_none(weight: Array | None, n: int) -> Array:
    return np.ones(n) if weight is None else weight


def on_rows(values: Array | None, rows: Array | slice) -> Any:
    """Select along the last axis of an optional array, which has a value there for each row."""
    return None if values is None else values[..., rows]


def with_weight(weight: Array | None, *arrays: Any) -> list[Any]:
    """The weights and the arrays, without the rows of weight zero."""
    if weight is None or weight.all():
        return [weight, *arrays]
    return [None if array is None else array[np.flatnonzero(weight)] for array in (weight, *arrays)]


def first_places(codes: Array) -> Array:
    """Where each of some small whole numbers first occurs, in their order. It needs no sort."""
    first = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first[first < len(codes)]


def quantiles(values: Array, shares: Any, weight: Array | None) -> Array:
    """The least values with these shares of the weight at or below them. numpy's own is far slower."""
    if weight is None:
        return np.sort(values)[np.ceil(np.multiply(shares, len(values))).astype(int) - 1]
    order = np.argsort(values)
    running = np.cumsum(weight[order])
    return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]]


def generator(random_state: Any) -> np.random.Generator:
    """From a seed, None, or either of numpy's kinds of generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


def drawn_seed(random_state: Any) -> int:
    """A whole number for a library that takes no generator."""
    return int(generator(random_state).integers(2**31))
