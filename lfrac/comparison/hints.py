"""What there is to say of a table's columns: how they are encoded, and which deserve a second look."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import listing
from lfrac._messages import option
from lfrac.schema import Schema
from lfrac.schema.kinds import ID_NAME

FEWEST_IDS = 20  # a column of fewer values is taken for a category
TREATMENTS = {
    "category": "the categories in {} become flags",
    "text": "text in {} is encoded by its words",
    "date": "dates in {} become their parts, such as the month and the weekday",
}


def is_text(dtype: np.dtype) -> bool:
    return dtype.kind not in "biuf"


def hints(table: pd.DataFrame, y: Array, schema: Schema, grouped: bool, timed: bool) -> Iterator[str]:
    """A sentence each. The table has the types of the schema."""
    if (gaps := table.isna().sum()).any():
        where = f"{listing(gaps.index[gaps > 0])} ({gaps.sum():,} in all)"
        yield f"gaps in {where} become the median and a flag, or among text a category"
    names = {kind: [column.name for column in schema.columns if column.kind == kind] for kind in TREATMENTS}
    yield from (text.format(listing(names[kind])) for kind, text in TREATMENTS.items() if names[kind])
    if (dates := names["date"]) and not timed:
        yield f"{dates[0]!r} holds dates; if the model is for later rows, split by it with {option('time')}"
    classes = [y == label for label in pd.unique(y)[1:]] if y.ndim == 1 else []
    cures = {
        "an id": "if it is one, leave it out",
        "a repeated id": "if it is one, "
        + ("leave it out" if grouped else f"split by it with {option('groups')}"),
        "a copy of the target": "if it is unknown when you predict, leave it out",
    }
    for (name, values), column in zip(table.items(), schema.columns, strict=True):
        if column.kind in ("number", "category") and (kind := _looks_like(str(name), values, classes)):
            yield f"{listing([name])} looks like {kind}; {cures[kind]}"


def _looks_like(name: str, column: pd.Series, classes: list[Array]) -> str:
    """``classes`` marks the rows of each class but one."""
    values = column.dropna()
    distinct = values.nunique()
    may_be_id = is_text(values.dtype) or bool((values % 1 == 0).all())
    is_named = bool(ID_NAME.search(name))
    if may_be_id and distinct >= max(FEWEST_IDS, 0.95 * len(values)) and (is_named or _is_serial(values)):
        return "an id"
    if classes and all(_separates(column, rows) for rows in classes):
        return "a copy of the target"
    tells = bool(classes) and all(_equal_values_agree(column, rows) for rows in classes)
    if may_be_id and distinct >= FEWEST_IDS and (is_named or tells or _is_code(values)):
        return "a repeated id"
    if tells:
        return "a copy of the target"
    return "a repeated id" if may_be_id and is_named and 2 < distinct < len(values) else ""


def _is_serial(values: pd.Series) -> bool:
    if is_text(values.dtype):
        return True
    return values.is_monotonic_increasing or float(values.max() - values.min()) < 1.5 * len(values)


def _is_code(values: pd.Series) -> bool:
    """Such as C-1042."""
    return is_text(values.dtype) and bool(values[:99].astype(str).str.fullmatch(r"\S*\d\S*").all())


def _equal_values_agree(column: pd.Series, positive: Array) -> bool:
    """Whether the other rows of equal value tell a row's class."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    alike, unlike = (np.bincount(codes, rows)[codes] - rows for rows in (positive, ~positive))
    right = np.where(positive, alike > unlike, unlike > alike)
    return min(right[positive].mean(), right[~positive].mean()) >= 0.98


def _separates(column: pd.Series, positive: Array) -> bool:
    """Whether the column's gaps, or its numbers, have a ROC AUC next to 0 or 1."""
    guesses = [column.isna()] if is_text(column.dtype) else [column.isna(), column.astype(float).fillna(0)]
    ranks = (guess.rank().to_numpy() for guess in guesses)
    return any(abs(rank[positive].mean() - rank[~positive].mean()) >= 0.498 * len(rank) for rank in ranks)
