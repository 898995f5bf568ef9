"""From files to one table of cells, as they are written: nothing here decides what a column holds."""

from collections.abc import Collection, Iterable
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace as Options
from typing import Any

import pandas as pd

from lfrac._checks import listing
from lfrac._messages import note
from lfrac.datasets.binary import read_parquet, read_workbook
from lfrac.datasets.delimited import TEXT, read_delimited
from lfrac.datasets.header import among, tidy_name
from lfrac.datasets.libsvm import is_libsvm
from lfrac.datasets.unpacking import decode, unpacked


def content_of(path: Path, options: Options) -> pd.DataFrame | bytes:
    """Return a file's table of cells, whose index holds the lines; or the text of a LIBSVM file."""
    with unpacked(path) as file:
        if (start := file.peek()).startswith(b"\xd0\xcf\x11\xe0"):
            raise ValueError("it is an old .xls workbook, or has a password; save it as xlsx or CSV")
        if start.startswith(b"PAR1") and b"\0" in start:
            table = read_parquet(file)
        elif start.startswith(b"PK\3\4"):
            table = read_workbook(file, options)
        else:
            data = decode(file, options.encoding, options.origin.get("encoding"))
            if not options.sep and is_libsvm(data):
                return data
            table = read_delimited(data, options)
    layout, table.attrs = table.attrs, {}  # pandas would copy them with every step
    layout["names"] = list(map(tidy_name, table))
    table = _records(table, layout["names"], options)
    table.columns, table.attrs = _own_names(layout["names"], options), layout
    return table


def _own_names(given: list[str], options: Options) -> pd.Index:
    """Give each column a name of its own. One without a name is called by its position."""
    names = pd.Series([name or str(j) for j, name in enumerate(given, start=1)])
    while (again := names.duplicated()).any():
        if among(options.target, names[again]):
            raise ValueError(f"two columns are called {options.target!r}; rename one of them")
        note(f"numbered further columns called {listing(names[again])}")
        names[again] += "." + names.groupby(names).cumcount()[again].astype(str)
    return pd.Index(names)


def _records(table: pd.DataFrame, names: list[str], options: Options) -> pd.DataFrame:
    """Drop copies of the header, and empty rows. Among new rows those count, so that predictions line up."""
    empty = rows_of(table, table.index, repeat([""]))
    if len(headers := rows_of(table, table.index, zip(names)).difference(empty)):
        note(f"skipped copies of the header on lines {listing(headers)}")
    if options.needed:
        padding = empty[empty > table.index.difference(empty).max()]  # as spreadsheets leave it
        empty = padding if len(padding) > 1 else empty[:0]
        if len(empty):
            note(f"dropped the rows of empty cells below line {empty[0] - 1}", warns=True)
    return without_rows(table, headers.union(empty))


def rows_of(table: pd.DataFrame, lines: pd.Index, allowed: Iterable[Collection[str]]) -> pd.Index:
    """Return those of the lines on which each cell is one of the texts that are allowed in its column."""
    for (_, column), texts in zip(table.items(), allowed, strict=False):
        if lines.empty:
            break
        lines = lines[stripped(column.reindex(lines)).isin(texts).to_numpy()]
    return lines


def without_rows(table: Any, lines: pd.Index) -> Any:
    return table.drop(index=lines) if len(lines) else table  # pandas would copy all for nothing


def stripped(column: pd.Series) -> pd.Series:
    """Return the cells as text without surrounding spaces, and empty where they hold nothing."""
    return column.astype(TEXT).fillna("").str.strip()


def stacked(tables: list[Any]) -> pd.DataFrame:
    """Put the files' rows below each other. The index of several holds pairs of a file and a line."""
    if any(isinstance(table, bytes) for table in tables):
        raise ValueError("a LIBSVM file has no named columns to match, or for drop= or text=")
    if any(set(table) != set(tables[0]) for table in tables):
        raise ValueError("the files do not have the same columns")
    return pd.concat(tables, keys=range(len(tables))) if len(tables) > 1 else tables[0]
