"""Any table as plain numbers, for the methods that take nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from lfrac._arrays import as_pandas
from lfrac._messages import tell
from lfrac.schema.columns import Column
from lfrac.schema.formats import cells_in
from lfrac.schema.tables import Schema, unique_names
from lfrac.schema.views import Views


@dataclass(eq=False, repr=False)
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a table of numbers, categories, text, dates and missing values into unscaled numbers.

    It reads the table as the ensemble does, and gives the features that the ensemble's trees get. A missing
    number becomes the median and a flag. A table with names comes back as a pandas DataFrame, in which each
    column of numbers keeps its name. The columns named in ``keep``, such as prices, pass unchanged.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"city": ["Oslo", "Lyon", "Oslo"], "bill": [12.5, None, 7.5]})
    >>> TableEncoder().fit_transform(table)
       bill  city_1  city_2  bill_gap
    0  12.5     1.0     0.0       0.0
    1  10.0     0.0     1.0       1.0
    2   7.5     1.0     0.0       0.0
    """

    keep: Sequence[str] = ()

    def fit(self, X: Any, y: Any = None) -> Self:
        self.schema_ = Schema.of(X, y)
        tell(self.schema_.notes)
        self.views_ = Views.of(self.schema_, X, rescale=False)
        matrix, sources = self.views_(X).dense
        self.gappy_ = np.flatnonzero(np.isnan(matrix).any(axis=0))
        self.medians_ = np.nanmedian(matrix[:, self.gappy_], axis=0)
        columns = [str(column.name) for column in self.schema_.columns]
        names = unique_names([columns[source] for source in sources])
        self.names_ = unique_names(names + [f"{names[j]}_gap" for j in self.gappy_])
        self.n_features_in_ = len(columns)
        if self.schema_.is_named:
            self.feature_names_in_ = np.array(columns, object)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = as_pandas(X)
        matrix = self.views_(X).dense.matrix
        missing = np.isnan(matrix[:, self.gappy_])
        matrix = np.hstack([matrix, missing], dtype=float)
        matrix[:, self.gappy_] = np.where(missing, self.medians_, matrix[:, self.gappy_])
        if not self.schema_.is_named:
            return matrix
        table = pd.DataFrame(matrix, X.index if hasattr(X, "iloc") else None, self.names_, copy=False)
        for name in self.keep:
            table[name] = Column(name, "number", "plain").read(cells_in(X[name]))
        return table

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.names_, object)


def typed_table(schema: Schema, X: Any, keep: Sequence[str]) -> pd.DataFrame:
    """Return X in types that say what each column is, so that any of its rows are read as all were."""
    typed: dict[int, Any] = {}
    for j, (column, values) in enumerate(zip(schema.columns, schema.conform(X, local=True), strict=True)):
        if values is None:
            typed[j] = np.asarray(X[column.name]) if column.name in keep else np.zeros(len(X))
        elif column.kind == "date":
            typed[j] = (values * 1e6).round().astype("M8[us]")
        else:
            typed[j] = values if column.kind == "number" else pd.Categorical(values)
    return pd.DataFrame(typed).set_axis([column.name for column in schema.columns], axis=1)


def column_types(X: Any) -> dict[Any, Any]:
    """Return a table's types as plain data, from which `read_data` can give them to new rows."""
    return {
        name: (dtype.categories.tolist(), bool(dtype.ordered)) if dtype == "category" else str(dtype)
        for name, dtype in (X.dtypes.items() if isinstance(X, pd.DataFrame) else ())
    }
