"""What new rows must be like: an earlier table, or the one that a model was fitted to."""

from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lfrac._arrays import as_pandas, is_table
from lfrac.schema import Column
from lfrac.schema.kinds import other_column
from lfrac.schema.tables import cells_of


class Template(NamedTuple):
    columns: dict[Any, Column]  # of no kind where a model does not say
    origin: dict[str, Any]  # how the first file was read
    dtypes: dict[Any, Any]  # where they are known


def template_of(like: Any) -> Template:
    """Return a template, which has no columns if ``like`` has no names for them."""
    if is_table(like):
        table = as_pandas(like)
        origin = {"target": table.attrs.get("target")} | table.attrs.get("read_data", {})
        columns = {
            name: _column_like(name, cells, origin)
            for name, cells in zip(table, cells_of(table), strict=True)
        }
        return Template(columns, origin, table.dtypes.to_dict())
    schema = _schema_in(like)
    if hasattr(like, "fit") and not (schema or hasattr(like, "n_features_in_")):
        raise ValueError(
            f"like= takes a table or a fitted model, and this {type(like).__name__} is not fitted"
        )
    labels = {"labels": np.asarray(getattr(like, "classes_", [])).tolist()}
    if schema and schema.is_named:
        return Template({column.name: column for column in schema.columns}, labels | schema.origin, {})
    if types := getattr(like, "_column_types", None):
        empty = {
            name: pd.Categorical([], *kind) if isinstance(kind, tuple) else pd.array([], kind)
            for name, kind in types.items()
        }
        return template_of(pd.DataFrame(empty))._replace(origin=labels | {"has_fixed_categories": True})
    kind = "number" if hasattr(like, "coef_") else ""
    names = getattr(like, "feature_names_in_", ())
    return Template({name: Column(name, kind, "plain") for name in names}, labels, {})


def _schema_in(model: Any) -> Any:
    """Return a model's schema, or that of a pipeline's first step, or of the model in a search or plug-in."""
    if model is None or hasattr(model, "schema_"):
        return getattr(model, "schema_", None)
    if hasattr(model, "steps"):
        is_selection = isinstance(getattr(model[0], "func", None), itemgetter)  # as `compare` makes one
        return _schema_in(model[int(is_selection)])
    return _schema_in(getattr(model, "best_estimator_", getattr(model, "estimator_", None)))


def _column_like(name: Any, cells: Any, origin: dict[str, Any]) -> Column:
    """A table keeps its types, so that what it holds as text stays text, even if it is all digits."""
    if getattr(cells, "categories", cells).dtype.kind in "biuf":
        return Column(name, "number", "plain")
    if cells.dtype.kind == "m":
        return Column(name, "number", "duration")
    with suppress(ValueError):  # dates in doubt
        column = other_column(name, cells, cells.dtype == "category" or name in origin.get("text", ()))
        if column.kind != "number":
            return column
    return Column(name, "text")
