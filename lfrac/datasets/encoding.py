"""Turn a user's table into numbers, and point out the columns that deserve a second look."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from lfrac._checks import listing

MOST_CATEGORIES = 100  # of one column; the rarest share the last
MOST_DENSE_CELLS = 3e7
ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|index|key|row|no|nr)$)|[a-z]I[dD]$")


def make_encoder(X: Any) -> ColumnTransformer | None:
    """An unfitted transformer that fills gaps and encodes text; None if X has neither."""
    if not isinstance(X, pd.DataFrame):
        return None
    numbers, text = X.select_dtypes("number"), X.select_dtypes(exclude="number")
    if len(infinite := numbers.columns[np.isinf(numbers).any()]):
        raise ValueError(f"infinite values in {listing(infinite)}; correct them, or use --drop")
    if not text.shape[1] and not numbers.isna().any(axis=None):
        return None
    fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=2, max_categories=MOST_CATEGORIES
    )
    dense = len(X) * text.nunique().clip(upper=MOST_CATEGORIES).sum() <= MOST_DENSE_CELLS
    numeric = (
        fill if dense else make_pipeline(fill, StandardScaler())
    )  # a sparse result cannot be centred later
    parts = [
        ("numbers", numeric, make_column_selector(dtype_include="number")),
        ("text", one_hot, make_column_selector(dtype_exclude="number")),
    ]
    return ColumnTransformer(parts, sparse_threshold=0 if dense else 1)


def treatment(X: pd.DataFrame) -> Iterator[str]:
    """What the encoder will do to X, a sentence each."""
    numbers, text = X.select_dtypes("number"), X.select_dtypes(exclude="number")
    for part, how in ((numbers, "imputed by the median, and flagged"), (text, "kept as a category")):
        if (gaps := part.isna().sum()).any():
            yield f"gaps in {listing(gaps.index[gaps > 0], 8)} ({gaps.sum():,} in all) are {how}"
    if text.shape[1]:
        yield f"text in {listing(text, 8)} is one-hot encoded"
    if len(many := text.columns[text.nunique() > MOST_CATEGORIES]):
        yield f"in {listing(many, 8)}, all but the {MOST_CATEGORIES - 1} commonest values share one category"


def suspects(X: pd.DataFrame, y: np.ndarray) -> Iterator[str]:
    """A sentence for each column that looks like an id, or like a copy of the labels (0 and 1)."""
    for name, column in X.items():
        if _is_id(str(name), column):
            yield f"{listing([name])} looks like an id; if it is one, leave it out with --drop"
        elif _gives_away(column, y):
            yield (
                f"{listing([name])} looks like a copy of the target: alone it separates the classes; "
                "if it is unknown when you predict, leave it out with --drop"
            )


def _is_id(name: str, column: pd.Series) -> bool:
    values = column.dropna()
    if len(values) < 20 or values.nunique() < 0.95 * len(values):
        return False
    if not pd.api.types.is_numeric_dtype(values):
        return True
    counts_up = values.is_monotonic_increasing or float(values.max() - values.min()) < 1.5 * len(values)
    return bool((values % 1 == 0).all() and (counts_up or ID_NAME.search(name)))


def _gives_away(column: pd.Series, y: np.ndarray) -> bool:
    """Whether the column's order, its gaps, or the other rows of equal value tell the class."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    positives, negatives = (np.bincount(codes, y == label)[codes] - (y == label) for label in (1, 0))
    right = np.where(y == 1, positives > negatives, negatives > positives)
    if min(right[y == 1].mean(), right[y == 0].mean()) >= 0.98:
        return True
    guesses = [column.isna()]
    if pd.api.types.is_numeric_dtype(column):
        guesses.append(column.fillna(column.median()))
    return any(abs(roc_auc_score(y, guess) - 0.5) >= 0.498 for guess in guesses)
