"""One cell as a gap, as a number or as text, whatever its type and spelling."""

import re
from datetime import date
from decimal import Decimal
from math import inf, isfinite, nan
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from lfrac._checks import TRUTH

NUMBERS: Any = (int, float, Decimal, np.bool_, Real)
GAPS = ["", "?", "NA", "na", "N/A", "n/a", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"]
ANY_GAP = {*GAPS, "-", "--", "–", "—", ".", "None", "none"}  # among words, the further ones may be categories
EXACT = 2**53  # floats tell all whole numbers apart up to here
SPACERS = " '’"
OTHER_MARK = {".": ",", ",": "."}
RESPELLINGS = {
    "(?i)^true$": "1",
    "(?i)^false$": "0",
    "^([-−+(]?)[$€£¥] ?| ?[$€£¥]$": r"\1",
    "^[−–]": "-",
    " %$": "%",
    r"^\((.*)\)$|^(.*\d)-$": r"-\1\2",  # accountants' negatives: (5) and 5-
}


def _pattern(mark: str) -> re.Pattern[str]:
    """Numbers with this decimal mark, whose digits may be grouped as in 1,234,567 or 12,34,567."""
    grouped = [rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{2,3}})*[{gap}]\d{{3}}" for gap in (OTHER_MARK[mark], SPACERS)]
    mantissa = rf"(?:\d+|{'|'.join(grouped)})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[+-]?(?:{mantissa})(?:[eE][+-]?\d{{1,3}})?%?")


NUMBER = {mark: _pattern(mark) for mark in ".,"}
TO_PLAIN = {mark: str.maketrans(mark, ".", f"{OTHER_MARK[mark]}{SPACERS}%") for mark in ".,"}
needs_respelling = re.compile(r"[−–$€£¥%(]|-$|[eE]$").search
is_padded = re.compile(r"0\d+").fullmatch


def tidy(cell: Any) -> Any:
    """None for a missing value, text with single spaces and in one Unicode form, and all else as it is."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return normalize("NFC", " ".join(cell.split())) or None
    if cell is pd.NA or cell != cell:
        return None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return pd.Timestamp(cell) if cell.dtype.kind == "M" else pd.Timedelta(cell)
    return cell.start_time if isinstance(cell, pd.Period) else cell


def spell(cell: Any) -> str:
    """The text of a tidy cell, which is the same for 7, 7.0 and "7"."""
    if isinstance(cell, NUMBERS):
        is_whole = isfinite(cell) and cell == int(cell)
        return str(int(cell)) if is_whole else repr(float(str(cell)))
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, date) else str(cell)


def _respell(text: str) -> str:
    for pattern, plain in RESPELLINGS.items() if needs_respelling(text) else ():
        text = re.sub(pattern, plain, text)
    return text


def number(cell: Any, mark: str = ".") -> float:
    """A tidy cell as a number, with this decimal mark if it is text; NaN if it is no finite number."""
    value = nan
    if isinstance(cell, str):
        if NUMBER[mark].fullmatch(text := _respell(cell)):
            value = float(text.translate(TO_PLAIN[mark])) / (100 if text[-1] == "%" else 1)
    elif isinstance(cell, NUMBERS):
        value = float(cell)
    return value if abs(value) < inf else nan


def plain_number(cell: Any) -> float:
    """With a decimal point, where no text has shown the mark. So 1,250 is in doubt, and 1,250.5 is not."""
    is_unclear = isinstance(cell, str) and "," in cell and isfinite(number(cell, ","))
    return nan if is_unclear else number(cell)


def truth(cell: Any) -> float:
    """As a number, where yes is 1 and no is 0."""
    return TRUTH.get(cell.lower(), number(cell)) if isinstance(cell, str) else number(cell)
