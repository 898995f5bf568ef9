"""Columns of dates, and columns that must match those of another table."""

from warnings import catch_warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from lfrac.datasets.cells import first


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
