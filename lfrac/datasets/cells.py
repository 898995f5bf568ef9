"""What the cells of a table mean: gaps, numbers in either convention, text and labels."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from lfrac._checks import listing
from lfrac.datasets.unpacking import option

TEXT = "string[pyarrow]"
GAPS = ["", "?", "NA", "na", "N/A", "n/a", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
NUMBER_GAPS = ["-", "--", "–", "—", ".", "None", "none"]  # among words, each could be a category
TRUTH = dict.fromkeys(["yes", "y", "true", "t", "1"], 1) | dict.fromkeys(["no", "n", "false", "f", "0"], 0)
SPACERS = " '’\u00a0\u202f\u2009"
OTHER_MARK = {".": ",", ",": "."}
RESPELLINGS = [
    ("^([-−+(]?)[$€£¥][ \u00a0]*|[ \u00a0]*[$€£¥]$", r"\1"),
    ("^[−–]", "-"),
    ("[ \u00a0\u202f]%$", "%"),
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),  # accountants' negatives: (5) and 5-
]


class Caution(str):
    """A note that ``read_data`` also raises as a warning, since the result may not be what was meant."""


def _pattern(decimal: str) -> str:
    """Numbers with this decimal mark, whose digits may be grouped as in 1,234,567 or 12,34,567."""
    grouped = [
        rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{2,3}})*[{gap}]\d{{3}}" for gap in (OTHER_MARK[decimal], SPACERS)
    ]
    mantissa = rf"(?:\d+|{'|'.join(grouped)})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"[+-]?(?:{mantissa})(?:[eE][+-]?\d{{1,3}})?%?"


NUMBER = {mark: _pattern(mark) for mark in ".,"}


def is_number(cell: str) -> bool:
    return any(re.fullmatch(pattern, cell) for pattern in NUMBER.values())


def place(cells: pd.Series) -> str:
    """Where the first of these cells is. A table's index is (file, line), and a lone file has no name."""
    file, line = cells.index[0]
    return f"line {line} of {file}" if file else f"line {line}"


def parse_columns(
    table: pd.DataFrame, text: Collection[str], decimal: str | None, usual: str, notes: list[str]
) -> pd.DataFrame:
    """Turn columns of strings into numbers, or into text with NaN gaps.

    A column such as 1.234, 5.678 fits either decimal mark. It takes ``decimal``, or else the mark that the
    other columns show, or else the ``usual`` one of the file's format, or else it is an error.
    """
    found = {
        name: _find_numbers(table[name], notes)
        for name in table
        if name not in text and table[name].dtype == TEXT
    }
    shown = set(decimal or "") or {marks for _, marks in found.values() if len(marks) == 1} or set(usual)
    columns = {}
    for name, column in table.items():
        cells, marks = found.get(name, (column, ""))
        if len(marks) == 2 and len(unclear := cells[cells.str.contains("[.,]")]):
            example = f"{unclear.iloc[0]!r} on {place(unclear)}"
            if len(shown) != 1:
                raise ValueError(
                    f"column {name!r} has {example}, where the mark may be a decimal or a thousands "
                    f"separator; set {option('decimal')} to '.' or ','"
                )
            (marks,) = shown
            if not decimal and OTHER_MARK[marks] in unclear.iloc[0]:
                notes.append(f"column {name!r}: read {example} as thousands; see {option('decimal')}")
        if name in text or (column.dtype == TEXT and not marks):
            columns[name] = column.astype(TEXT).to_numpy(dtype=object, na_value=np.nan)
            continue
        numbers = _to_float(cells, marks[0]).reindex(table.index) if marks else column
        values = numbers.to_numpy(dtype=float, na_value=np.nan)
        whole = ((values == values.round()) & (abs(values) < 2**53)).all()
        columns[name] = values.astype(int) if whole else values
    return pd.DataFrame(columns)


