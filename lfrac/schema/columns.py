"""A column's kind and spelling, and how any later column is read by them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import listing, warn
from lfrac.schema.cells import ANY_GAP, EXACT, number, plain_number, spell, tidy, truth
from lfrac.schema.times import duration, moment, moments

# For each spelling, the reader of a cell, and what the column is said to hold.
SPELLINGS: dict[str, tuple[Callable[[Any], float], str]] = {
    "plain": (plain_number, "finite numbers, written as 1250.5"),
    ".": (number, "finite numbers with a decimal point"),
    ",": (partial(number, mark=","), "finite numbers with a decimal comma"),
    "truth": (truth, "numbers, or yes and no"),
    "duration": (duration, "durations or times of day"),
    "date": (moment, "dates that leave no doubt of day or month, such as 2024-12-31"),
    "day": (partial(moment, order="day"), "dates with the day first"),
    "month": (partial(moment, order="month"), "dates with the month first"),
}
NEARLY_ALL = 0.9  # so large a share of unseen categories draws a warning,
FEWEST_UNSEEN = 10  # if they are at least so many


def stored(column: Any) -> Any:
    """A column of pandas, polars or numpy as an array of numbers or of objects, or as a DatetimeIndex."""
    kind = column.dtype
    if not hasattr(kind, "kind"):  # polars
        is_whole = kind.is_integer() and not column.null_count() and "128" not in str(kind)
        return (
            column.to_numpy()
            if is_whole or kind.is_float()
            else np.fromiter(column.to_list(), object, len(column))
        )
    if isinstance(kind, pd.StringDtype):  # the quickest way, which matters for a single row
        return np.fromiter(column.array, object, 1) if len(column) == 1 else column.to_numpy(object)
    if isinstance(kind, pd.DatetimeTZDtype) or (isinstance(kind, np.dtype) and kind.kind == "M"):
        return pd.DatetimeIndex(getattr(column, "array", column))
    if isinstance(kind, np.dtype) and kind.kind in "biufO":
        return column if isinstance(column, np.ndarray) else column.to_numpy()
    if isinstance(kind, np.dtype):
        return np.fromiter(column, object, len(column))
    if kind.kind == "f" or (kind.kind in "biu" and not column.hasnans):
        return column.to_numpy(na_value=nan) if kind.kind == "f" else column.to_numpy()
    return np.asarray(column.array.astype(object))


@dataclass(frozen=True)
class Column:
    name: str | int
    kind: str  # "number", "category", "text", "date" or "ignored"
    spelling: str = ""  # a key of SPELLINGS; a category has one if all its values were numbers or truths
    zone: str = ""  # of dates that come without one
    seen: str = ""  # the categories, one a line and the commonest first; as one string they are cheap to save
    is_closed: bool = False  # whether most new rows should have one of those

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self)  # without what is cached

    @cached_property
    def categories(self) -> dict[str, int]:
        """Each category's rank by its frequency, from 0."""
        return {text: rank for rank, text in enumerate(self.seen.splitlines())}

    def read(self, column: Any, place: Callable[[int], str] = "at position {}".format) -> Array:
        """Floats with NaN for gaps, or for categories and text, strings with None."""
        cells = stored(column)
        if self.kind in ("category", "text"):
            return self._read_words(cells)
        if self.kind == "date" and cells.dtype.kind == "M":
            return moments(cells, self.zone)
        if self.kind == "number" and self.spelling != "duration" and cells.dtype.kind in "biuf":
            values = cells.astype(float, copy=False)
        else:
            values = np.array(self._each(self._read_number, cells), float)
        if (odd := np.isinf(values)).any():
            row = int(odd.argmax())
            found = f"{listing([spell(tidy(cells[row]))])} {place(row)}"
            if cells.dtype.kind == "f" and np.isinf(cells[row]):
                found += f". Replace the infinity in {self.name!r} by a number or a gap"
            raise ValueError(f"column {self.name!r} holds {SPELLINGS[self.spelling][1]}, but has {found}")
        return values

    def _each(self, read: Callable[[Any], Any], cells: Any) -> list[Any]:
        try:
            return list(map(cache(read) if len(cells) > 1 else read, cells))
        except TypeError as error:
            raise TypeError(f"column {self.name!r} must hold single values ({error})") from None

    def _read_number(self, cell: Any) -> float:
        """Infinity stands for a cell that cannot be read."""
        if (cell := tidy(cell)) is None or cell in ANY_GAP:
            return nan
        read: Any = SPELLINGS[self.spelling][0]
        value = read(cell, zone=self.zone) if self.zone else read(cell)
        return np.inf if isnan(value) else value

    def _read_words(self, cells: Any) -> Array:
        words = self._each(self._read_word, cells)
        if self.is_closed and len(words) >= FEWEST_UNSEEN:
            unseen = [word for word in words if word is not None and word not in self.categories]
            if len(unseen) >= max(FEWEST_UNSEEN, NEARLY_ALL * (len(words) - words.count(None))):
                warn(
                    f"nearly all values of column {self.name!r} were not seen in training: it has "
                    f"{listing(dict.fromkeys(unseen), 3)}, and had {listing(self.categories, 3)}",
                )
        return np.array(words, object)

    def _read_word(self, cell: Any) -> str | None:
        """A value that was seen stays as it is. Any other may be another spelling of one that was."""
        hash(cell)  # a list or a record is no value
        if (cell := tidy(cell)) is None:
            return None
        if (text := spell(cell)) in self.categories:
            return text
        if text in ANY_GAP:
            return None
        keys = (
            self._keys(text, by_value=bool(self.spelling) or not isinstance(cell, str)) if self.seen else []
        )
        return next((self._by_key[key] for key in keys if key in self._by_key), text)

    def _keys(self, text: str, by_value: bool) -> list[str | float]:
        """What the spellings of a category share. 0420 is the number 420, but is not the text 420."""
        value = SPELLINGS[self.spelling or "."][0](text) if by_value else nan
        loose = re.sub(r"^(-?\d+)\.0$", r"\1", text.casefold())
        return [loose, value] if abs(value) < EXACT else [loose]

    @cached_property
    def _by_key(self) -> dict[str | float, str]:
        pairs = [(key, text) for text in self.categories for key in self._keys(text, by_value=True)]
        counts = Counter(key for key, _ in pairs)
        return {key: text for key, text in pairs if counts[key] == 1}
