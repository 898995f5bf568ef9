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


def generator(random_state: Any) -> np.random.Generator:
    """From a seed, None, or either of numpy's kinds of generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
