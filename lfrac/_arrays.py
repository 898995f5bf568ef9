"""Small helpers for arrays of rows."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a numpy array or a scipy sparse array, which share no type


def blocks(n: int, size: int) -> list[slice]:
    """Slices that cover range(n)."""
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, n, size)]


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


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
