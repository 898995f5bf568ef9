"""Notice a column of a later table that is nothing like its training values, as when a feed breaks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import listing
from lfrac.schema.columns import Column
from lfrac.schema.kinds import are_times

FULL = 0.8  # a column is full if so many of its training rows have a value
NEARLY_ALL = 0.9  # so large a fraction of unusual values draws a warning,
FEWEST = 10  # if they are at least so many
TINY = 0.1  # times the median size: a fraction may well lie within the range of percentages


def with_usual_values(column: Column, values: Array) -> Column:
    """Remember what `describe_drift` must know of the training values. Later times are meant to be new."""
    known = values[pd.notna(values)]
    column = replace(column, is_full=len(known) >= FULL * len(values))
    if column.kind != "number" or are_times(known):
        return column
    nonzero = known[known != 0]
    if len(nonzero) < FEWEST:  # So few values say nothing of the column's range.
        return column
    size = np.median(abs(nonzero[:: len(nonzero) // 1000 + 1]))
    return replace(column, limits=tuple(map(float, (known.min(), known.max(), size))))


def describe_drift(column: Column, values: Array) -> str:
    """Say how nearly all of the values differ from those of training, or nothing if they do not."""
    known = values[pd.notna(values)]
    if column.is_full and _nearly_all(len(values) - len(known), len(values)):
        return f"column {column.name!r} is empty or nearly so, but was full in training"
    if column.is_closed:
        unusual = known[~pd.Index(known).isin(column.categories)]
        usual = f"were not seen in training, which had {listing(column.categories, 3)}"
    elif column.limits:
        low, high, size = column.limits
        is_inside = (low <= known) & (known <= high)
        unusual = known[~is_inside | ((known != 0) & (abs(known) < TINY * size))]
        known = known[~is_inside | (known != 0)]  # zero is the same in any unit, so it says nothing
        usual = f"are unlike those of training, from {low:g} to {high:g} and typically of size {size:g}"
    else:
        return ""
    if _nearly_all(len(unusual), len(known)):
        found = listing(pd.unique(unusual).tolist(), 3)
        return f"nearly all values of column {column.name!r} {usual}; it has {found}"
    return ""


def _nearly_all(count: int, total: int) -> bool:
    return count >= max(FEWEST, NEARLY_ALL * total)
