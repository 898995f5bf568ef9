"""A column's kind and format, and how any later column is read by them."""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import warn
from lfrac._migrations import Migrated
from lfrac.schema.cells import ANY_MISSING, EXACT, as_text
from lfrac.schema.formats import FORMATS, Cells, Place, as_texts, at_position, describe_odd, map_cells, parse
from lfrac.schema.times import from_local, own_offset, utc_offsets, zone_name


@dataclass(frozen=True)
class Column(Migrated):
    name: str | int
    kind: str  # "number", "category", "text", "date" or "ignored"
    format: str = ""  # a key of FORMATS; a category has one if all its values were numbers or truths
    odd: list[str] = field(default_factory=list)  # cells that training took for missing values
    zone: str = ""  # of dates that come without one; by default UTC
    clock: str = "UTC"  # the zone in which hours and weekdays are taken; if empty, each date's own
    seen: str = ""  # the categories, one a line and the commonest first; as one string they are cheap to save
    is_closed: bool = False  # whether most new rows should have one of those
    is_full: bool = False  # whether few values were missing
    limits: tuple[float, ...] = ()  # the least and the greatest number, and the median size

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self)  # without what is cached

    @cached_property
    def categories(self) -> dict[str, int]:
        """Each category's rank by its frequency, from 0."""
        return {text: rank for rank, text in enumerate(self.seen.splitlines())}

    def read(self, cells: Cells, local: bool = False, place: Place = at_position) -> Array:
        """Return floats with NaN for missing values or, for categories and text, strings with None.

        Dates are seconds since 1970: in UTC, or if ``local``, by the column's clock.
        """
        if self.kind in ("category", "text"):
            return map_cells(self._read_word, cells, object, None)
        values = parse(cells, self.format)
        if (is_odd := np.isinf(values)).any():
            values = np.where(is_odd, nan, values)
            if (is_new := is_odd & ~pd.Index(as_texts(cells)).isin(self.odd)).any():
                problem = describe_odd(self.name, self.format, cells, is_new, place)
                if not self.odd:
                    raise ValueError(f"{problem}. Replace such cells, and any infinity, or make them missing")
                warn(f"{problem}, taken as missing")  # where training had odd cells, there will be others
        if self.zone not in ("", "UTC"):
            values = np.where(np.isnan(self._own_offsets(cells)), from_local(values, self.zone), values)
        if not local or self.clock == "UTC":
            return values
        return values + (
            utc_offsets(values, self.clock) if self.clock else np.nan_to_num(self._own_offsets(cells))
        )

    def _own_offsets(self, cells: Cells) -> Array:
        if zone := cells.dtype.kind == "M" and pd.DatetimeIndex(cells).tz:
            return utc_offsets(parse(cells, "date"), zone_name(zone) or zone)
        return map_cells(partial(own_offset, order=self.format), cells)

    def _read_word(self, cell: Any) -> str | None:
        """A value that was seen stays as it is. Any other may be another way to write one that was."""
        if (text := as_text(cell)) in self.categories:
            return text
        if text in ANY_MISSING:
            return None
        keys = self._keys(text, bool(self.format) or not isinstance(cell, str)) if self.seen else []
        return next((self._by_key[key] for key in keys if key in self._by_key), text)

    def _keys(self, text: str, by_value: bool) -> list[str | float]:
        """Return what all ways to write a category share. 0420 is the number 420, but not the text 420."""
        value = FORMATS[self.format or "."][0](text) if by_value else nan
        loose = re.sub(r"^(-?\d+)\.0$", r"\1", text.casefold())
        return [loose, value] if abs(value) < EXACT else [loose]

    @cached_property
    def _by_key(self) -> dict[str | float, str]:
        pairs = [(key, text) for text in self.categories for key in self._keys(text, by_value=True)]
        counts = Counter(key for key, _ in pairs)
        return {key: text for key, text in pairs if counts[key] == 1}
