"""One cell as a date or as a duration, in seconds, whatever its type and spelling."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from lfrac.schema.cells import spell

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
NAME = rf"(?P<month>{'|'.join(MONTHS)})(?:[a-z]*(?:ary|ber)|ch|il|e|y|ust|t)?\.?"
DAY, YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
DAYS = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?!\d\.\d+\.\d\d\b|\d+\.\d\.\d\d\b)(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{YEAR}",  # not 3.1.12
    rf"{DAY}[-/ ]?{NAME},?[-/ ]?{YEAR}",
    rf"{NAME}[-/ ]{DAY},?[-/ ]{YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{NAME}[-/ ]{DAY}",
    rf"{NAME}[-/ ](?P<year>\d{{4}})",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
]
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
CLOCK = r"(?:(?:,? |t)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?(?P<half>[ap]m)?)?"
OFFSET = r"(?(hour) ?(?P<utc>z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?)"
DATES = [re.compile(WEEKDAY + day + CLOCK + OFFSET) for day in DAYS]
YEAR_LAST = re.compile(r"( \d\d:\d\d.*) (\d{4})$")  # as in Thu Sep 12 10:00:00 2024
is_iso = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?|\d{8}(?:T.*)?").fullmatch
DURATION = re.compile(r"(?:(-?\d+) days?,? ?\+?)?(?:(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?")


def moment(cell: Any, order: str = "", zone: str = "") -> float:
    """A tidy cell as seconds since 1970; NaN if it is no date.

    ``order`` is "day" or "month", whichever comes first in 01/06/2023; without it, that date is NaN.
    ``zone`` is the time zone of a date that has none, and by default UTC.
    """
    if not isinstance(cell, datetime):
        text = cell if isinstance(cell, str) else spell(cell)
        orders = [order] if order or is_iso(text) else ["day", "month"]
        readings = {_parse(text, first) for first in orders} - {None}
        if len(readings) != 1:
            return nan
        cell = readings.pop()
    if cell.tzinfo is None and zone:
        return moments(pd.DatetimeIndex([cell]), zone)[0]
    return ((cell if cell.tzinfo else cell.replace(tzinfo=UTC)) - EPOCH) // MICROSECOND / 1e6


def moments(dates: pd.DatetimeIndex, zone: str = "") -> np.ndarray:
    """As `moment`, for stored dates. An hour that a change of the clocks repeats is taken as the first."""
    if dates.tz is None and zone:
        dates = dates.tz_localize(zone, ambiguous=np.ones(len(dates), bool), nonexistent="shift_forward")
    return (dates.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _parse(text: str, order: str) -> datetime | None:
    with suppress(ValueError):
        if is_iso(text):
            return datetime.fromisoformat(text)
    text = YEAR_LAST.sub(r" \2\1", text.lower())
    with suppress(ValueError, StopIteration):
        parts = next(filter(None, (form.fullmatch(text) for form in DATES))).groupdict("")
        day, month = parts.get("day", "1"), parts.get("month", "")
        if "first" in parts:
            day, month = (parts["first"], parts["second"])[:: 1 if order == "day" else -1]
        month = str(MONTHS.index(month) + 1) if month in MONTHS else month
        year = int(parts["year"])
        if len(parts["year"]) == 2:
            year += 2000 if year < 69 else 1900  # as POSIX has it
        hour = int(parts["hour"] or 0)
        if parts["half"]:
            hour = hour % 12 + 12 * (parts["half"] == "pm")
        offset = parts["offset"] or ("Z" if parts["utc"] else "")
        return datetime.fromisoformat(f"{year:04}-{month:0>2}-{day:0>2}T{hour:02}{parts['rest']}{offset}")
    return None


def duration(cell: Any) -> float:
    """A tidy cell such as 08:30 or "2 days 01:00:00" in seconds; NaN if it is no duration or time of day."""
    if isinstance(cell, timedelta):
        return pd.Timedelta(cell) // MICROSECOND / 1e6
    if isinstance(cell, str | time) and (found := DURATION.fullmatch(str(cell))):
        days, hours, minutes, seconds = map(float, found.groups("0"))
        return duration(timedelta(days, seconds, hours=hours, minutes=minutes))
    return nan
