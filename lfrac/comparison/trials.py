"""Every method that suits a metric, on the same splits of one data set."""

import warnings
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from joblib import delayed
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.comparison.hints import hints
from lfrac.comparison.methods import Method, choose_methods, fit_keywords
from lfrac.comparison.problem import Problem, Split, make_encoder, make_splits, measure_work, positive_class
from lfrac.comparison.report import Comparison
from lfrac.datasets.cells import note
from lfrac.metrics.constraints import Constraint
from lfrac.metrics.names import MetricLike, resolve, score
from lfrac.metrics.scorers import scorer
from lfrac.metrics.targets import labels_or_matrix
from lfrac.studies.runner import contained, in_parallel, progress_bar

ROUGH = 50  # rows of a class


def compare(
    X: Any,
    y: Any,
    metric: MetricLike = "f1",
    *,
    methods: Any = None,
    constraint: Constraint | list[Constraint] | None = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    sensitive_features: Any = None,
    cv: Any = None,
    splits: int | None = None,
    pos_label: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate the methods that suit the metric, and judge whether the best leads by more than noise.

    Parameters
    ----------
    X, y : an array, a sparse matrix, or a pandas or polars DataFrame of any types; and the labels
    methods : list or dict, optional
        A list of methods' names, estimators and (name, estimator) pairs runs just those. A dict of names and
        estimators adds them to the usual methods.
    groups, time, sample_weight, sensitive_features : a value for each row, or the name of a column of X
        Such a column is no feature. A group is never split, and with ``time`` only later rows are tested.
    cv : int or splitter, optional; the number of folds, or any of scikit-learn's ways to split
    splits : int, optional; how many splits to run, for which the folds are repeated
    n_jobs : int, optional; the fits run through joblib, and give the same numbers on any number of workers
    verbose : bool; show a progress bar

    Examples
    --------
    >>> import lfrac
    >>> result = compare(*lfrac.load_dataset("heart"), "f1", methods=["plugin", "logistic"], cv=3)
    >>> result.table.index.tolist(), len(result.trials)
    (['plugin', 'logistic'], 6)
    """
    metric, y = resolve(metric), labels_or_matrix(y, "y")
    given = {"groups": groups, "time": time, "sample_weight": sample_weight}
    X, per_row, spent = _take_columns(X, len(y), given | {"sensitive_features": sensitive_features})
    time = per_row.pop("time", None)
    checks.whole(random_state, "random_state", 0)
    checks.whole(2 if splits is None else splits, "splits", 2)
    positive, remark = positive_class(y, metric, pos_label)
    constraints = _constraints(constraint, per_row)
    problem = Problem(
        X, y.astype(int) if y.ndim == 2 else y, metric, positive, constraints, per_row, random_state
    )
    notes = _prepare(problem, remark, timed=time is not None)
    chosen, left_out = choose_methods(problem, methods)
    made, kind = make_splits(problem, cv, splits, time)
    usable = [split for split in made if all(len(np.unique(y[rows])) > 1 for rows in split)]
    if not usable:
        raise ValueError("no split has two classes both among its training rows and among its test rows")
    if len(usable) < len(made):
        notes.append(f"- {len(made) - len(usable)} of {len(made)} splits lack a class, and are left out")
    note("\n".join(notes))  # for whoever would rather not wait for the fits
    results = in_parallel(_tasks(problem, chosen, usable), n_jobs)
    with progress_bar(
        verbose, iterable=results, total=len(usable) * len(chosen), unit="fit", leave=False
    ) as bar:
        rows = sorted(bar, key=lambda row: (row["split"], list(chosen).index(row["method"])))
    return Comparison(problem, chosen, pd.DataFrame(rows), left_out, notes, kind, spent)


def _take_columns(X: Any, n: int, given: dict[str, Any]) -> tuple[Any, dict[str, Any], bool]:
    """X without the columns that ``given`` names, each row's values, and whether X lost a column."""
    if not hasattr(X, "columns"):
        X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
        X = pd.DataFrame(X).infer_objects() if X.ndim == 2 and X.dtype.kind in "OSU" else X
    if len(X.shape) != 2 or X.shape[0] != n:
        raise ValueError(f"X must have a row for each of the {n} labels, but has shape {X.shape}")
    names = {key: name for key, name in given.items() if isinstance(name, str)}
    for key, name in names.items():
        if name not in (columns := list(getattr(X, "columns", []))):
            raise ValueError(
                f"{key}= names {name!r}, which is no column; the columns are {checks.listing(columns)}"
            )
    values = {
        key: X[names[key]] if key in names else value for key, value in given.items() if value is not None
    }
    per_row = {key: checks.vector(value, f"{key}=", n) for key, value in values.items() if key != "time"}
    if "time" in values:
        checks.vector(np.zeros(len(values["time"])), "time=", n)
        per_row["time"] = values["time"]
    if "sample_weight" in values:
        per_row["sample_weight"] = np.asarray(checks.frequencies(values["sample_weight"], n))
    X = X[[name for name in X.columns if name not in names.values()]] if names else X
    if not X.shape[1]:
        raise ValueError("no column is left as a feature")
    return X, per_row, bool(names)


def _constraints(constraint: Any, per_row: dict[str, Array]) -> list[Constraint]:
    constraints = list(constraint) if isinstance(constraint, list | tuple) else [constraint]
    constraints = [] if constraint is None else constraints
    if not all(isinstance(one, Constraint) for one in constraints):
        raise ValueError(f"constraint= must be an lfrac.Constraint or a list of them, not {constraint!r}")
    if any(one.grouped for one in constraints) != ("sensitive_features" in per_row):
        raise ValueError("sensitive_features= and a constraint with max_gap or per_group need each other")
    return constraints


def _prepare(problem: Problem, remark: str, timed: bool) -> list[str]:
    """Refuse what no method could score, give the problem its encoder, and describe it."""
    X, y, metric = problem.X, problem.y, problem.metric
    if metric.response == "labels":
        score(
            metric, y, y, sample_weight=problem.per_row.get("sample_weight"), pos_label=problem.pos_label, X=X
        )
    sizes = pd.Series(y).value_counts() if y.ndim == 1 else pd.Series(y.sum(axis=0))
    notes = [
        f"{len(sizes)} {'classes' if y.ndim == 1 else 'labels'}, of {sizes.min():,} to {sizes.max():,} rows"
    ]
    if problem.pos_label is not None:
        if sizes.min() < 3:
            raise ValueError(
                f"each class needs at least 3 rows to compare methods, but one has {sizes.min()}"
            )
        count = int(np.sum(y == problem.pos_label))
        share = f"{count:,} rows ({100 * count / len(y):.3g}%)"
        notes = [f"Positive class: {checks.listing([problem.pos_label])}, {share}{remark}"]
    table = (
        pd.DataFrame()
        if sparse.issparse(X)
        else pd.DataFrame(X.to_pandas() if hasattr(X, "to_pandas") else X)
    )
    problem.encoder = make_encoder(X, table, bool(metric.price_columns), problem.seed)
    fitted = None if problem.encoder is None else clone(problem.encoder)  # only to describe and to measure
    with contained():
        problem.work = measure_work(X if fitted is None else fitted.fit_transform(X))
    if hasattr(X, "columns"):
        notes += [f"- {hint}" for hint in hints(table, y, fitted, "groups" in problem.per_row, timed)]
    if sizes.min() < ROUGH:
        notes.append(f"- one class has only {sizes.min()} rows, so every figure below is rough")
    return notes


class Part:
    """The training rows or the test rows of one split."""

    def __init__(self, problem: Problem, X: Any, rows: Array) -> None:
        self.X = X
        self.y = problem.y[rows]
        self.per_row = {key: values[rows] for key, values in problem.per_row.items()}


def _tasks(problem: Problem, methods: dict[str, Method], splits: list[Split]) -> Iterator[Any]:
    """The encoder, like each model, is fitted on training rows alone."""
    needs_encoder = problem.encoder is not None and not all(
        method.takes_tables for method in methods.values()
    )
    scoring = scorer(problem.metric, pos_label=problem.pos_label)
    for number, split in enumerate(splits):
        raw = encoded = [_safe_indexing(problem.X, rows) for rows in split]
        if needs_encoder:
            encoder = clone(problem.encoder)
            with warnings.catch_warnings(action="ignore"):
                encoded = [encoder.fit_transform(raw[0]), encoder.transform(raw[1])]
        for name, method in methods.items():
            train, test = map(Part, [problem] * 2, raw if method.takes_tables else encoded, split)
            about = {"split": number, "method": name, "train_rows": len(train.y), "test_rows": len(test.y)}
            yield delayed(_trial)(
                about, method.model, train, test, scoring, problem.constraints, problem.pos_label
            )


def _trial(
    about: dict[str, Any],
    model: Any,
    train: Part,
    test: Part,
    scoring: Any,
    constraints: list[Constraint],
    positive: Any,
) -> dict[str, Any]:
    row = about | {"value": np.nan, "fit_seconds": np.nan, "error": ""}
    weights = {key: values for key, values in test.per_row.items() if key == "sample_weight"}
    with contained() as caught:
        try:
            model, start = clone(model, safe=False), perf_counter()
            model.fit(train.X, train.y, **fit_keywords(model, train.per_row))
            row["fit_seconds"] = perf_counter() - start
            row["value"] = scoring._sign * scoring(model, test.X, test.y, **weights)
            for constraint in constraints:
                row |= _reached(constraint, model.predict(test.X), test, positive)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # compiled libraries raise more than Exceptions
            cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
            row |= {"value": np.nan, "error": cause or "ValueError"}
    return row | {"warnings": [str(warning.message) for warning in caught]}


def _reached(constraint: Constraint, predicted: Array, test: Part, positive: Any) -> dict[str, float]:
    """The values on the test rows that the constraint bounds."""
    name, weight = constraint.metric.name, test.per_row.get("sample_weight", np.ones(len(predicted)))
    group = test.per_row["sensitive_features"] if constraint.grouped else np.zeros(len(predicted))
    members = [np.ones(len(group), bool), *(group == one for one in pd.unique(group[weight > 0]))]
    overall, *within = (
        score(
            constraint.metric, test.y[rows], predicted[rows], sample_weight=weight[rows], pos_label=positive
        )
        for rows in members
    )
    reached = {name: overall}
    if constraint.per_group:
        reached |= {f"lowest {name}": min(within), f"highest {name}": max(within)}
    if constraint.max_gap is not None:
        reached[f"gap in {name}"] = max(within) - min(within)
    return reached
