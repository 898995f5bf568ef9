"""Dates and durations in seconds, whatever their type and format; and the offsets of time zones."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from math import inf, nan
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lfrac._arrays import Array
from lfrac.schema.cells import as_text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
ORDERS = ["day", "month", "year"]  # which of them comes first in 01-02-03
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
NAME = rf"(?P<month>{'|'.join(MONTHS)})(?:[a-z]*(?:ary|ber)|ch|il|e|y|ust|t)?\.?"
DAY, YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
IN_ANY_ORDER = [
    r"(?P<year>\d{4})(?:[-/.年]|[년.] ?)(?P<month>\d\d?)(?:[-/.月]|[월.] ?)(?P<day>\d\d?)[.日일]?",
    rf"{DAY}[-/ ]?{NAME},?[-/ ]?{YEAR}",
    rf"{NAME}[-/ ]{DAY},?[-/ ]{YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{NAME}[-/ ]{DAY}",
    rf"{NAME}(?:-|[/ ](?=\d{{4}})){YEAR}",  # Jul-20 is how a spreadsheet writes July 2020
    r"(?P<year>(?:19|20)\d\d)(?:[-/](?=\d\d)|年|년 ?)(?P<month>\d\d?)[月월]?",
    r"(?P<month>\d\d?)[-/](?P<year>(?:19|20)\d\d)",
]
NO_VERSION = r"(?!\d\.\d+\.\d\d\b|\d+\.\d\.\d\d\b)"  # 3.1.12 is no date
IN_ONE_ORDER = {
    "day": rf"{NO_VERSION}(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{YEAR}",
    "month": rf"{NO_VERSION}(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{YEAR}",
    "year": r"(?P<year>\d\d)-(?P<month>\d\d)-(?P<day>\d\d)",
}
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
CLOCK = r"(?:(?:,? |t)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?(?P<half>[ap]m)?)?"
OFFSET = r"(?(hour) ?(?P<utc>z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?)"
DATES = {
    order: [re.compile(WEEKDAY + day + CLOCK + OFFSET) for day in (own, *IN_ANY_ORDER)]
    for order, own in IN_ONE_ORDER.items()
}
YEAR_LAST = re.compile(r"( \d\d:\d\d.*) (\d{4})$")  # as in Thu Sep 12 10:00:00 2024
is_iso = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?|\d{8}(?:T.*)?").fullmatch
DURATION = re.compile(r"(?:(-?\d+) days?,? ?\+?)?(?:(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?( ?[ap]m)?)?")
# Libraries know the rules of a zone for some years only. These are the starts of 1700 and 9999.
KNOWN_SECONDS = -8_520_336_000, 253_370_764_800


def to_datetime(cell: Any, order: str) -> datetime | None:
    """Read a tidy cell as a date. Unless ``order`` is one of ORDERS, 01/06/2023 is none."""
    if isinstance(cell, datetime):
        return cell
    text = as_text(cell)
    with suppress(ValueError):
        if is_iso(text):
            return datetime.fromisoformat(text)
    readings = {_parse(text, first) for first in ([order] if order in ORDERS else ORDERS)} - {None}
    return readings.pop() if len(readings) == 1 else None


@lru_cache(2**15)  # a fit reads each date several times
def _parse(text: str, order: str) -> datetime | None:
    text = YEAR_LAST.sub(r" \2\1", text.lower())
    with suppress(ValueError, StopIteration):
        parts = next(filter(None, (form.fullmatch(text) for form in DATES[order]))).groupdict("")
        day, month, year = parts.get("day", "1"), parts["month"], int(parts["year"])
        if month in MONTHS:
            month = str(MONTHS.index(month) + 1)
        if len(parts["year"]) == 2:
            year += 2000 if year < 69 else 1900  # as POSIX has it
        hour = _hour(int(parts["hour"] or 0), parts["half"])
        offset = parts["offset"] or (parts["utc"] and "Z")
        return datetime.fromisoformat(f"{year:04}-{month:0>2}-{day:0>2}T{hour:02}{parts['rest']}{offset}")
    return None


def _hour(hour: float, half: str) -> float:
    return hour % 12 + 12 * ("p" in half) if "m" in half else hour


def moment(cell: Any, order: str = "date") -> float:
    """Read a tidy cell as seconds since 1970. A date without a zone counts as one in UTC."""
    if (date := to_datetime(cell, order)) is None:
        return inf
    return ((date if date.tzinfo else date.replace(tzinfo=UTC)) - EPOCH) // MICROSECOND / 1e6


def duration(cell: Any, unit: str = "hours") -> float:
    """Read a tidy duration or time of day in seconds. ``unit`` is that of the 53 in 53:17."""
    if isinstance(cell, timedelta):
        return pd.Timedelta(cell) // MICROSECOND / 1e6
    if isinstance(cell, str | time) and (found := DURATION.fullmatch(text := str(cell).lower())):
        *parts, half = found.groups("0")
        days, hours, minutes, seconds = map(float, parts)
        total = duration(timedelta(days, seconds, hours=_hour(hours, half), minutes=minutes))
        return total / 60 if unit == "minutes" and text.count(":") == 1 else total
    return inf


def own_offset(cell: Any, order: str) -> float:
    """Return the seconds by which a tidy cell's clock is ahead of UTC, or NaN if it has no zone."""
    date = to_datetime(cell, order)
    return date.utcoffset().total_seconds() if date and date.tzinfo else nan  # type: ignore[union-attr]


def zone_name(zone: Any) -> str:
    """Name a time zone of any library, as "Asia/Tokyo" or "+09:00". A date without a zone has ""."""
    with suppress(ValueError):
        return pa.scalar(datetime(2000, 1, 1, tzinfo=zone)).type.tz or ""
    return "unnamed"


def utc_offsets(seconds: Array, zone: Any) -> Array:
    """Return the seconds by which the zone's clocks are ahead of UTC at these moments."""
    utc = _within_known_years(seconds)
    return (utc.tz_localize(UTC).tz_convert(zone).tz_localize(None) - utc).total_seconds().to_numpy()


def from_local(seconds: Array, zone: str) -> Array:
    """Turn the zone's clock times into UTC. An hour that autumn repeats is taken as the first."""
    local = _within_known_years(seconds)
    zoned = local.tz_localize(zone, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward")
    return seconds + (zoned.tz_convert(None) - local).total_seconds().to_numpy()


def _within_known_years(seconds: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.floor(seconds).clip(*KNOWN_SECONDS).astype("M8[s]"))
