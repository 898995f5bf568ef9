"""What new rows must be like: an earlier table, or the one that a model was fitted to."""

from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lfrac.datasets.cells import as_text, is_text, place, replaced
from lfrac.schema import Column
from lfrac.schema.cells import ANY_GAP, GAPS, tidy
from lfrac.schema.columns import stored
from lfrac.schema.kinds import fitting, type_column


class Template(NamedTuple):
    columns: dict[Any, Column]  # of no kind where a model does not say
    origin: dict[str, Any]  # how the first file was read
    dtypes: dict[Any, Any]  # those of a table; a model has none

    @property
    def kinds(self) -> dict[Any, str]:
        """How each column's cells are first parsed, in the terms of `cells.parse_columns`."""
        return {name: _first_kind(column) for name, column in self.columns.items()}

    def gaps(self, name: Any) -> list[str]:
        """A spelling of a gap is none where it is a category, unless only quotes told the two apart."""
        is_quoted = self.origin.get("sep") and name in self.origin["text"]
        return [gap for gap in GAPS if is_quoted or gap not in self.columns[name].categories]


def _first_kind(column: Column) -> str:
    if column.kind in ("number", "") and column.spelling != "duration":
        return column.kind
    are_stored_numbers = column.kind == "category" and column.spelling == "."
    return "any" if column.kind == "ignored" or are_stored_numbers else "text"


def template_of(like: Any) -> Template:
    """Without columns, if ``like`` has no names for them."""
    if isinstance(like, pd.DataFrame):
        origin = {"target": like.attrs.get("target")} | like.attrs.get("read_data", {})
        words = origin.get("text", ())
        columns = {
            name: _column_like(name, cells, name in words) for name, cells in pd.DataFrame(like).items()
        }
        return Template(columns, origin, like.dtypes.to_dict())
    schema = _schema_in(like)
    if hasattr(like, "fit") and not (schema or hasattr(like, "n_features_in_")):
        raise ValueError(
            f"like= takes a table or a fitted model, and this {type(like).__name__} is not fitted"
        )
    labels = {"labels": np.asarray(getattr(like, "classes_", [])).tolist()}
    if schema and schema.is_named:
        return Template({column.name: column for column in schema.columns}, labels | schema.origin, {})
    kind = "number" if hasattr(like, "coef_") else ""
    return Template({name: Column(name, kind) for name in getattr(like, "feature_names_in_", ())}, labels, {})


def _schema_in(model: Any) -> Any:
    """A model's own, or that of a pipeline's first step, or of the model in a search or a plug-in."""
    if model is None or hasattr(model, "schema_"):
        return getattr(model, "schema_", None)
    if hasattr(model, "steps"):
        is_selection = isinstance(getattr(model[0], "func", None), itemgetter)  # as `compare` makes one
        return _schema_in(model[int(is_selection)])
    return _schema_in(getattr(model, "best_estimator_", getattr(model, "estimator_", None)))


def _column_like(name: Any, column: pd.Series, is_category: bool) -> Column:
    """A table keeps its types, so that what it holds as text stays text, even if it is all digits."""
    if not is_text(getattr(column.dtype, "categories", column).dtype):
        return Column(name, "number")
    with suppress(ValueError):  # dates in doubt
        typed = type_column(name, stored(column), is_category or column.dtype == "category", True, [])
        if typed.kind != "number" or column.dtype.kind == "m":
            return replace(typed, spelling="") if typed.kind == "category" else typed
    return Column(name, "text")


def typed_like(table: pd.DataFrame, template: Template) -> pd.DataFrame:
    """With the template's types, except where that would lose a gap, a fraction or a new category."""
    typed: dict[Any, Any] = {}
    for name, own in table.dtypes.items():
        column, kind = template.columns[name], template.dtypes.get(name)
        if column.kind == "date":
            typed[name] = _dates(table[name], column, kind)
        elif column.spelling == "duration":
            seconds = column.read(table[name], lambda row: place(table.index[row]))
            typed[name] = pd.to_timedelta(seconds, "s")
        elif isinstance(kind, pd.CategoricalDtype):
            categories = kind.categories.union(table[name].dropna().unique(), sort=False)
            typed[name] = pd.Categorical(table[name], categories, kind.ordered)
        elif kind is not None and kind != own:
            with suppress(TypeError, ValueError):
                if kind.kind not in "biu" or (table[name].astype(kind) == table[name]).all():
                    typed[name] = table[name].astype(kind)
    return replaced(table, typed)


def _dates(cells: pd.Series, column: Column, kind: Any) -> Any:
    """Where the first table left the order of day and month open, the whole of this file may settle it."""
    orders = fitting(set(map(tidy, cells)) - {None, *ANY_GAP}, ["day", "month"])
    spelling = orders[0] if column.spelling == "date" and len(orders) == 1 else column.spelling
    seconds = replace(column, spelling=spelling).read(cells, lambda row: place(cells.index[row]))
    dates = pd.Series((seconds * 1e6).round().astype("M8[us]"), cells.index).dt.tz_localize("UTC")
    dates = dates.dt.tz_convert(getattr(kind, "tz", None) or column.zone or None)
    if kind is None:
        return dates
    if kind.kind == "M":
        return dates.astype(kind)
    return cells if spelling == column.spelling else as_text(dates)
