"""Checks on labels, weights, scores and options, with errors that name the cause."""

import warnings
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lfrac._arrays import Array

FAR_FROM_ROWS = 4  # weights that sum to so many times more or fewer rows than there are draw a warning


def vector(values: ArrayLike, name: str, length: int | None = None) -> Array:
    """One value a row, none of them missing."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must hold one value a row, but has shape {array.shape}.")
    if length is not None and len(array) != length:
        raise ValueError(f"Inconsistent lengths: {name} has {len(array)} values for {length} rows.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinite values.")
    if array.dtype.kind == "O":
        try:
            missing = any(value is None or value != value for value in set(array))
        except TypeError:  # pandas.NA has no truth value
            missing = True
        if missing:
            raise ValueError(f"{name} contains missing values (None or NaN).")
    return array


def numbers(values: ArrayLike, name: str, length: int | None = None) -> Array:
    """One finite float a row. Floats keep their precision."""
    array = vector(values, name, length)
    try:
        floats = array if array.dtype.kind == "f" else array.astype(float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers, but starts with {array[:3].tolist()}.") from None
    return floats if array.dtype.kind in "fiub" else vector(floats, name)


def frequencies(sample_weight: ArrayLike | None, length: int) -> Array | None:
    """Sample weights as floats, or None if there are none."""
    if sample_weight is None:
        return None
    weight = numbers(sample_weight, "sample_weight", length).astype(float, copy=False)
    if weight.min() < 0:
        raise ValueError(f"sample_weight must not be negative, but holds {weight.min():g}.")
    if not weight.any():
        raise ValueError("sample_weight is zero for all rows: at least one weight must be non-zero.")
    return weight


def codes(ids: ArrayLike, name: str, length: int) -> tuple[Array, Array]:
    """The distinct ids of groups or queries, and each row's place among them."""
    array = vector(ids, name, length)
    try:
        return np.unique(array, return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} mixes values that cannot be compared, such as text and numbers.") from None


def distinct(labels: Array) -> list[Any]:
    """The distinct labels; without a sort in the usual case of two numbers."""
    if labels.dtype.kind in "biuf":
        low, high = labels.min(), labels.max()
        if ((labels == low) | (labels == high)).all():
            return sorted({low.item(), high.item()})
        return np.unique(labels).tolist()
    return sorted(set(labels.tolist()), key=str)


def conventional(labels: Collection[Any]) -> bool:
    """Whether the labels say by themselves that 1 is positive."""
    return set(labels) <= {0, 1} or set(labels) <= {-1, 1}


def listing(names: Iterable[Any], most: int = 8) -> str:
    shown = [repr(name[:80] if isinstance(name, str) else name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def rarer_label(labels: list[Any], second_share: float) -> Any:
    """The rarer of two sorted labels, given the second one's share of the rows. The second wins a tie."""
    return labels[1] if second_share <= 0.5 else labels[0]


def positive_label(labels: list[Any], pos_label: Any) -> Any:
    """The positive one of at most two labels."""
    if len(labels) > 2:
        raise ValueError(
            f"Only binary classification is supported. Found {len(labels)} classes: {listing(labels)}."
        )
    if pos_label is None:
        if not conventional(labels):
            raise ValueError(f"Pass pos_label to say which label is positive: {listing(labels)}.")
        return 1
    if pos_label not in labels and (
        len(labels) == 2 or isinstance(pos_label, str) != isinstance(labels[0], str)
    ):
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels: {listing(labels)}.")
    return pos_label


def positives(y: ArrayLike, pos_label: Any = None, name: str = "y_true", length: int | None = None) -> Array:
    """Which rows are positive."""
    labels = vector(y, name, length)
    return labels == positive_label(distinct(labels), pos_label)


def both_classes(y: Array, weight: Array | None, name: str) -> None:
    counted = y if weight is None else y[weight > 0]
    if counted.all() or not counted.any():
        among = "" if weight is None else " among the rows of positive weight"
        raise ValueError(f"{name} has only one class{among}; both are needed.")


def choice(value: Any, name: str, known: Collection[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"Unknown {name} {value!r}. Choose from: {', '.join(known)}.")


def within(value: Any, name: str, low: float = -np.inf, high: float = np.inf, ends: str = "()") -> None:
    """Require a number in an interval; ``ends`` holds its brackets."""
    if not isinstance(value, Real) or not (
        low < float(value) < high or (value == low and ends[0] == "[") or (value == high and ends[1] == "]")
    ):
        raise ValueError(f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}.")


def whole(value: Any, name: str, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def flag(value: Any, name: str) -> None:
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False, not {value!r}.")


def warn_unless_frequencies(weight: Array | None) -> None:
    """The sum of the weights is taken as the number of rows, so warn of shares and of amounts."""
    if weight is None:
        return
    total = weight.sum()
    effective = total**2 / (weight @ weight)
    shares = total < effective / FAR_FROM_ROWS
    amounts = total > FAR_FROM_ROWS * len(weight) and not np.allclose(weight, weight.round(), rtol=1e-9)
    if shares or amounts:
        warnings.warn(
            f"sample_weight sums to {total:.4g} on {len(weight):,} rows. Weights are frequencies, so that "
            "sum is taken as the size of the sample, for the ridge, the standard errors and any confidence "
            f"level. If they are not, multiply them by {effective / total:.4g}. "
            "Money belongs in lfrac.metrics.cost.",
            stacklevel=4,
        )