def _find_numbers(column: pd.Series, notes: list[str]) -> tuple[pd.Series, str]:
    """A column's cells without gaps and currency signs, and the decimal marks that fit: none for text."""
    raw = column[column.notna() & ~column.isin(NUMBER_GAPS)]
    cells = raw
    if raw.str.contains("[−–$€£¥%(]|-$").any():
        for pattern, plain in RESPELLINGS:
            cells = cells.str.replace(pattern, plain, regex=True)
    if len(raw) and raw.str.fullmatch("(?i:true|false)").all():
        return (raw.str.len() == 4).astype(int).astype(TEXT), ".,"
    fits = {mark: cells.str.fullmatch(pattern).astype(bool) for mark, pattern in NUMBER.items()}
    if len(raw) and (fitting := "".join(mark for mark in fits if fits[mark].all())):
        return cells, fitting
    numbers = fits["."] | fits[","]
    if numbers.mean() >= 0.5:
        odd = raw[~fits[max(fits, key=lambda mark: fits[mark].sum())]]
        problem = "has another decimal mark" if numbers[odd.index[0]] else "is not a finite number"
        raise ValueError(
            f"column {column.name!r} holds numbers, but {listing(odd[:1])} on {place(odd)} {problem}; "
            f"correct it, name it as a gap with {option('missing')}, or name the column in "
            f"{option('text')} or {option('drop')}"
        )
    numeric = raw[numbers | cells.str.match("[-+<>~]?[0-9]").astype(bool)]
    if numbers.any() or len(numeric) > len(raw) / 2:
        notes.append(
            Caution(
                f"column {column.name!r} is read as text, though it has cells such as {listing(numeric[:1])} "
                f"on {place(numeric)}; {option('text')} confirms that, {option('missing')} names gaps"
            )
        )
    return cells, ""


def _to_float(cells: pd.Series, decimal: str) -> pd.Series:
    plain = cells.str.replace(f"[{OTHER_MARK[decimal]}{SPACERS}%]", "", regex=True).str.replace(decimal, ".")
    return plain.astype("float64[pyarrow]").astype(float) / np.where(cells.str.endswith("%"), 100, 1)


def label_key(label: object) -> str:
    """What the spellings of one label share: ' >50K.' and '>50k', or '+1' and '1,0'."""
    text = " ".join(str(label).replace("−", "-").split()).casefold()
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]?\d+)?", text):
        return f"{float(text.replace(',', '.')) + 0.0:.17g}"
    return text.rstrip(".") or text


def parse_labels(column: pd.Series, notes: list[str]) -> np.ndarray:
    """Labels as numbers, booleans or text, with the spellings of one label merged."""
    codes, spellings = pd.factorize(column.astype(TEXT))
    keys = [label_key(spelling) for spelling in spellings]
    classes: list[Any]
    if all(is_number(key) for key in keys):
        numbers = pd.to_numeric(keys, errors="coerce")
        if np.isfinite(numbers).all():
            return numbers[codes]
    if set(keys) <= {"true", "false"}:
        return np.array([key == "true" for key in keys])[codes]
    if set(keys) <= TRUTH.keys() and len(set(keys)) > 2:
        classes = [TRUTH[key] for key in keys]
    elif len(set(keys)) == len(keys):
        classes = list(spellings)
    else:
        classes = [" ".join(spelling.split()).rstrip(".") for spelling in spellings]
        classes = classes if len(set(classes)) == len(set(keys)) else keys
    if len(set(classes)) < len(classes):
        notes.append(f"read the labels {listing(spellings)} as {listing(dict.fromkeys(classes))}")
    return np.array(classes, dtype=object if isinstance(classes[0], str) else int)[codes]


def match_label(text: str, y: np.ndarray) -> Any:
    """The class in ``y`` that a user means by ``text``.

    >>> match_label("YES", np.array(["no", "yes"])), match_label("1.0", np.array([False, True]))
    ('yes', True)
    """
    classes, key = pd.unique(np.asarray(y)).tolist(), label_key(text)
    same = [label for label in classes if label_key(label) == key]
    if not same and key in TRUTH and all(label_key(label) in TRUTH for label in classes):
        same = [label for label in classes if TRUTH[label_key(label)] == TRUTH[key]]
    if len(same) != 1:
        raise ValueError(f"no one class is called {text!r}; the labels are {listing(classes)}")
    return same[0]
