"""From any table to numbers, by skrub, and from those to what each member of an ensemble can take."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, get_tags

from lfrac import _checks as checks
from lfrac._arrays import Array, Matrix
from lfrac.tuning.fitting import fit_each


def is_numeric(X: Any) -> bool:
    """Whether X needs no encoder: a matrix, or a table whose columns are all plain numbers."""
    if not hasattr(X, "columns"):
        return sparse.issparse(X) or X.dtype.kind in "biuf"
    return all(str(kind).lower().startswith(("int", "uint", "float", "bool")) for kind in X.dtypes)


def fit_encoders(X: Any, parts: list[Array], seed: int, n_jobs: int | None) -> list[Any]:
    """An encoder for each part of the rows, or None if X needs none. It sees no label.

    A few categories become one-hot columns, other text the main axes of its character n-grams, and a date
    its parts.
    """
    if is_numeric(X):
        return [None] * len(parts)
    from skrub import DatetimeEncoder, StringEncoder, TableVectorizer

    text = StringEncoder(random_state=seed)
    encoder = TableVectorizer(high_cardinality=text, datetime=DatetimeEncoder(add_weekday=True))
    return fit_each(
        [clone(encoder) for _ in parts], [X] * len(parts), np.zeros(len(X)), parts, [{}] * len(parts), n_jobs
    )


def encode_each(encoders: list[Any], X: Any) -> list[Matrix]:
    """What each encoder makes of X: numbers, with NaN for gaps."""
    if encoders[0] is not None:
        return [_encode(encoder, X) for encoder in encoders]
    options = {
        "accept_sparse": "csr",
        "dtype": [np.float64, np.float32],
        "ensure_all_finite": sparse.issparse(X) or "allow-nan",
    }
    return [check_array(X, input_name="X", **options)] * len(encoders)


def _encode(encoder: Any, X: Any) -> Matrix:
    """A category that the encoder has not seen is none of those that it has."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Found unknown categories")
        table = encoder.transform(X)
    numbers = np.asarray(table.to_numpy(), np.float32)
    if len(infinite := np.flatnonzero(np.isinf(numbers).any(axis=0))):
        raise ValueError(
            f"X contains infinity in {checks.listing(table.columns[j] for j in infinite.tolist())}."
        )
    return numbers


def reads_tables(model: Any) -> bool:
    """Whether a member begins by encoding the table itself, and so must be given it as it is."""
    if isinstance(model, list):
        return any(map(reads_tables, model))
    first = model[0] if isinstance(model, Pipeline) else None
    return isinstance(first, ColumnTransformer) or type(first).__module__.startswith("skrub")


def with_gaps_filled(model: Any) -> Any:
    """The model, behind an imputer unless it takes NaN itself."""
    if reads_tables(model) or get_tags(model).input_tags.allow_nan:
        return model
    return Pipeline([("fill", SimpleImputer(keep_empty_features=True)), ("model", model)])
