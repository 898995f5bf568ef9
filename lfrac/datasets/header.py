"""Find the header among the first rows of a text file or a sheet, and columns by their names."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from types import SimpleNamespace as Options
from typing import Any
from unicodedata import normalize

import numpy as np

from lfrac._messages import note
from lfrac.datasets.unpacking import check_size
from lfrac.schema.cells import NUMBER

Rows = Iterator[tuple[int, list[Any]]]  # each row's line and cells
Head = dict[int, list[str]]  # the first rows by their lines, as tidy text
HEAD_ROWS = 200  # so many decide the separator and the header
is_number = re.compile("|".join(form.pattern for form in NUMBER.values())).fullmatch


def tidy_name(name: object) -> str:
    return "" if name is None else " ".join(str(name).split())


def fold(name: object) -> str:
    return normalize("NFC", tidy_name(name)).casefold()


def among(name: object, names: Iterable[Any]) -> bool:
    """Tell whether a name is one of these, in any case and spacing."""
    return name is not None and fold(name) in map(fold, names)


def head_of(rows: Rows, options: Options) -> Head:
    return {
        line: list(map(tidy_name, cells)) for line, cells in islice(rows, HEAD_ROWS + (options.header or 0))
    }


def names_a_column(row: list[str], options: Options) -> bool:
    """Tell whether a row has the name of the target, or that of the first column that new rows need."""
    return any(among(name, row) for name in [options.target, *options.needed[:1]])


def find_header(head: Head, options: Options) -> tuple[int, list[str]]:
    """Return the line and names of the first row that is as full as a table's, or of one with the target."""
    rows = {line: list(filter(None, cells)) for line, cells in head.items() if any(cells)}
    if not rows:
        raise ValueError("it is empty")
    line = options.header
    if line is None:
        typical = np.median([len(row) for row in rows.values() if len(row) > 1] or [1])
        full = [line for line, row in rows.items() if len(row) > typical / 2]
        naming = {tuple(rows[line]): line for line in reversed(full) if names_a_column(rows[line], options)}
        # A header may have two rows. More with the target's name, or any with a number, are rows of data.
        is_header = 0 < len(naming) <= 2 and not any(is_number(cell) for row in naming for cell in row)
        line = naming[max(reversed(naming), key=len)] if is_header else full[0]
        if all(map(is_number, rows[line])):
            raise ValueError(f"line {line} has numbers, not names; set header= to its line, or to 0 for none")
    if line and line not in rows:
        raise ValueError(f"header= is {line}, but no row begins on that line")
    if line == max(rows):
        raise ValueError(f"it has no rows below the header on line {line}")
    if line > min(rows):
        note(f"took line {line} as the header and skipped the text above it")
    names = head[line] if line else [""] * max(map(len, head.values()))
    check_size(columns=len(names))
    return line, names
