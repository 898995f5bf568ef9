"""The schema of a table."""

from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array, as_pandas
from lfrac._checks import listing, warn
from lfrac._messages import Note, gathered_notes, note
from lfrac.schema.columns import Column
from lfrac.schema.drift import FEWEST, describe_drift, with_usual_values
from lfrac.schema.formats import Cells, cells_in
from lfrac.schema.kinds import number_column, numbers_rows, other_column
from lfrac.schema.numerals import find_numbers

MOST_DRIFTS = 10  # that one warning describes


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
        """Type a table of pandas, polars or Arrow, or a 2-D array. ``y`` helps to spot row numbers."""
        names, given = _split(table)
        if not given or not len(given[0]):
            raise ValueError(f"X must have rows and columns, but has shape {np.shape(table)}.")
        origin = deepcopy(getattr(table, "attrs", {}).get("read_data", {}))
        with gathered_notes() as notes:
            columns = _typed_columns(names or list(range(len(given))), given, origin)
            _leave_out_useless(columns, given, y)
        return cls(columns, notes, names is not None, origin)

    def conform(self, table: Any, local: bool = False) -> list[Array | None]:
        """Return each column's values as `Column.read` gives them, or None if it is ignored.

        Columns are found by name, and further ones are passed over. The arrays may be views of the table.
        A column that is nothing like its training values draws a warning.
        """
        names, given = _split(table)
        own = [column.name for column in self.columns]
        if names is not None and self.is_named and names != own:
            found = dict(zip(unique_names(map(str, names)), given, strict=True))
            given = list(map(found.get, unique_names(map(str, own))))
        if len(given) != len(own):
            raise ValueError(f"X has {len(given)} features, but the model is expecting {len(own)} features.")
        read: list[Array | None] = []
        drifts = []
        for column, cells in zip(self.columns, given, strict=True):
            if column.kind == "ignored":
                read.append(None)
                continue
            if cells is None:
                raise ValueError(f"X lacks the columns {column.name!r}; it has {listing(names or ())}.")
            read.append(values := column.read(cells, local))
            if len(values) >= FEWEST and (drift := describe_drift(column, values)):
                drifts.append(drift)
        if drifts:
            warn("; ".join(drifts[:MOST_DRIFTS]))
        return read


def _typed_columns(names: list[Any], given: list[Cells], origin: dict[str, Any]) -> list[Column]:
    """Decide the kind and the format of each column."""
    columns = dict(zip(unique_names(names), given, strict=True))
    untyped = {
        key: cells
        for key, cells in columns.items()
        if cells.dtype != "category" and key not in origin.get("text", ())
    }
    with gathered_notes() if origin else nullcontext():  # `read_data` has said all that already
        numbers = find_numbers(untyped, {}, None)
    return [
        number_column(name, cells, numbers[key])
        if key in numbers
        else other_column(name, cells, key not in untyped)
        for name, (key, cells) in zip(names, columns.items(), strict=True)
    ]


def _leave_out_useless(columns: list[Column], given: list[Cells], y: Any) -> None:
    """Mark constant columns and row numbers as ignored, and let the others remember their usual values."""
    constant, serial = [], []
    for j, column in enumerate(columns):
        values = column.read(given[j])
        if (values == values[0]).all() or pd.isna(values).all():
            constant.append(j)
        else:
            columns[j] = with_usual_values(column, values)
            if numbers_rows(column, values, np.asarray(y)):
                serial.append(j)
    if len(constant + serial) == len(columns):
        serial = []  # then the user can only mean them as features
    why = "which number the rows; to keep one, give it as dates or fractions"
    for places, reason in [(constant, "which are empty or constant"), (serial, why)]:
        if names := [columns[j].name for j in places]:
            note(f"left out the columns {listing(names)}, {reason}", *names, warns=places is serial)
        for j in places:
            columns[j] = Column(columns[j].name, "ignored")


def as_numbers(values: Any, name: str) -> Array:
    """Read numbers or dates, in any type or format, as floats with NaN for missing values."""
    cells = cells_in(pd.DataFrame({name: values})[name])
    if numbers := find_numbers({name: cells}, {}, None).get(name):
        return Column(name, "number", numbers.mark or ".").read(cells)
    column = other_column(name, cells, is_category=False)
    return (column if column.kind in ("number", "date") else Column(name, "date", "date")).read(cells)


def _split(table: Any) -> tuple[list[Any] | None, list[Cells]]:
    """Return the names, if there are any, and the columns."""
    table = as_pandas(table)
    if isinstance(table, pd.DataFrame):
        names = [name if type(name) is int else str(name) for name in table.columns.tolist()]
        columns = cells_of(table)
    else:
        array = np.asarray(table, object if isinstance(table, list | tuple) else None)
        if array.ndim != 2:
            raise ValueError(
                f"X must be a table or a 2-D array, but has shape {array.shape}. Reshape your data."
            )
        names, columns = None, list(array.T)
    for j, cells in enumerate(columns):
        try:
            set(cells if cells.dtype == object else ())
        except TypeError as error:
            raise TypeError(
                f"column {names[j] if names else j!r} must hold single values ({error})"
            ) from None
    return names, columns


def cells_of(table: pd.DataFrame) -> list[Cells]:
    bare = pd.DataFrame(table)  # without attrs, which pandas would copy for each column
    return [cells_in(column) for _, column in bare.items()]


def unique_names(names: Iterable[Any]) -> list[Any]:
    """Add _1, _2 and so on to a name that comes more than once."""
    totals, seen, unique = Counter(names := list(names)), Counter[Any](), []
    for name in names:
        seen[name] += 1
        unique.append(f"{name}_{seen[name]}" if totals[name] > 1 else name)
    return unique
