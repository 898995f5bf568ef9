"""What the cells of a table mean: gaps, numbers in either convention, text and labels."""

import logging
import re
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import listing
from lfrac._messages import Note, option

note = logging.getLogger("lfrac").info  # what was assumed or merged
TEXT = "string[pyarrow]"
GAPS = ["", "?", "NA", "na", "N/A", "n/a", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
NUMBER_GAPS = ["-", "--", "–", "—", ".", "None", "none"]  # among words, each could be a category
TRUTH = dict.fromkeys(["yes", "y", "true", "t", "1"], 1) | dict.fromkeys(["no", "n", "false", "f", "0"], 0)
SPACERS = " '’\u00a0\u202f\u2009"
OTHER_MARK = {".": ",", ",": "."}
RESPELLINGS = {
    "^([-−+(]?)[$€£¥][ \u00a0]*|[ \u00a0]*[$€£¥]$": r"\1",
    "^[−–]": "-",
    "[ \u00a0\u202f]%$": "%",
    r"^\((.*)\)$|^(.*\d)-$": r"-\1\2",  # accountants' negatives: (5) and 5-
}


def _pattern(mark: str) -> str:
    """Numbers with this decimal mark, whose digits may be grouped as in 1,234,567 or 12,34,567."""
    grouped = [rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{2,3}})*[{gap}]\d{{3}}" for gap in (OTHER_MARK[mark], SPACERS)]
    mantissa = rf"(?:\d+|{'|'.join(grouped)})(?:[{mark}]\d*)?|[{mark}]\d+"
    return rf"[+-]?(?:{mantissa})(?:[eE][+-]?\d{{1,3}})?%?"


NUMBER = {mark: _pattern(mark) for mark in ".,"}
is_number = re.compile("|".join(NUMBER.values())).fullmatch


def first(cells: pd.Series) -> str:
    """The first of these cells, and where it is. The index holds lines, or pairs of a file and a line."""
    place = cells.index[0]
    line = f"{place[1]} of file {place[0] + 1}" if isinstance(place, tuple) else place
    return f"{listing(cells[:1].dropna().tolist())} on line {line}".lstrip()


def is_text(dtype: Any) -> bool:
    return dtype.kind not in "biuf"


def parse_columns(
    table: pd.DataFrame, words: list[str], required: bool, decimal: str | None, notes: list[Note]
) -> pd.DataFrame:
    """The columns ``words`` as text, and the others as numbers if they hold some, or are ``required`` to.

    Cells such as 1.234 take ``decimal``, or the mark that other columns show, or else ``attrs["mark"]``.
    """
    names = [name for name, dtype in table.dtypes.items() if is_text(dtype) and name not in words]
    found = {name: _find_numbers(table[name], required, notes) for name in names}
    shown = {marks for _, marks in found.values() if len(marks) == 1} or set(table.attrs.get("mark", ""))
    for name in words + names:
        cells, marks = found.get(name, (None, ""))
        if len(marks) == 2 and len(unclear := cells[cells.str.contains("[.,]")]):
            marks = decimal or "".join(shown)
            if len(marks) != 1:
                problem = "where the mark may part decimals or thousands"
                raise ValueError(
                    f"column {name!r} has {first(unclear)}, {problem}; set {option('decimal')} to '.' or ','"
                )
        if marks:
            table[name] = _to_numbers(table[name], cells, marks[0])
        else:
            table[name] = table[name].astype(TEXT).to_numpy(dtype=object, na_value=np.nan)
    numbers = table.select_dtypes([float, bool])
    is_whole = [((row == row.round()) & (abs(row) < 2**53)).all() for row in numbers.to_numpy(float).T]
    whole = numbers.loc[:, is_whole].astype(np.int64)
    return pd.concat([table.drop(columns=whole.columns), whole], axis=1)[table.columns]


