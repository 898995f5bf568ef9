"""Every method that suits a metric, on the same splits of one data set."""

from collections.abc import Callable, Iterator
from functools import partial
from threading import RLock
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import delayed
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from lfrac._arrays import Array
from lfrac.comparison.methods import Method, choose_methods, fit_keywords
from lfrac.comparison.problem import Problem, make_splits
from lfrac.comparison.report import Comparison
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import Goal
from lfrac.decisions.scoring import score_model
from lfrac.decisions.splits import Split
from lfrac.decisions.uncertainty import report
from lfrac.metrics.names import MetricLike
from lfrac.studies.runner import contained, in_parallel, progress_bar

_recording = RLock()  # warnings are recorded by the whole process's filters, so comparisons take turns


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
    groups, qid, time, sample_weight, sensitive_features : a value for each row, or the name of a column of X
        Such a column is no feature. A group or a query is never split, and with ``time`` only later rows are
        tested. With ``qid`` the metric is a mean over the queries.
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
    given = {"groups": groups, "qid": qid, "time": time, "sample_weight": sample_weight}
    given |= {"sensitive_features": sensitive_features}
    problem = Problem.of(X, y, metric, constraint, pos_label, random_state, **given)
    return run(problem, choose_methods(problem, methods), make_splits(problem, cv, splits), n_jobs, verbose)


def run(
    problem: Problem,
    methods: tuple[dict[str, Method], dict[str, str]],
    splits: tuple[list[Split], str],
    n_jobs: int | None,
    verbose: bool,
) -> Comparison:
    """From what `choose_methods` and `make_splits` give."""
    (chosen, left_out), (made, kind) = methods, splits
    bar_options = {"total": len(made) * len(chosen), "unit": "fit", "leave": False}
    with _recording:
        results = in_parallel(_tasks(problem, chosen, made), n_jobs)
        with progress_bar(verbose, iterable=results, **bar_options) as bar:
            rows = sorted(bar, key=lambda row: (row["split"], list(chosen).index(row["method"])))
    return Comparison(problem, chosen, pd.DataFrame(rows), left_out, kind)


class Part(NamedTuple):
    """The training rows or the test rows of one split."""

    X: Any
    y: Array
    per_row: dict[str, Array]


def _tasks(problem: Problem, methods: dict[str, Method], splits: list[Split]) -> Iterator[Any]:
    """The encoder, like each model, is fitted on training rows alone."""
    goal, scoring = problem.goal(), partial(score_model, problem.metric, pos_label=problem.pos_label)
    for number, split in enumerate(splits):
        typed = encoded = [_safe_indexing(problem.table, rows) for rows in split]
        if problem.encoder is not None and not all(method.takes_tables for method in methods.values()):
            encoder = clone(problem.encoder)
            with contained():
                encoded = [
                    encoder.fit_transform(typed[0], problem.y[split.train]),
                    encoder.transform(typed[1]),
                ]
        for name, method in methods.items():
            given = typed if method.takes_tables else encoded
            if method.takes_tables and name != "ensemble":  # a user's own steps expect the user's own types
                given = [_safe_indexing(problem.X, rows) for rows in split]
            train, test = (
                Part(X, problem.y[rows], {key: values[rows] for key, values in problem.per_row.items()})
                for X, rows in zip(given, split, strict=True)
            )
            about = {"split": number, "method": name, "train_rows": len(train.y), "test_rows": len(test.y)}
            yield delayed(_trial)(about, method.model, train, test, scoring, goal.on(split.test))


def _trial(about: dict, model: Any, train: Part, test: Part, scoring: Callable, goal: Goal) -> dict[str, Any]:
    row = about | {"value": np.nan, "fit_seconds": np.nan, "error": ""}
    with contained() as caught:
        try:
            model, start = clone(model, safe=False), perf_counter()
            model.fit(train.X, train.y, **fit_keywords(model, train.per_row))
            row["fit_seconds"] = perf_counter() - start
            row["value"] = scoring(
                model, test.X, test.y, sample_weight=goal.sample.weight, qid=test.per_row.get("qid")
            )
            if goal.constraints:
                row |= _reached(goal, goal.target.flags_of(np.asarray(model.predict(test.X))))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # compiled libraries raise more than Exceptions
            cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
            row |= {"value": np.nan, "error": cause or "ValueError"}
    return row | {"warnings": [str(warning.message) for warning in caught]}


def _reached(goal: Goal, flags: Array) -> dict[str, float]:
    """The values on the test rows that the constraints bound."""
    values = np.reshape([record["value"] for record in report(goal, flags)], (len(goal.constraints), -1))
    reached = {}
    for constraint, (overall, *within) in zip(goal.constraints, values, strict=True):
        name, low, high = constraint.metric.name, pd.Series(within).min(), pd.Series(within).max()
        reached[name] = overall
        if constraint.per_group:
            reached |= {f"lowest {name}": low, f"highest {name}": high}
        if constraint.max_gap is not None:
            reached[f"gap in {name}"] = high - low
    return reached
