"""A table as features on which a cut can be put in words, in terms of the table's own columns."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array, Matrix
from lfrac.adaptive.groups import sides
from lfrac.schema import Schema
from lfrac.schema.vocabulary import WORD

COMMONEST = 30  # so many of a column's categories, or of its words, can mark out a region

Feature = tuple[Array, Callable[[float], tuple[str, str]]]  # its values, and the two sides of a cut in words


def nameable(schema: Schema | None, table: Any) -> tuple[Matrix, Callable[[int, float], tuple[str, str]]]:
    """The features, and a function that names the two sides of a cut of one of them."""
    if schema is None:
        return table, lambda j, cut: sides(f"x{j}", cut)
    features = [_flag(np.zeros(len(table)), "", "")]  # in case every column is ignored
    for column, cells in zip(schema.columns, schema.conform(table, local=True), strict=True):
        name = column.name if isinstance(column.name, str) else f"x{column.name}"
        if cells is None:
            continue
        features.append(_flag(pd.isna(cells), f"{name} is known", f"{name} is missing"))
        if column.kind == "category":
            features += _categories(name, cells, list(column.categories)[:COMMONEST])
        elif column.kind == "text":
            features += _words(name, cells)
        else:
            features.append(_ranked(name, cells, column.kind == "date"))
    matrix = np.stack([values for values, _ in features], axis=1, dtype=np.float32)
    return matrix, lambda j, cut: features[j][1](cut)


def _flag(values: Array, without: str, within: str) -> Feature:
    return values, lambda cut: (without, within)


def _categories(name: str, cells: Array, values: list[Any]) -> list[Feature]:
    """Two categories that fill a column have one split. With two flags, rounding would choose its wording."""
    if len(values) == 2 and ((cells == values[0]) | (cells == values[1])).all():
        return [_flag(cells == values[1], f"{name} == {values[0]!r}", f"{name} == {values[1]!r}")]
    return [_flag(cells == one, f"{name} != {one!r}", f"{name} == {one!r}") for one in values]


def _words(name: str, cells: Array) -> list[Feature]:
    texts = [dict.fromkeys(re.findall(WORD, (cell or "").casefold())) for cell in cells]
    counts = Counter(word for text in texts for word in text)
    return [
        _flag(np.array([word in text for text in texts]), f"{name} lacks {word!r}", f"{name} has {word!r}")
        for word, _ in counts.most_common(COMMONEST)
    ]


def _ranked(name: str, cells: Array, dated: bool) -> Feature:
    """Ranks, so that a cut falls on a value of the column. Missing values come last."""
    values, ranks = np.unique(cells, return_inverse=True)

    def in_words(cut: float) -> tuple[str, str]:
        value = values[int(cut)]
        shown = repr(str(pd.Timestamp(value, unit="s"))) if dated else f"{value:.15g}"
        above = f"{name} > {shown}"
        return f"{name} <= {shown}", f"({above} or missing)" if np.isnan(values[-1]) else above

    return ranks, in_words
