"""Decide from its training values what a column is."""

import re
from collections import Counter
from collections.abc import Collection
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import TRUTH, listing
from lfrac._messages import Note
from lfrac.schema.cells import ANY_GAP, EXACT, NUMBERS, is_padded, spell, tidy
from lfrac.schema.columns import SPELLINGS, Column

MOST_CATEGORIES = 40  # a column of more values than this is text,
FEWEST_WORDS = 2.5  # if they have so many words on average
REPEATS = 5  # digits that are kept as text are codes, if each value comes so often on average
SAMPLE = 200  # the values that tell whether most of a column is numbers or dates
ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|index|key|row|no|nr|customer|patient|subject|user)$)|[a-z]I[dD]$")
DATE_LIKE = re.compile(r"(?=.*\b(19|20)\d\d\b)(?=.*\d:\d\d|\d\d?\W).{8,35}")
FEWEST_TIES = 10  # whole numbers are serial if none repeats, where chance would give so many equal pairs
TIMES = [(19000101, 21001231), *((6e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9))]


def fitting(cells: Collection[Any], spellings: Collection[str]) -> list[str]:
    """Those of the spellings in which every one of the tidy cells can be read."""
    return [name for name in spellings if all(map(isfinite, map(SPELLINGS[name][0], cells)))]


def _date_spelling(name: Any, cells: Collection[Any]) -> str:
    """The spelling of dates that fits all the tidy cells, if one does. The order is never guessed."""
    orders = fitting(cells, ["day", "month"])
    if len(orders) < 2:
        return "".join(orders)
    if unclear := next((cell for cell in cells if not fitting([cell], ["date"])), None):
        cure = "write the dates as 2024-12-31"
        raise ValueError(f"in column {name!r}, {unclear!r} may begin with day or month; {cure}")
    return "date"


def merges(cells: Collection[Any]) -> bool:
    """Whether floats would make one value of two whole numbers, such as 0420 and 420, or two long ids."""
    codes = {text for text in map(spell, cells) if text.removeprefix("-").isdecimal()}
    return len(set(map(float, codes))) < len(codes - {"-0"})


def type_column(name: Any, cells: Any, is_category: bool, is_typed: bool, notes: list[Note]) -> Column:
    """``is_category`` is the user's word. ``is_typed`` says that the table stores numbers as numbers."""
    if cells.dtype.kind == "M":
        return Column(name, "date", "date", _zone([cells]))
    if cells.dtype.kind in "biuf" and not is_category:
        is_long = cells.dtype.kind in "iu" and max(-int(cells.min()), int(cells.max())) > EXACT
        if not (is_long and merges(np.unique(cells))):
            return Column(name, "number", _number_spelling(cells[:SAMPLE].astype(float)))
    counts = _count(name, cells)
    values = [cell for cell in counts if cell not in ANY_GAP]
    texts = [cell for cell in values if isinstance(cell, str)]
    are_numbers = all(isinstance(cell, NUMBERS) for cell in values)
    if not values or (is_category and (texts or are_numbers)):
        return _words(name, counts)
    if are_numbers:
        spelling = _number_spelling(np.array(values[:SAMPLE], float))
        return _words(name, counts) if merges(values) else Column(name, "number", spelling)
    if marks := fitting(values, [".", ",", "duration"]):
        are_digits = len(texts) == len(values) and all(map(str.isdecimal, texts))
        repeat = counts.total() >= REPEATS * len(values)
        if any(map(is_padded, texts)) or merges(values) or (are_digits and is_typed and repeat):
            notes.append(Note(f"the digits in {name!r} are codes, and are taken as categories", (name,)))
            return _words(name, counts)
        if len(marks) == 2 and (unclear := [text for text in texts if "," in text]):
            text = f"in column {name!r}, the comma of {unclear[0]!r} is taken to part thousands"
            notes.append(Note(f"{text}; if it does not, give the column as numbers", (name,), warns=True))
        is_truth = all(text.lower() in TRUTH for text in texts) and texts
        return Column(name, "number", "truth" if is_truth else marks[0])
    if spelling := _date_spelling(name, values):
        return Column(name, "date", spelling, _zone(values))
    if len(values) > MOST_CATEGORIES:
        _warn_if_nearly_read(name, values, notes)
    return _words(name, counts)


