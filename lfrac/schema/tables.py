"""The schema of a table."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import listing
from lfrac._messages import Note
from lfrac.schema.columns import Column, stored
from lfrac.schema.kinds import numbers_rows, type_column


@dataclass(frozen=True)
class Schema:
    """What each column of a training table is, and how later tables are read. It is plain data.

    >>> schema = Schema.of(pd.DataFrame({"bill": [12.5, 7.0], "day": ["1970-01-02", "1970-01-03"]}))
    >>> schema.conform(pd.DataFrame({"day": ["2 Jan 1970"], "bill": ["$2,450.10"]}))
    [array([2450.1]), array([86400.])]
    """

    columns: list[Column]
    notes: list[Note]  # what was assumed or left out; `tell` logs them or warns
    is_named: bool  # or else the columns go by position
    origin: dict[str, Any]  # how `read_data` read the table, if it did

    @classmethod
    def of(cls, table: Any, y: Any = None) -> "Schema":
        """From a DataFrame of pandas or polars, or a 2-D array. ``y`` helps to spot row numbers."""
        names, given = _split(table)
        if not given or not len(given[0]):
            raise ValueError(f"X must have rows and columns, but has shape {np.shape(table)}.")
        origin = deepcopy(getattr(table, "attrs", {}).get("read_data", {}))
        cells = [stored(column) for column in given]
        is_typed = any(column.dtype.kind in "iuf" for column in cells)
        notes: list[Note] = []
        columns, blank, serial = [], [], []
        for j, name in enumerate(names or range(len(given))):
            is_category = _is_categorical(given[j].dtype) or name in origin.get("text", ())
            column = type_column(name, cells[j], is_category, is_typed, notes)
            values = column.read(cells[j])
            if (values == values[0]).all() or pd.isna(values).all():
                blank.append(j)
            elif numbers_rows(column, values, None if y is None else np.asarray(y)):
                serial.append(j)
            columns.append(column)
        if len(blank) + len(serial) == len(columns):
            serial = []  # then the user can only mean them as features
        why = "which number the rows; to keep one, give it as dates or fractions"
        for places, reason, warns in [(blank, "which are empty or constant", False), (serial, why, True)]:
            if left_out := tuple(columns[j].name for j in places):
                notes.append(Note(f"left out the columns {listing(left_out)}, {reason}", left_out, warns))
            for j in places:
                columns[j] = Column(columns[j].name, "ignored")
        return cls(columns, notes, names is not None, origin)

    def conform(self, table: Any) -> list[Array | None]:
        """Each column's values as `Column.read` gives them, or None if it is ignored.

        Columns are found by name, and further ones are passed over. The arrays may be views of the table.
        """
        names, given = _split(table)
        own = [column.name for column in self.columns]
        if names is None or not self.is_named:
            if len(given) != len(own):
                raise ValueError(
                    f"X has {len(given)} features, but the model is expecting {len(own)} features."
                )
        elif names != own:
            found = dict(zip(_numbered(names), given, strict=True))
            given = [found.get(key) for key in _numbered(own)]
        pairs = list(zip(self.columns, given, strict=True))
        if lost := [column.name for column, cells in pairs if cells is None and column.kind != "ignored"]:
            raise ValueError(f"X lacks the columns {listing(lost)}; it has {listing(names or ())}.")
        return [None if column.kind == "ignored" else column.read(cells) for column, cells in pairs]


def _split(table: Any) -> tuple[list[Any] | None, list[Any]]:
    """The names, if there are any, and the columns."""
    if isinstance(table, pd.DataFrame):
        names = [name if type(name) is int else str(name) for name in table.columns.tolist()]
        bare = pd.DataFrame(table) if table.attrs else table  # pandas would copy them for each column
        return names, [column for _, column in bare.items()]
    if hasattr(table, "get_columns"):  # polars
        return table.columns, table.get_columns()
    array = np.asarray(table, object if isinstance(table, list | tuple) else None)
    if array.ndim != 2:
        raise ValueError(f"X must be a table or a 2-D array, but has shape {array.shape}. Reshape your data.")
    return None, list(array.T)


def _numbered(names: list[Any]) -> list[tuple[str, int]]:
    """Columns of one name are matched in their order."""
    counts: Counter[str] = Counter()
    keys = []
    for name in map(str, names):
        keys.append((name, counts[name]))
        counts[name] += 1
    return keys


def _is_categorical(kind: Any) -> bool:
    return str(kind).lower().startswith(("categor", "enum", "dictionary"))
