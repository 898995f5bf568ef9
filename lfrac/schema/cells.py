"""One cell as a missing value, as a number or as text, whatever its type and format.

Every function that reads a cell as a number returns infinity for a cell that it cannot read.
"""

import re
from datetime import date
from decimal import Decimal
from math import inf, isfinite
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from lfrac._checks import TRUTH

NUMBERS: Any = (int, float, Decimal, np.bool_, Real)
MISSING = [
    "",
    "?",
    "NA",
    "na",
    "N/A",
    "n/a",
    "n.a.",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NaT",
    "NULL",
    "null",
    "\\N",
]
# These further ones are missing values among numbers and dates. Among words, they may be categories.
ANY_MISSING = {*MISSING, "-", "--", "–", "—", ".", "None", "none"}
EXACT = 2**53  # floats tell all whole numbers apart up to here
SPACERS = " '’"
OTHER_MARK = {".": ",", ",": "."}
CURRENCY = (
    r"(?:(?:US|R|C|A|HK)?\$|[€£¥￥₹₩₽₺₪฿₫円元원]|zł|Kč|kr\.?|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|KRW"
    r"|BRL|MXN|RUB|TRY|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|RON|HKD|SGD|TWD|THB|IDR|MYR|PHP|VND|AED|SAR|ILS|NGN|EGP)"
)
REWRITES = {
    "(?i)^true$": "1",
    "(?i)^false$": "0",
    f"^([-−+(]?){CURRENCY} ?| ?{CURRENCY}$| (?=%$)": r"\1",
    "^[−–－]": "-",
    "．": ".",
    "％": "%",
    r"^\((.*)\)$|^(.*\d)-$": r"-\1\2",  # accountants' negatives: (5) and 5-
}


def _pattern(mark: str) -> re.Pattern[str]:
    """Match numbers with this decimal mark, whose digits may be grouped as in 1,234,567 or 12,34,567."""
    grouped = [rf"[1-9]\d{{0,2}}(?:[{sep}]\d{{2,3}})*[{sep}]\d{{3}}" for sep in (OTHER_MARK[mark], SPACERS)]
    mantissa = rf"(?:\d+|{'|'.join(grouped)})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[+-]?(?:{mantissa})(?:[eE][+-]?\d{{1,3}})?%?")


NUMBER = {mark: _pattern(mark) for mark in ".,"}
TO_PLAIN = {mark: str.maketrans(mark, ".", f"{OTHER_MARK[mark]}{SPACERS}%") for mark in ".,"}


def tidy(cell: Any) -> Any:
    """Return None for a missing value, and text with single spaces and in one Unicode form."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return normalize("NFC", " ".join(cell.split())) or None
    if cell is pd.NA or cell != cell:
        return None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return pd.Index([cell])[0]
    return cell.start_time if isinstance(cell, pd.Period) else cell


def as_text(cell: Any) -> str:
    """Return the text of a tidy cell, which is the same for 7, 7.0 and "7"."""
    if isinstance(cell, NUMBERS):
        is_whole = isfinite(cell) and cell == int(cell)
        return str(int(cell)) if is_whole else repr(float(str(cell)))
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, date) else str(cell)


def number(cell: Any, mark: str = ".") -> float:
    """Read a tidy cell as a number, with this decimal mark if it is text."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, NUMBERS) else inf
    for pattern, plain in () if NUMBER[mark].fullmatch(cell) else REWRITES.items():
        cell = re.sub(pattern, plain, cell)
    if not NUMBER[mark].fullmatch(cell):
        return inf
    return float(cell.translate(TO_PLAIN[mark])) / (100 if cell[-1] == "%" else 1)


def plain_number(cell: Any) -> float:
    """Read a number where no text has shown the decimal mark. So 1,250 is in doubt, and 1,250.5 is not."""
    return inf if "," in str(cell) and isfinite(number(cell, ",")) else number(cell)


def truth(cell: Any) -> float:
    """Read a number, where yes is 1 and no is 0."""
    return TRUTH.get(str(cell).lower(), number(cell))