def _count(name: Any, cells: Any) -> Counter[Any]:
    """How often each tidy value comes."""
    counts: Counter[Any] = Counter()
    try:
        for cell, count in Counter(cells).items():
            counts[tidy(cell)] += count
    except TypeError as error:
        raise TypeError(f"column {name!r} must hold single values ({error})") from None
    del counts[None]
    return counts


def _zone(dates: list[Any]) -> str:
    """The name of the time zone that all have, if there is one."""
    zones = {getattr(date, "tzinfo", None) for date in dates}
    names = {getattr(zone, "key", None) or getattr(zone, "zone", None) or "" for zone in zones}
    return names.pop() if len(names) == 1 else ""


def _number_spelling(values: Array) -> str:
    """How to read any text that later stands for these numbers. Among whole ones, 1,250 is in no doubt."""
    values = values[np.isfinite(values)]
    if np.isin(values, (0, 1)).all():
        return "truth"
    return "plain" if (values % 1).any() else "."


def _words(name: Any, counts: Counter[Any]) -> Column:
    spelled: Counter[str] = Counter()
    for cell, count in counts.items():
        spelled[spell(cell)] += count
    words = sum(count * (text.count(" ") + 1) for text, count in spelled.items())
    if len(spelled) > MOST_CATEGORIES and words >= FEWEST_WORDS * spelled.total():
        return Column(name, "text")
    spelling = "." if all(isinstance(cell, NUMBERS) for cell in counts) else ""
    if {text.lower() for text in spelled} <= TRUTH.keys():
        spelling = "truth"
    # The share of rows whose value comes once estimates the chance of an unseen one (Good and Turing).
    is_closed = sum(count == 1 for count in spelled.values()) < spelled.total() / 2
    seen = "\n".join(sorted(spelled, key=lambda text: (-spelled[text], text)))
    return Column(name, "category", spelling, seen=seen, is_closed=is_closed)


def _warn_if_nearly_read(name: Any, values: list[Any], notes: list[Note]) -> None:
    for spelling in (".", ",", "day", "month"):
        read, holds = SPELLINGS[spelling]
        if np.isfinite([read(cell) for cell in values[:SAMPLE]]).mean() > 0.8:
            odd = next(cell for cell in values if not isfinite(read(cell)))
            text = f"column {name!r} is mostly {holds}, but is taken as words for {listing([odd])}"
            notes.append(Note(f"{text}; correct that, or make it a gap", (name,), warns=True))
            return
    if all(DATE_LIKE.fullmatch(str(cell)) for cell in values[:SAMPLE]):
        text = f"column {name!r} is taken as words; if {values[0]!r} is a date, write it as 2024-12-31 08:30"
        notes.append(Note(text, (name,), warns=True))


def numbers_rows(column: Column, values: Array, y: Array | None) -> bool:
    """Whether these are serial numbers, such as 17 or C-0017. None repeats, and two of three signs agree."""
    if column.kind == "category" and len(column.categories) == len(values):
        parts = [re.fullmatch(r"(\D*)(\d{1,15})", text) for text in values]
        if not all(parts) or len({part[1] for part in parts if part}) > 1:
            return False
        values = np.array([part[2] for part in parts if part], float)
    elif column.kind != "number" or column.spelling == "duration":
        return False
    if (values[:SAMPLE] % 1 != 0).any() or len(set(values[:SAMPLE])) < len(values[:SAMPLE]):
        return False
    order = np.argsort(values)
    steps = np.diff(values[order])
    if len(values) < 2 * FEWEST_TIES or not ((steps > 0) & (steps % 1 == 0)).all():
        return False
    is_named = bool(ID_NAME.search(str(column.name)))
    are_times = any(low <= values.min() and values.max() <= high for low, high in TIMES)
    are_close = not are_times and len(values) * steps.min() >= 2 * FEWEST_TIES * steps.mean()
    classes = pd.factorize(y[order])[0] if y is not None and y.ndim == 1 else np.zeros(1, int)
    sorts_classes = 0 < np.count_nonzero(np.diff(classes)) == classes.max()
    are_in_order = sorts_classes or (abs(np.diff(order)) == 1).all()
    return is_named + bool(are_close) + bool(are_in_order) >= 2
