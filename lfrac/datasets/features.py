"""From a table of cells to X. The schema decides what is a number; the rest stays text."""

from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace as Options
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import listing
from lfrac._messages import note
from lfrac.datasets.cells import stripped
from lfrac.schema import Column
from lfrac.schema.cells import EXACT, MISSING, number
from lfrac.schema.formats import NUMBER_FORMATS, Place, cells_in, describe_odd
from lfrac.schema.kinds import other_column
from lfrac.schema.numerals import find_numbers
from lfrac.schema.tables import cells_of

WORDS = pd.Series([""]).dtype  # what pandas itself gives to text: "str" from release 3 on, and object before


def first_rows(
    table: pd.DataFrame, layout: dict[str, Any], options: Options
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return X, and what a later file needs to be read in the same way."""
    X, marks = _typed(table, options.text, layout, options)
    if len(empty := X.columns[X.isna().all()]):
        note(f"dropped the empty columns {listing(empty)}", *empty)
    if (X := X.drop(columns=empty)).empty:
        raise ValueError("it has no column of features; if it should, set sep=")
    origin = {key: vars(options)[key] for key in ("text", "missing", "encoding", "sheet")}
    origin["sep"] = layout.get("sep")
    origin["decimal"] = decimal = options.decimal or next(iter(marks.values()), "")
    origin["marks"] = {name: mark for name, mark in marks.items() if mark != decimal}
    origin["header"] = 0 if options.header == 0 else None  # titles come and go
    return X, origin


def new_rows(table: pd.DataFrame, layout: dict[str, Any], options: Options) -> pd.DataFrame:
    """Return X in the types of ``like``."""
    # Yes and no are categories, though their format is one of numbers.
    words = [
        name
        for name, column in options.columns.items()
        if column.format not in NUMBER_FORMATS or (column.kind, column.format) == ("category", "truth")
    ]
    X, _ = _typed(table, words, layout, options)
    return pd.DataFrame(
        {name: _typed_like(values, _places(table), options) for name, values in X.items()}, X.index
    )


def _typed(
    table: pd.DataFrame, words: list[Any], layout: dict[str, Any], options: Options
) -> tuple[pd.DataFrame, dict[Any, str]]:
    """Return the table as numbers and text, and the decimal marks that its columns have."""
    cells = dict(zip(table, cells_of(table), strict=True))
    # The marks of the first file hold for a later one with the same separator.
    first = options.origin if options.origin.get("sep") == layout.get("sep") else {}
    marks = dict.fromkeys(cells, options.decimal) if options.decimal else first.get("marks", {})
    untyped = {name: cells[name] for name in cells if name not in words}
    found = find_numbers(untyped, marks, first.get("decimal") or layout["mark"], _places(table))
    columns = {}
    for name in cells:
        if name in found:
            values, mark, _ = found[name]
            if (is_odd := np.isinf(values)).any():
                problem = describe_odd(name, mark or ".", cells[name], is_odd, _places(table))
                note(f"{problem}, taken as missing; see missing=, text= and header=", name, warns=True)
                values = np.where(is_odd, np.nan, values)
            for marker in options.missing:  # -999 may also be stored as a number, or written as -999.0
                values = np.where(values == number(marker), np.nan, values)
            columns[name] = _as_integers(values, cells[name])
        elif (stored := table[name].infer_objects()).dtype.kind in "mM":
            columns[name] = stored
        elif options.columns:
            columns[name] = as_words(table[name], set(MISSING).difference(options.columns[name].categories))
        else:
            columns[name] = as_words(table[name], [] if name in words else MISSING)
    return pd.DataFrame(columns, table.index), {name: one.mark for name, one in found.items() if one.mark}


def as_words(cells: pd.Series, missing: Any) -> pd.Series:
    """Return text with NaN for missing values."""
    text = stripped(cells)
    return text.astype(WORDS).mask(text.isin(["", *missing]))


def _as_integers(values: Array, cells: Any) -> Any:
    """Return integers if all values are whole. Floats would round long ids, so those are read again."""
    if (values[:100] % 1 > 0).any():
        return values
    if not (abs(values) >= EXACT).any():
        return values.astype(np.int64) if (values == values.round()).all() else values
    with suppress(ValueError):
        whole = stripped(pd.Series(cells)).mask(np.isnan(values)).astype("int64[pyarrow]").astype("Int64")
        return whole.array if whole.hasnans else whole.to_numpy(np.int64)
    return values


def _typed_like(values: pd.Series, place: Place, options: Options) -> Any:
    """Give a column the type of ``like``, except where that would lose a missing value or a fraction."""
    column, dtype = options.columns[values.name], options.dtypes.get(values.name)
    if column.kind == "date":
        return _dates(values, column, dtype, place)
    if column.kind == "number" and values.dtype.kind not in "if":  # codes, yes and no, or else an error
        values = pd.Series(column.read(cells_in(values), place=place), values.index)
        if column.format not in NUMBER_FORMATS:
            values = pd.to_timedelta(values, "s")
    if dtype is None:
        return values
    if dtype == "category":
        new = pd.Index(values.dropna().unique()).difference(dtype.categories)
        if "has_fixed_categories" not in options.origin:
            return pd.Categorical(values, [*dtype.categories, *new], dtype.ordered)
        if len(new):
            note(
                f"the model knows no {listing(new)} in {column.name!r}, so they are taken as missing",
                warns=True,
            )
        values = values.mask(values.isin(new))
    with suppress(TypeError, ValueError):
        if dtype.kind not in "biu" or (values.astype(dtype) == values).all():
            return values.astype(dtype)
    return values


def _dates(values: pd.Series, column: Column, dtype: Any, place: Place) -> pd.Series:
    """Where the first table left the order of day and month open, the whole of this file may settle it."""
    format = column.format
    with suppress(ValueError):
        if format == "date" and (own := other_column(column.name, cells_in(values), False)).kind == "date":
            format = own.format
    zone = getattr(dtype, "tz", None)
    seconds = replace(column, format=format).read(cells_in(values), not zone, place)
    dates = pd.Series((seconds * 1e6).round().astype("M8[us]"), values.index).dt.tz_localize(zone and "UTC")
    if dtype is None:
        return dates
    return values if dtype.kind != "M" and format == column.format else dates.astype(dtype)


def _places(table: pd.DataFrame) -> Place:
    return lambda row: place(table.index[row])


def place(line: Any) -> str:
    """Say where a row is. A table's index holds lines, or pairs of a file and a line."""
    return f"on line {line[1]} of file {line[0] + 1}" if isinstance(line, tuple) else f"on line {line}"
