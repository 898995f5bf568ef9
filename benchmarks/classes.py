"""More than two classes, and matrices of labels, beside the usual recipes, on test rows.

python benchmarks/classes.py linear FOLDER     macro-F1, G-mean and a cost matrix
python benchmarks/classes.py ensemble FOLDER   macro-F1 beside boosting
python benchmarks/classes.py labels FOLDER     macro-F1 and micro-F1 of a matrix of labels
python benchmarks/classes.py time FOLDER       seconds beside LogisticRegressionCV, or a model for each label
"""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import Row, files, grid, main, run, show, show_means, split_file, timed
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import lfrac
from lfrac import studies
from lfrac.linear.scikit import inverse_ridge

OURS = "MetricClassifier"
INVERSE_RIDGES = (0.001, 0.01, 0.1, 1.0, 10.0)
SPARSE_BELOW = 0.05  # a set with fewer non-zeros than this is given as a sparse matrix


def logistic(**options: Any) -> Pipeline:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000, **options))


def boosting(**options: Any) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(random_state=0, **options)


CLASSIFIERS: dict[str, Callable[[Any], Any]] = {
    "logistic": lambda metric: logistic(),
    "least expected cost": lambda metric: logistic(),
    "logistic, balanced": lambda metric: logistic(class_weight="balanced"),
    "boosting": lambda metric: boosting(),
    "boosting, balanced": lambda metric: boosting(class_weight="balanced"),
    "PluginClassifier": lambda metric: lfrac.PluginClassifier(metric=metric),
    OURS: lfrac.MetricClassifier,
    "ensemble": lfrac.MetricEnsembleClassifier,
}


def made_up_costs(y: np.ndarray) -> np.ndarray:
    """A mistake costs from 1 to 3 at random, times the root of how much rarer its true class is."""
    sizes = np.bincount(y)
    costs = np.random.default_rng(0).uniform(1, 3, (len(sizes), len(sizes)))
    return costs * np.sqrt(sizes.max() / sizes)[:, None] * (1 - np.eye(len(sizes)))


def class_trials(options: Namespace, name: str, metric: str, methods: list[str]) -> pd.DataFrame:
    sets = files(options)

    def measure(dataset: str, seed: int, metric: str, method: str) -> Row:
        X, X_test, y, y_test = split_file(sets[dataset], seed)
        costs = made_up_costs(np.append(y, y_test))
        goal = lfrac.metrics.cost_matrix(costs) if metric == "cost" else metric
        model = CLASSIFIERS[method](goal).fit(X, y)
        if method == "least expected cost":
            predicted = (model.predict_proba(X_test) @ costs[model.classes_]).argmin(axis=1)
        else:
            predicted = model.predict(X_test)
        return {"value": lfrac.score(goal, y_test, predicted)}

    trials = grid(dataset=sets, seed=range(options.splits or 5), metric=[metric], method=methods)
    return run(f"classes-{name}", trials, measure, options)


def linear(options: Namespace) -> None:
    for metric, methods in {
        "f1_macro": ["logistic", "logistic, balanced", "PluginClassifier", OURS],
        "gmean": ["logistic", "logistic, balanced", OURS],
        "cost": ["logistic", "least expected cost", OURS],
    }.items():
        show_means(metric, class_trials(options, "linear", metric, methods), OURS)


def ensemble(options: Namespace) -> None:
    trials = class_trials(options, "ensemble", "f1_macro", ["boosting", "boosting, balanced", "ensemble"])
    show_means("f1_macro", trials, "ensemble")


def maybe_sparse(X: np.ndarray, X_test: np.ndarray) -> tuple[Any, Any]:
    is_sparse = np.count_nonzero(X) < SPARSE_BELOW * X.size
    return (sparse.csr_array(X), sparse.csr_array(X_test)) if is_sparse else (X, X_test)


def label_probabilities(X: Any, y: np.ndarray, X_test: Any, C: float) -> np.ndarray:
    """By one logistic regression for each label, on standardised columns."""
    scale = StandardScaler(with_mean=not sparse.issparse(X))
    model = make_pipeline(scale, OneVsRestClassifier(LogisticRegression(**inverse_ridge(C), max_iter=1000)))
    y = y.astype(int)  # OneVsRestClassifier scrambles an int8 matrix of more than 127 labels
    return model.fit(X, y).predict_proba(X_test)


def own_thresholds(X: Any, y: np.ndarray, X_test: Any) -> np.ndarray:
    """C rises while the out-of-fold log loss falls. Then each label gets its best threshold for F1."""
    least = np.inf
    for C in INVERSE_RIDGES:
        p = np.empty(y.shape)
        for train, test in KFold(5, shuffle=True, random_state=0).split(y):
            p[test] = label_probabilities(X[train], y[train], X[test], C)
        if (loss := log_loss(y.ravel(), p.ravel())) >= least:
            break
        least, best_C, out_of_fold = loss, C, p
    pairs = zip(y.T, out_of_fold.T, strict=True)
    cuts = [lfrac.best_threshold(label, scores).threshold if np.ptp(label) else 1 for label, scores in pairs]
    return label_probabilities(X, y, X_test, best_C) > cuts


def labels(options: Namespace) -> None:
    sets, averages = files(options), ("f1_macro", "f1_micro")

    def measure(seed: int, dataset: str, method: str) -> Row:
        X, X_test, y, y_test = split_file(sets[dataset], seed)
        X, X_test = maybe_sparse(X, X_test)
        if method == OURS:
            flags = {name: lfrac.MetricClassifier(name).fit(X, y).predict(X_test) for name in averages}
        elif method == "logistic at ½":
            flags = dict.fromkeys(averages, label_probabilities(X, y, X_test, 1.0) > 0.5)
        else:
            flags = dict.fromkeys(averages, own_thresholds(X, y, X_test))
        return {name: lfrac.score(name, y_test, flags[name]) for name in averages}

    methods = ["logistic at ½", "own thresholds", OURS]
    trials = grid(seed=range(options.splits or 5), dataset=sets, method=methods)
    found = run("classes-labels", trials, measure, options)
    for name in averages:
        show_means(name, found, OURS, of=name)


def one_for_each_label(X: Any, y: np.ndarray) -> list[Any]:
    return [lfrac.MetricClassifier(pos_label=1).fit(X, label) for label in y.T if np.ptp(label)]


def time(options: Namespace) -> None:
    sets = files(options)

    def measure(dataset: str, seed: int, method: str) -> Row:
        X, X_test, y, _ = split_file(sets[dataset], seed)
        if y.ndim == 2:
            X, peer = maybe_sparse(X, X_test)[0], one_for_each_label
        else:
            peer = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="accuracy")).fit
        fit = lfrac.MetricClassifier("f1_macro").fit if method == OURS else peer
        return {"seconds": timed(fit, X, y)[1]}

    trials = grid(dataset=sets, seed=range(options.splits or 1), method=["peer", OURS])
    seconds = studies.means(run("classes-time", trials, measure, options), of="seconds")
    show("Seconds", seconds.assign(ratio=seconds["peer"] / seconds[OURS]).map("{:.3g}".format))


if __name__ == "__main__":
    main(__doc__, {"linear": linear, "ensemble": ensemble, "labels": labels, "time": time})
