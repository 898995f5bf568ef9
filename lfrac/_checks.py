"""Checks on labels, weights, scores and options, with errors that name the cause; and warnings."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lfrac._arrays import Array, with_weight

TRUTH = dict.fromkeys(["yes", "y", "true", "t", "1"], 1) | dict.fromkeys(["no", "n", "false", "f", "0"], 0)
CLOSED = {"()": "neither", "[)": "left", "(]": "right", "[]": "both"}  # pandas's names for an interval's ends

_hushed: ContextVar[type[Warning] | tuple[()]] = ContextVar("hushed", default=())


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, at the line that called the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("lfrac."):
        frame, level = frame.f_back, level + 1
    if not issubclass(category, _hushed.get()):
        warnings.warn(message, category, stacklevel=level)


@contextmanager
def hushed(category: type[Warning]) -> Iterator[None]:
    """Keep `warn` from giving such warnings, in this thread. Python's own filters are the whole process's."""
    token = _hushed.set(category)
    try:
        yield
    finally:
        _hushed.reset(token)


def same_rows(**given: Any) -> None:
    """Refuse pandas input whose indexes name the same rows in other orders. Rows are matched by place."""
    indexes = {name: one.index for name, one in given.items() if hasattr(one, "iloc")}
    for (name, index), (other_name, other) in combinations(indexes.items(), 2):
        if len(index) != len(other) or index.equals(other):
            continue
        # An index of 0, 1, 2, ... may only number the rows, so a few labels in common say nothing.
        shared = index.isin(other)
        numbered = any(np.array_equal(one, np.arange(len(one))) for one in (index, other))
        if shared.all() if numbered else shared.any():
            raise ValueError(
                f"The indexes of {name} and {other_name} differ, so their rows would be mismatched. Align "
                f"them, as by {other_name}.loc[{name}.index], or pass an array if the order is right."
            )


def vector(values: ArrayLike, name: str, length: int | None = None) -> Array:
    """Return one value for each row, none of them missing."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must hold one value a row, but has shape {array.shape}.")
    if length is not None and len(array) != length:
        raise ValueError(f"Inconsistent lengths: {name} has {len(array)} values for {length} rows.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinite values.")
    if array.dtype == object and pd.isna(array).any():
        raise ValueError(f"{name} contains missing values (None or NaN).")
    return array


def numbers(values: ArrayLike, name: str, length: int | None = None) -> Array:
    """Return one finite float for each row. Floats keep their precision."""
    array = vector(values, name, length)
    try:
        floats = array if array.dtype.kind == "f" else array.astype(float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers, but starts with {array[:3].tolist()}.") from None
    return vector(floats, name)  # Text such as "inf" has only now become a number.


def weights(sample_weight: ArrayLike | None, length: int) -> Array | None:
    """Return the sample weights as floats, or None if there are none."""
    if sample_weight is None:
        return None
    weight = numbers(sample_weight, "sample_weight", length).astype(float, copy=False)
    if weight.min() < 0:
        raise ValueError(f"sample_weight must not be negative, but holds {weight.min():g}.")
    if not weight.any():
        raise ValueError("sample_weight is zero for all rows: at least one weight must be non-zero.")
    return weight


def codes(ids: ArrayLike, name: str, length: int) -> tuple[Array, Array]:
    """Return the distinct ids of groups or queries, and each row's place among them."""
    array = vector(ids, name, length)
    try:
        return np.unique(array, return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} mixes values that cannot be compared, such as text and numbers.") from None


def optional_codes(ids: ArrayLike | None, name: str, length: int) -> Array | None:
    return None if ids is None else codes(ids, name, length)[1]


def distinct(labels: Array) -> list[Any]:
    """Return the distinct labels in order, also if they mix text and numbers."""
    if labels.dtype.kind in "biu":  # The usual labels are 0 and 1, and these need no hashing.
        low, high = labels[[labels.argmin(), labels.argmax()]].tolist()
        if high - low <= 1:
            return sorted({low, high})
    try:
        found = pd.unique(labels).tolist()
    except TypeError as error:
        raise ValueError(f"Each label must be one number or one text ({error}).") from None
    return sorted(found, key=str if labels.dtype == object else None)


def truth_of(label: Any) -> int | None:
    """Return 1 or 0 for a label such as "Yes" or "0", and None for any other word."""
    word = str(label).strip().casefold().rstrip(".")
    return TRUTH.get(word.removeprefix("+").removesuffix(".0"))


def listing(names: Iterable[Any], most: int = 8) -> str:
    """Write the first few names for a message."""
    shown = [repr(name[:80] if isinstance(name, str) else name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def both_classes(y: Array, weight: Array | None, name: str) -> None:
    _, kept = with_weight(weight, y)
    if kept.all() or not kept.any():
        among = "" if weight is None else " among the rows of positive weight"
        raise ValueError(f"{name} has only one class{among}; both are needed.")


def choice(value: Any, name: str, known: Collection[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"Unknown {name} {value!r}. Choose from: {', '.join(known)}.")


def within(value: Any, name: str, low: float = -np.inf, high: float = np.inf, ends: str = "()") -> None:
    """Require a number in an interval; ``ends`` holds its brackets."""
    if not isinstance(value, Real) or float(value) not in pd.Interval(low, high, CLOSED[ends]):
        raise ValueError(f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}.")


def optional(check: Callable[..., None], value: Any, name: str, *bounds: Any, **options: Any) -> None:
    """Apply a check to an option that may also be None."""
    if value is not None:
        check(value, name, *bounds, **options)


def whole(value: Any, name: str, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def flag(value: Any, name: str) -> None:
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
