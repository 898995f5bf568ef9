"""Decide from its training values what a column is."""

import re
from collections import Counter
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import TRUTH, listing
from lfrac._messages import note
from lfrac.schema.cells import ANY_MISSING, EXACT
from lfrac.schema.columns import Column
from lfrac.schema.formats import Cells, as_texts, best_readings, parse, sample_of
from lfrac.schema.numerals import MOST_CATEGORIES, Numbers, as_lines
from lfrac.schema.times import ORDERS, to_datetime, zone_name
from lfrac.schema.vocabulary import UNSPACED

# Many different values are text if most come once, or if they have so many words on average.
FEWEST_WORDS = 2.5
PHRASE_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s,;|/{UNSPACED}]+")
# In a column with both 1:00:36 and 53:17, which is no time of day, the latter is minutes and seconds.
MINUTES = re.compile(r"(?s)(?=.*?\n *\d+:\d\d:\d\d).*?\n *(2[4-9]|[3-9]\d|\d{3,}):\d\d *\n")
ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|index|key|row|no|nr|customer|patient|subject|user)$)|[a-z]I[dD]$")
FEWEST_TIES = 10  # whole numbers lie close together if chance would give so many more equal pairs
MOSTLY = 0.9  # of the rows must have a number of their own, if a column numbers them
# Years, days such as 20240312, and epoch times from seconds to nanoseconds.
TIMES = [(1900, 2100), (19000101, 21001231), *((6e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9))]


def number_column(name: Any, cells: Cells, numbers: Numbers) -> Column:
    """Type a column that holds numbers. Long ids that floats would confuse are categories."""
    is_read = np.isfinite(numbers.values)
    known = numbers.values[is_read]
    low, high = known.min(initial=0), known.max(initial=0)
    if max(-low, high) >= EXACT and len(set(cells[is_read])) > len(set(known)):
        return word_column(name, cells)
    # The format is for text that later stands for these numbers. Among whole ones, 1,250 is in no doubt.
    format = "plain"
    if (known == known.round()).all():
        format = "truth" if low == 0 and high <= 1 else "."
    return Column(name, "number", numbers.mark or format, _odd_cells(name, cells, numbers.values))


def other_column(name: Any, cells: Cells, is_category: bool) -> Column:
    """Type a column that holds no numbers. ``is_category`` says that its words are to stay words."""
    if cells.dtype.kind == "M":
        return _date_column(name, "date", [], [pd.DatetimeIndex(cells).tz])
    sample = sample_of(cells)
    if is_category and not any(isinstance(cell, date) for cell in sample):
        return word_column(name, cells)
    readings = best_readings(cells, ["duration", *ORDERS])
    for format, values in readings.items():
        odd = _odd_cells(name, cells, values)
        if format == "duration":
            return Column(name, "number", "minutes" if MINUTES.match(as_lines(cells)) else format, odd)
        if len(readings) > 1:  # no date has shown the order, so none may depend on it
            format = "date"
            if doubts := set(as_texts(cells[np.isinf(parse(cells, format))])).difference(odd):
                problem = f"{min(doubts)!r} may begin with {' or '.join(readings)}"
                raise ValueError(f"in column {name!r}, {problem}; write the dates as 2024-12-31")
        dates = filter(None, (to_datetime(cell, format) for cell in sample))
        return _date_column(name, format, odd, [one.tzinfo for one in dates])
    return word_column(name, cells)


def _odd_cells(name: Any, cells: Cells, values: Array) -> list[str]:
    """Warn of the text that is taken for missing values, and list it."""
    if cells.dtype.kind in "biufm":
        return []
    if lost := Counter(filter(None, as_texts(cells[~np.isfinite(values)]))):
        text = f"in column {name!r}, {lost.total():,} of {len(cells):,} cells are taken as missing"
        note(f"{text}: {listing(lost, 3)}; to keep them, make the column a categorical", name, warns=True)
    return [text for text in lost if text not in ANY_MISSING]


def _date_column(name: Any, format: str, odd: list[str], zones: list[Any]) -> Column:
    """Dates of several zones, or of one that has no name to be saved by, keep their own clocks."""
    zone, *others = set(map(zone_name, zones))
    if others or not re.fullmatch(r"|UTC|.+[/:].+", zone):
        return Column(name, "date", format, odd, clock="")
    return Column(name, "date", format, odd, zone, zone or "UTC")


def word_column(name: Any, cells: Cells) -> Column:
    """Type a column as text or as a category."""
    counts = Counter(filter(None, as_texts(cells)))
    # The fraction of rows whose value comes once estimates the chance of an unseen one (Good and Turing).
    is_closed = list(counts.values()).count(1) < counts.total() / 2
    words = (count * len(PHRASE_WORD.findall(text)) for text, count in counts.items())
    if len(counts) > MOST_CATEGORIES and (not is_closed or sum(words) >= FEWEST_WORDS * counts.total()):
        return Column(name, "text")
    format = "" if as_lines(cells).strip() else "."
    if set(map(str.lower, counts)) <= TRUTH.keys():
        format = "truth"
    seen = "\n".join(sorted(sorted(counts), key=counts.__getitem__, reverse=True))
    return Column(name, "category", format, seen=seen, is_closed=is_closed)


def are_times(values: Any) -> bool:
    low, high = values.min(), values.max()
    return any(first <= low and high <= last for first, last in TIMES)


def numbers_rows(column: Column, values: Array, y: Array) -> bool:
    """Tell whether these are serial numbers, such as 17 or C-0017.

    Hardly any is missing or repeats, and two of three signs agree: the name, the spacing and the order.
    """
    if column.kind == "date" or column.format in ("duration", "minutes") or column.is_closed:
        return False
    if column.kind != "number":
        values = _serial_parts(values)
    head = values[:100]
    if len(set(head[head % 1 == 0])) < max(2 * FEWEST_TIES, len(head) / 2):  # which rules out most columns
        return False
    known = pd.Series(values)[values % 1 == 0]
    serial = known.drop_duplicates().sort_values()
    if len(serial) < MOSTLY * len(values):
        return False
    rows, steps = serial.index, serial.diff()
    expected_ties = len(serial) * steps.min() / steps.mean() / 2
    are_close = expected_ties >= FEWEST_TIES + 4 * known.duplicated().sum() and not are_times(known)
    classes = pd.factorize(y[rows])[0] if y.ndim == 1 else np.zeros(1)
    sorts_classes = 0 < np.count_nonzero(np.diff(classes)) == classes.max()
    are_in_order = sorts_classes or rows.is_monotonic_increasing or rows.is_monotonic_decreasing
    is_named = bool(ID_NAME.search(str(column.name)))
    return is_named + int(are_close) + int(are_in_order) >= 2


def _serial_parts(words: Array) -> Array:
    """Return the numbers in which the words end, if what stands before them is always the same."""
    parts = pd.Series(words, dtype=object).str.extract(r"^(\S*? ?)(\d{1,15})$")
    return parts[1].astype(float).to_numpy() if parts[0].nunique() == 1 else np.zeros(0)
