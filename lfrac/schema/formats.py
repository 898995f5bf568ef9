"""The formats in which a column can hold numbers, dates or durations, and a whole column read in one."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from math import isfinite, nan
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lfrac._arrays import Array
from lfrac.schema.cells import ANY_MISSING, as_text, number, plain_number, tidy, truth
from lfrac.schema.times import duration, moment

Cells: TypeAlias = Any  # one column, as an array of numpy or of pandas
Place: TypeAlias = Callable[[int], str]  # says in words where a row is
at_position: Place = "at position {}".format

Format: TypeAlias = tuple[Callable[[Any], float], str]  # the reader of a cell, and what the column holds

NUMBER_FORMATS: dict[str, Format] = {
    "plain": (plain_number, "finite numbers, written as 1250.5"),
    ".": (number, "finite numbers with a decimal point"),
    ",": (partial(number, mark=","), "finite numbers with a decimal comma"),
    "truth": (truth, "numbers, or yes and no"),
}
FORMATS: dict[str, Format] = {
    **NUMBER_FORMATS,
    "date": (moment, "dates that leave no doubt of day or month, such as 2024-12-31"),
    "day": (partial(moment, order="day"), "dates with the day first"),
    "month": (partial(moment, order="month"), "dates with the month first"),
    "year": (partial(moment, order="year"), "dates with the year first"),
    "duration": (duration, "durations or times of day"),
    "minutes": (partial(duration, unit="minutes"), "durations such as 53:17 and 1:00:36"),
}
FEW = 0.05  # of a column's cells, or of its different values, may be odd ones
SAMPLE = 16  # so many cells rule out a format in which none of them can be read
MISSING_TEXTS = pa.array(ANY_MISSING)


def cells_in(column: pd.Series) -> Cells:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def map_cells(read: Callable[[Any], Any], cells: Cells, dtype: Any = float, missing: Any = nan) -> Array:
    """Apply ``read`` to each tidy cell that holds something. It is called once for each different value."""
    # Python takes the two passes of autumn's repeated hour for equal, so its datetimes are read one by one.
    is_each = len(cells) == 1 or pd.api.types.infer_dtype(cells) == "datetime"
    codes, distinct = (slice(None), cells) if is_each else pd.factorize(cells, use_na_sentinel=False)
    return np.array([missing if cell is None else read(cell) for cell in map(tidy, distinct)], dtype)[codes]


def as_texts(cells: Cells) -> Array:
    return map_cells(as_text, cells, object, None)


def parse(cells: Cells, format: str) -> Array:
    """Read a column as floats, with NaN for a missing value and infinity for an odd cell."""
    read = FORMATS[format][0]
    if format in NUMBER_FORMATS:
        if cells.dtype.kind in "biuf":
            return np.asarray(cells, float)
        if isinstance(cells.dtype, pd.StringDtype):
            with suppress(pa.ArrowInvalid):
                return _parse_bare_numbers(pa.array(cells), format)
    elif cells.dtype.kind == "M" and read is not duration:
        return (pd.DatetimeIndex(cells).to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return map_cells(lambda cell: nan if cell in ANY_MISSING else read(cell), cells)


def _parse_bare_numbers(texts: pa.Array, format: str) -> Array:
    """Read text without a currency, a grouping or the like, as most is, far faster than Python can."""
    if format == ",":  # a point groups digits here, so it must make the cast fail
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(texts.cast("double"))
    texts = pc.ascii_trim_whitespace(texts)
    return np.asarray(pc.if_else(pc.is_in(texts, MISSING_TEXTS), None, texts).cast("double"))


def sample_of(cells: Cells) -> list[Any]:
    """Return a few tidy cells that are not missing, from all over the column."""
    for step in (len(cells) // SAMPLE + 1, 1):
        known = (cell for cell in map(tidy, cells[::step]) if cell is not None and cell not in ANY_MISSING)
        if sample := list(islice(known, SAMPLE)):
            break
    return sample


def may_fit(sample: list[Any], format: str) -> bool:
    """Tell whether any cell of a sample is in this format, so that it is worth reading the whole column."""
    return any(map(isfinite, map(FORMATS[format][0], sample)))


def best_readings(cells: Cells, formats: Iterable[str]) -> dict[str, Array]:
    """Read a column in those of the formats that leave the fewest odd cells, provided that they are few."""
    sample = sample_of(cells)
    readings = {format: parse(cells, format) for format in formats if may_fit(sample, format)}
    odd = {format: np.isinf(values).sum() for format, values in readings.items()}
    return {
        format: values
        for format, values in readings.items()
        if odd[format] == min(odd.values()) and _are_few(odd[format], cells, values)
    }


def _are_few(odd: int, cells: Cells, values: Array) -> bool:
    read = np.isfinite(values).sum()
    if odd >= read:
        return False
    return odd <= max(1, FEW * read) or len(pd.unique(cells[np.isinf(values)])) <= FEW * len(
        pd.unique(values)
    )


def describe_odd(name: Any, format: str, cells: Cells, is_odd: Array, place: Place) -> str:
    """Say which cells of a column are not in its format."""
    first = int(is_odd.argmax())
    found = f"{as_texts(cells[[first]])[0]!r:.80} {place(first)} ({is_odd.sum():,} such in all)"
    return f"column {name!r} holds {FORMATS[format][1]}, but has {found}"
