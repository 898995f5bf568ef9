"""Every method that suits a metric, on the same repeated stratified splits of one data set."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import delayed
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.utils import _safe_indexing

from lfrac._arrays import Array
from lfrac._checks import choice
from lfrac.adaptive.classifier import default_adaptive
from lfrac.metrics.base import Metric
from lfrac.metrics.names import score
from lfrac.studies.baselines import ERM, HoldOutThreshold, KarPRBEP, TunedThreshold, WeightedERM, logistic
from lfrac.studies.runner import contained, in_parallel, progress_bar
from lfrac.tuning.linear import MetricClassifier
from lfrac.tuning.plugin import PluginClassifier
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.classifier import SurrogateUtilityClassifier

FOLDS = 5


class Method(NamedTuple):
    title: str
    model: Any
    unsuited: str = ""  # why it does not cover the metric
    most_work: float = np.inf  # beyond which it runs only if it is asked for


def work(X: Any) -> float:
    """A rough measure of what one fit on X costs: its stored cells, and more if a Hessian is wide."""
    cells = X.nnz if sparse.issparse(X) else X.size
    return (cells + 10 * X.shape[0]) * (1 + min(X.shape[1], 500) / 100)


def default_splits(X: Any) -> int:
    return 10 if work(X) < 4e5 else 5 if work(X) < 3e7 else 3


def choose_methods(
    metric: Metric, X: Any, y: Array, names: Sequence[str] = (), seed: int = 0
) -> tuple[dict[str, Method], dict[str, str]]:
    """The methods to run on an encoded X, and the reason for leaving out each of the others."""
    methods = _methods(metric, float(y.mean()), sparse.issparse(X), seed)
    for name in names:
        choice(name, "method", methods)
        if methods[name].unsuited:
            raise ValueError(f"the method {name} cannot run: {methods[name].unsuited}")
    if names:
        return {name: methods[name] for name in names}, {}
    slow = "slow on data of this size; --method NAME runs one all the same"
    reasons = {name: m.unsuited or (slow if work(X) > m.most_work else "") for name, m in methods.items()}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    return {name: method for name, method in methods.items() if name not in left_out}, left_out


def _methods(metric: Metric, prior: float, is_sparse: bool, seed: int) -> dict[str, Method]:
    ranking = metric.response == "scores"
    no_cut = f"{metric.name} is a ranking metric, which no threshold changes" if ranking else ""
    bound, no_bound = _bound(metric, prior)
    adaptive = default_adaptive(metric, random_state=seed)
    solvers = {"newton": np.inf, "gd": 5e6, "bfgs": 5e6, "cvxpy": 1e4}
    talk: dict[str, Any] = {"standardize": True, "random_state": seed}
    return {
        "metric": Method("MetricClassifier", MetricClassifier(metric, random_state=seed)),
        "plugin": Method("PluginClassifier", PluginClassifier(metric=metric, random_state=seed), no_cut),
        "adaptive": Method("AdaptiveSurrogateClassifier", adaptive, most_work=3e7),
        **{
            solver: Method(
                f"SurrogateUtilityClassifier, {solver}",
                SurrogateUtilityClassifier(metric, solver=solver, bound=bound),
                no_bound,
                most_work,
            )
            for solver, most_work in solvers.items()
        },
        "erm": Method("ERM: a linear SVM", ERM(metric, standardize=True), no_cut, 3e7),
        "w-erm": Method("W-ERM: an SVM with a tuned cost", WeightedERM(metric, **talk), no_cut, 5e6),
        "plug-in-20": Method(
            "Plug-in: the best of 20 thresholds", HoldOutThreshold(metric, **talk), no_cut, 3e7
        ),
        "kar": Method(
            "Kar et al.'s PRBEP surrogate",
            KarPRBEP(metric, random_state=seed),
            "" if ranking else "for ranking metrics only",
            3e7,
        ),
        "logistic": Method("LogisticRegression", logistic(centre=not is_sparse)),
        "tuner": Method("TunedThresholdClassifierCV", TunedThreshold(metric, random_state=seed), no_cut),
        "tuner-c": Method(
            "TunedThresholdClassifierCV, tuned C",
            TunedThreshold(metric, tune_C=True, random_state=seed),
            no_cut,
            5e6,
        ),
    }


def _bound(metric: Metric, prior: float) -> tuple[str, str]:
    """The bound that covers the metric, or else why none does."""
    for bound in ("paper", "tight"):
        try:
            SurrogateUtility(metric, prior, bound)
            return bound, ""
        except ValueError:
            continue
    return "paper", f"the surrogate utility does not cover {metric.name}"


def compare(
    X: Any,
    y: Array,
    metric: Metric,
    methods: dict[str, Method],
    splits: int,
    *,
    encoder: Any = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """A row for each split and method. The encoder, like each model, is fitted on training rows alone.

    Labels are 0 and 1. "warnings" lists what a fit warned of, "error" says why it failed, and "recipe" is an
    unfitted estimator for a user to take away.
    """
    folds = min(FOLDS, np.bincount(y).min())
    splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=-(-splits // folds), random_state=seed)

    def tasks() -> Iterator[Any]:
        for split, rows in enumerate(islice(splitter.split(y, y), splits)):
            train, test = (_safe_indexing(X, part) for part in rows)
            if encoder is not None:
                fitted = clone(encoder)
                train, test = fitted.fit_transform(train), fitted.transform(test)
            for name, method in methods.items():
                about = {
                    "split": split,
                    "method": name,
                    "train_rows": len(rows[0]),
                    "test_rows": len(rows[1]),
                }
                yield delayed(_trial)(about, clone(method.model), metric, train, y[rows[0]], test, y[rows[1]])

    results = in_parallel(tasks(), jobs)
    with progress_bar(
        progress, iterable=results, total=splits * len(methods), unit="fit", leave=False
    ) as bar:
        return pd.DataFrame(sorted(bar, key=lambda row: (row["split"], list(methods).index(row["method"]))))


def _trial(
    about: dict[str, Any], model: Any, metric: Metric, X: Any, y: Array, X_test: Any, y_test: Array
) -> dict[str, Any]:
    row = about | {"value": np.nan, "fit_seconds": np.nan, "error": "", "recipe": None}
    with contained() as caught:
        try:
            start = time.perf_counter()
            model.fit(X, y)
            row["fit_seconds"] = time.perf_counter() - start
            respond = model.decision_function if metric.response == "scores" else model.predict
            row["value"] = score(metric, y_test, respond(X_test))
            row["recipe"] = clone(model.tuner_ if isinstance(model, TunedThreshold) else model)
        except ValueError as error:
            row["error"] = str(error)
    return row | {"warnings": [str(warning.message) for warning in caught]}


def standard_error(values: Any, results: pd.DataFrame) -> Any:
    """Of a mean over splits that share their rows, by the correction of Nadeau and Bengio (2003)."""
    overlap = results["test_rows"].mean() / results["train_rows"].mean()
    return values.std(ddof=1) * np.sqrt(1 / len(values) + overlap)


def summarise(results: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Each method's mean, standard error and fit time, the best first. Of equals, the one listed earlier."""
    values = results.pivot(index="split", columns="method", values="value")[results["method"].unique()]
    table = pd.DataFrame({"mean": values.mean(), "error": standard_error(values, results)})
    table["seconds"] = results.groupby("method")["fit_seconds"].median()
    return table.sort_values("mean", key=lambda mean: -metric.sign * mean.round(12), kind="stable")


def lead(results: pd.DataFrame, metric: Metric, first: str, second: str) -> tuple[float, float, float]:
    """By how much ``first`` is better, its corrected standard error, and the two-sided paired t-test's p."""
    values = results.pivot(index="split", columns="method", values="value")
    gains = metric.sign * (values[first] - values[second])
    gain, error = float(gains.mean()), float(standard_error(gains, results))
    if abs(gain) < 1e-12:
        return 0.0, error, 1.0
    return gain, error, float(2 * stats.t.sf(abs(gain) / error, len(gains) - 1)) if error else 0.0