def _find_numbers(column: pd.Series, required: bool, notes: list[Note]) -> tuple[pd.Series, str]:
    """A column's text without gaps and currency signs, and the decimal marks that fit it: none for words."""
    raw = column.mask(_is_stored(column), "0").astype(TEXT).dropna()
    cells = raw = raw[~raw.isin(NUMBER_GAPS)]
    if len(raw) and raw.str.fullmatch("(?i:true|false)").all():
        return (raw.str.len() == len("true")).astype(int).astype(TEXT), ".,"
    if not required and not raw.str.contains("[0-9]").any():
        return cells, ""
    for pattern, plain in RESPELLINGS.items() if raw.str.contains("[−–$€£¥%(]|-$").any() else ():
        cells = cells.str.replace(pattern, plain, regex=True)
    fits = pd.DataFrame({mark: cells.str.fullmatch(pattern) for mark, pattern in NUMBER.items()}, dtype=bool)
    marks, numbers, about = "".join(fits.columns[fits.all()]), fits.any(axis=1), f"column {column.name!r}"
    if not marks and (required or numbers.mean() >= 0.5):
        odd = raw[~fits[fits.sum().idxmax()]]
        problem = "has another decimal mark" if numbers[odd.index[0]] else "is not a finite number"
        elsewhere = f"name the column in {option('text')} or {option('drop')}"
        cure = f"correct it, name it as a gap with {option('missing')}, or {elsewhere}"
        raise ValueError(f"{about} holds numbers, but {first(odd)} {problem}; {cure}")
    if marks and not required and len(codes := raw[raw.str.fullmatch(r"0\d+|\d{19,}")]):
        text = (
            f"{about} is read as numbers, which changes {first(codes)}; {option('text')} keeps it as written"
        )
        notes.append(Note(text, (column.name,), warns=True, topic="codes"))
    numeric = raw[numbers | cells.str.match("[-+<>~]?[0-9]")]
    if not marks and (numbers.any() or len(numeric) > len(raw) / 2):
        cure = f"{option('text')} confirms, {option('missing')} names gaps"
        text = f"{about} is read as text, though it has {first(numeric)}; {cure}"
        notes.append(Note(text, (column.name,), warns=True, topic="text"))
    return cells, marks


def _is_stored(column: pd.Series) -> Array:
    """Where a column of mixed types, as a workbook's may be, holds numbers and not their spellings."""
    kinds = [isinstance(cell, Number) for cell in column] if column.dtype == object else False
    return column.notna().to_numpy() & kinds


def _to_numbers(column: pd.Series, cells: pd.Series, mark: str) -> pd.Series:
    plain = cells.str.replace(f"[{OTHER_MARK[mark]}{SPACERS}%]", "", regex=True).str.replace(mark, ".")
    stored = _is_stored(column)
    if len(cells) == len(column) and not stored.any() and cells.str.fullmatch(r"-?\d{1,18}").all():
        return plain.astype("int64[pyarrow]").astype(np.int64)  # a float would round a long id
    values = plain.astype("float64[pyarrow]").astype(float) / np.where(cells.str.endswith("%"), 100, 1)
    return values.reindex(column.index).mask(stored, column[stored].astype(float))


def label_key(label: object) -> str:
    """What the spellings of one label share: ' >50K.' and '>50k', or '+1' and '1,0'."""
    text = " ".join(str(label).replace("−", "-").split()).casefold()
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]?\d+)?", text):
        return f"{float(text.replace(',', '.')) + 0.0:.17g}"
    return text.rstrip(".") or text


def parse_labels(column: pd.Series, notes: list[Note]) -> Array:
    """Labels as numbers, booleans or text, with the spellings of one label merged."""
    codes, spellings = pd.factorize(column.astype(TEXT) if is_text(column.dtype) else column)
    keys = pd.Index([label_key(spelling) for spelling in spellings])
    classes = pd.to_numeric(keys, errors="coerce")
    if np.isfinite(classes).all():
        return classes.to_numpy()[codes]
    if set(keys) <= {"true", "false"}:
        return (keys == "true")[codes]
    plain = pd.Index([" ".join(str(spelling).split()).rstrip(".") for spelling in spellings])
    if set(keys) <= TRUTH.keys() and keys.nunique() > 2:
        classes = keys.map(TRUTH)
    else:
        classes = next(names for names in (spellings, plain, keys) if names.nunique() == keys.nunique())
    if classes.has_duplicates:
        notes.append(
            Note(f"read the labels {listing(spellings)} as {listing(classes.unique())}", (column.name,))
        )
    return classes.to_numpy()[codes]
