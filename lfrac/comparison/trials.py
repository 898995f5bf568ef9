"""The trials of a comparison: each method on each split."""

from collections.abc import Iterator
from numbers import Real
from threading import RLock
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from joblib import delayed

from lfrac._arrays import Array
from lfrac._checks import hushed
from lfrac.comparison.fitting import Part
from lfrac.comparison.methods import Method, choose_methods
from lfrac.comparison.problem import Problem, make_splits
from lfrac.comparison.report import Comparison, measure_constraints
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import Goal
from lfrac.decisions.splits import Split
from lfrac.decisions.table_warnings import TableWarning
from lfrac.metrics.names import MetricLike
from lfrac.studies.runner import contained, in_parallel, progress_bar
from lfrac.tuning.base import RowArguments

_recording = RLock()  # Warnings are recorded by the whole process's filters, so comparisons take turns.


def compare(
    X: Any,
    y: Any,
    metric: MetricLike = "f1",
    *,
    methods: Any = None,
    constraint: Constraint | list[Constraint] | None = None,
    groups: Any = None,
    qid: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    prices: Any = None,
    sensitive_features: Any = None,
    cv: Any = None,
    splits: int | None = None,
    pos_label: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate some methods on the same splits, and judge whether the best leads by more than noise.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame
        A DataFrame of pandas or polars may hold numbers, categories, text, dates and missing values.
    y : array
        It holds each row's class, or is a 0/1 matrix of labels.
    metric : str, metric object, function or scorer
        The methods are tuned for it, and are judged by it.
    methods : list or dict, optional
        By default our three estimators run, beside logistic regression and boosting with a tuned threshold.
        A list of names, estimators and (name, estimator) pairs runs just those. A dict of names and
        estimators adds to the default.
    constraint : Constraint or list of them, optional
        Every method is fitted under it, and one that breaks it on the test rows cannot win.
    groups, qid, time, sample_weight, sensitive_features : array or str, optional
        Each is as in the estimators' ``fit``. It may also name a column of X, which then is no feature.
    prices : table, str or list of str, optional
        These are the amounts that a cost or a profit names, if they are known only afterwards. They may also
        be named as columns of X, which then are no features.
    cv : int or splitter, optional
        This is the number of folds, or any splitter of scikit-learn.
    splits : int, optional
        So many splits are run, for which the folds are repeated.
    pos_label : label, optional
        This is the positive class. By default it is 1, true or yes, or else the rarer class.
    random_state : int
        It seeds the splits and our methods. Your own estimators need their own seeds.
    n_jobs : int, optional
        The fits run through joblib, and give the same numbers on any number of workers.
    verbose : bool
        It shows a progress bar.

    Returns
    -------
    Comparison
        It prints as a report, and holds the table, the verdict and the best estimator.

    Examples
    --------
    >>> import lfrac
    >>> result = lfrac.compare(*lfrac.load_dataset("heart"), "f1", methods=["plugin", "logistic"], cv=3)
    >>> result.table.index.tolist(), len(result.trials)
    (['plugin', 'logistic'], 6)
    """
    given = RowArguments(sample_weight, groups, time, qid, prices, sensitive_features)
    problem = Problem.of(X, y, metric, constraint, pos_label, random_state, **given._asdict())
    problem.warn_of_table(is_shuffled=isinstance(cv, Real | None))
    selects = np.shape(X) != problem.X.shape
    return run(problem, methods, cv, splits, n_jobs, verbose, selects)


def run(
    problem: Problem,
    asked: Any,
    cv: Any,
    count: int | None,
    n_jobs: int | None,
    verbose: bool,
    selects: bool = False,
) -> Comparison:
    """Try the methods that are ``asked`` for on ``count`` splits."""
    methods, left_out = choose_methods(problem, asked)
    splits, kind = make_splits(problem, cv, count)
    with _recording:
        results = in_parallel(_tasks(problem, methods, splits), n_jobs)
        total = len(splits) * len(methods)
        with progress_bar(verbose, iterable=results, total=total, unit="fit", leave=False) as bar:
            rows = sorted(bar, key=lambda row: (row["split"], list(methods).index(row["method"])))
    return Comparison(problem, methods, pd.DataFrame(rows), left_out, kind, selects)


def _tasks(problem: Problem, methods: dict[str, Method], splits: list[Split]) -> Iterator[Any]:
    """The encoder, like each model, is fitted on training rows alone."""
    for number, split in enumerate(splits):
        for name, method in methods.items():
            # A user's own steps expect the user's own types.
            X = problem.table if name == "ensemble" or method.encoders(problem) else problem.X
            train, test = (Part.of(problem, X, rows) for rows in split)
            about = {"split": number, "method": name, "train_rows": len(train.y), "test_rows": len(test.y)}
            yield delayed(_trial)(about | {"test": split.test}, method.pipeline(problem), train, test)


def _trial(about: dict[str, Any], model: Any, train: Part, test: Part) -> dict[str, Any]:
    row: dict[str, Any] = about | {"value": np.nan, "fit_seconds": np.nan, "error": "", "flags": None}
    with contained() as caught, hushed(TableWarning):
        try:
            start = perf_counter()
            train.fit(model)
            row["fit_seconds"] = perf_counter() - start
            if test.goal.constraints:
                row["flags"] = test.goal.target.flags_of(np.asarray(model.predict(test.X)))
                row |= _bounded_values(test.goal, row["flags"])
            row["value"] = test.score(model)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Compiled libraries raise more than Exceptions.
            has_own_words = isinstance(error, ValueError) and error.args
            row["error"] = str(error) if has_own_words else repr(error)
    return row | {"warnings": [str(warning.message) for warning in caught]}


def _bounded_values(goal: Goal, flags: Array) -> dict[str, float]:
    """Return the values on the test rows that the constraints bound."""
    reached = {}
    for constraint, values, _ in measure_constraints(goal, flags):
        name, of_groups = constraint.metric.name, pd.Series(values[1:])
        reached[name] = values[0]
        if constraint.per_group:
            reached |= {f"lowest {name}": of_groups.min(), f"highest {name}": of_groups.max()}
        if constraint.max_gap is not None:
            reached[f"gap in {name}"] = of_groups.max() - of_groups.min()
    return reached
