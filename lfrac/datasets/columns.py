"""Columns of dates, and columns that must match those of another table."""

from contextlib import suppress
from warnings import catch_warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from lfrac.datasets.cells import first, is_text


def parse_dates(column: pd.Series) -> pd.Series:
    """Dates from text, in one format. Whether the day or the month comes first is never guessed."""
    cells = column.dropna().astype(str)
    with catch_warnings(action="ignore"):
        forms = [
            "ISO8601",
            *(guess_datetime_format(cells.iloc[0], day) for day in (False, True) if len(cells)),
        ]
    readings = [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form in forms if form]
    dates = min(readings, key=lambda reading: reading.isna().sum())
    if dates.isna().any():
        raise ValueError(f"column {column.name!r} holds dates, but {first(cells[dates.isna()])} is not one")
    for other in readings if dates is not readings[0] else ():
        if other.notna().all() and len(unclear := cells[other != dates]):
            cure = "write the dates as 2024-12-31"
            raise ValueError(
                f"in column {column.name!r}, {first(unclear)} may begin with day or month; {cure}"
            )
    return dates.dt.tz_localize(None).reindex(column.index)


def text_columns(like: pd.DataFrame) -> list[str]:
    """Those that hold no numbers. Categories may be numbers."""
    kinds = {
        name: getattr(dtype, "categories", np.empty(0, object)).dtype
        for name, dtype in like.dtypes.items()
        if is_text(dtype)
    }
    return [name for name, kind in kinds.items() if is_text(kind)]


def typed_like(table: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """With the types of ``like``, except where that would lose a gap, a fraction or a new category."""
    for name, kind in like.dtypes[like.dtypes != table.dtypes].items():
        column = table[name]
        if kind.kind == "M":
            dates = parse_dates(column).dt.tz_localize("UTC")
            table[name] = dates.dt.tz_convert(getattr(kind, "tz", None)).astype(kind)
        elif isinstance(kind, pd.CategoricalDtype):
            categories = kind.categories.union(column.dropna().unique(), sort=False)
            table[name] = pd.Categorical(column, categories, kind.ordered)
        else:
            with suppress(TypeError, ValueError):
                if kind.kind not in "biu" or (column.astype(kind) == column).all():
                    table[name] = column.astype(kind)
    return table
