"""What the methods are compared on: the rows, what goes with each, the encoder, and the splits."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.datasets.cells import TRUTH, is_text, label_key
from lfrac.datasets.columns import parse_dates
from lfrac.metrics.base import Metric
from lfrac.metrics.constraints import Constraint
from lfrac.metrics.targets import named_label

FOLDS = 5
MOST_CODES = 100  # one-hot columns for a column of codes; the rarest share the last


class Split(NamedTuple):
    train: Array
    test: Array


@dataclass
class Problem:
    X: Any
    y: Array
    metric: Metric
    pos_label: Any  # None for more classes
    constraints: list[Constraint]
    per_row: dict[str, Array]  # whichever of sample_weight, groups and sensitive_features are given
    seed: int
    encoder: Any = None  # unfitted; None if X is numbers without gaps
    work: float = 0.0  # a rough measure of what one fit costs


def positive_class(y: Array, metric: Metric, pos_label: Any) -> tuple[Any, str]:
    """The positive one of two classes, and a remark if it was a guess. None if there are more."""
    labels = checks.distinct(y) if y.ndim == 1 else []
    fractions = any(isinstance(label, float) and label % 1 for label in labels)
    if len(labels) == 1 or (len(labels) > 2 and (fractions or len(labels) > len(y) / 2)):
        found = f"{len(labels)} distinct values: {checks.listing(labels)}"
        raise ValueError(f"the target must have two classes, or more with several rows each, but has {found}")
    if len(labels) != 2:
        if pos_label is not None:
            raise ValueError("pos_label= is for two classes, and the target has more")
        return None, ""
    if (named := named_label(metric, labels, pos_label)) is not None:
        return checks.positive_label(labels, named), ""
    truths = [TRUTH.get(label_key(label)) for label in labels]
    if checks.conventional(labels) or set(truths) == {0, 1}:
        return labels[truths.index(1)], ""
    rarer = checks.rarer_label(labels, float(np.mean(y == labels[1])))
    return rarer, "; it is the rarer, and pos_label= names the other"


def make_encoder(X: Any, table: pd.DataFrame, keep_names: bool, seed: int) -> Any:
    """What turns X, of which ``table`` is a view in pandas, into numbers without gaps; None if it is that."""
    fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    if sparse.issparse(X):
        return fill if np.isnan(X.data).any() else None
    floats = table.select_dtypes(float)
    if len(infinite := floats.columns[np.isinf(floats).any()]):
        raise ValueError(f"infinite values in {checks.listing(infinite)}; correct them, or leave them out")
    words = [name for name, dtype in table.dtypes.items() if is_text(dtype) and dtype.kind != "M"]
    if not any(map(is_text, table.dtypes)) and not table.isna().any(axis=None):
        return None
    if not any(map(is_text, table.dtypes)) and not keep_names:
        return fill
    from skrub import DatetimeEncoder, StringEncoder, TableVectorizer

    # skrub would read codes such as "0420" as numbers.
    numeric = [
        name for name in words if pd.to_numeric(table[name].dropna()[:99], errors="coerce").notna().all()
    ]
    codes = [name for name in numeric if table[name].dropna()[:99].map(type).eq(str).all()]
    one_hot = OneHotEncoder(sparse_output=False, handle_unknown="ignore", max_categories=MOST_CODES)
    return TableVectorizer(
        numeric=fill,
        low_cardinality=one_hot,
        high_cardinality=StringEncoder(random_state=seed),
        datetime=make_pipeline(DatetimeEncoder(add_weekday=True), SimpleImputer(keep_empty_features=True)),
        specific_transformers=[(one_hot, codes)] if codes else (),
    )


def measure_work(encoded: Any) -> float:
    """The stored cells, and more if a Hessian is wide."""
    rows, columns = encoded.shape
    cells = encoded.nnz if sparse.issparse(encoded) else rows * columns
    return (cells + 10 * rows) * (1 + min(columns, 500) / 100)


def make_splits(problem: Problem, cv: Any, count: int | None, time: Any) -> tuple[list[Split], str]:
    """The splits, and a word for their kind. Without ``count``, larger data gets fewer."""
    y, groups = problem.y, problem.per_row.get("groups")
    if cv is not None and time is not None:
        raise ValueError("cv= and time= both say how to split; give one of them")
    if cv is not None and not isinstance(cv, Integral):
        made = check_cv(cv, y, classifier=True).split(problem.X, y, groups)
        rows = np.arange(len(y))
        return [Split(rows[train], rows[test]) for train, test in islice(made, count)], "given"
    folds = FOLDS if cv is None else int(cv)
    checks.whole(folds, "cv", 2)
    if count is None:
        is_repeated = problem.work < 4e5 and cv is None and groups is None and time is None
        count = 2 * folds if is_repeated else folds
        count = 3 if problem.work >= 3e7 and cv is None else count
    if time is not None:
        return list(_forward_splits(time, count, groups)), "forward in time"
    strata = checks.codes(y, "y", len(y))[1] if y.ndim == 1 else np.zeros(len(y), int)
    folds = min(
        folds, np.bincount(strata).min() if problem.pos_label is not None else np.bincount(strata).max()
    )
    with warnings.catch_warnings(action="ignore"):  # that a class has fewer rows than there are folds
        repeats = -(-count // folds)
        if groups is None:
            splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=problem.seed)
            return [Split(*pair) for pair in islice(splitter.split(strata, strata), count)], "stratified"
        return list(islice(_grouped_splits(strata, groups, folds, repeats, problem.seed), count)), "grouped"


def _grouped_splits(strata: Array, groups: Array, folds: int, repeats: int, seed: int) -> Iterator[Split]:
    """A split that a later repeat makes again is left out, as it would pass for further evidence."""
    ids, group = checks.codes(groups, "groups", len(strata))
    if len(ids) < 3:
        raise ValueError(f"groups= needs at least 3 groups, but has {len(ids)}")
    seen = set()
    for repeat in range(repeats):
        splitter = StratifiedGroupKFold(
            min(folds, len(ids)), shuffle=True, random_state=(seed + repeat) % 2**32
        )
        for train, test in splitter.split(strata, strata, group):
            if len(test) and test.tobytes() not in seen:
                seen.add(test.tobytes())
                yield Split(train, test)


def _forward_splits(time: Any, count: int, groups: Array | None) -> Iterator[Split]:
    """The later half of the rows is tested in blocks, each by all that is earlier and of other groups."""
    column = pd.Series(np.asarray(time), index=range(1, len(time) + 1), name=getattr(time, "name", "time"))
    if column.isna().any():
        raise ValueError(f"time= has {column.isna().sum()} gaps, the first in row {column.isna().idxmax()}")
    moments = pd.factorize(parse_dates(column) if column.dtype.kind in "OSUT" else column, sort=True)[0]
    edges = np.unique(np.quantile(moments, 0.5 + np.arange(count) / (2 * count), method="higher").clip(min=1))
    for start, end in pairwise([*edges, np.inf]):
        test = (start <= moments) & (moments < end)
        shared = False if groups is None else pd.Series(groups).isin(groups[test]).to_numpy()
        yield Split(np.flatnonzero((moments < start) & ~np.asarray(shared)), np.flatnonzero(test))
