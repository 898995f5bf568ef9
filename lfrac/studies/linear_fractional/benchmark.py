"""The first talk's two tables, F1 and Jaccard on 18 sets, and its method on small samples.

The slides name the model, the losses and the algorithm. The rest of the protocol is our assumption: features
scaled to [0, 1], 80/20 splits, and for U-GD and U-BFGS no ridge, a start at the SVM, and 300 steps.
"""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

from lfrac._arrays import Array
from lfrac.datasets.catalogue import CATALOGUE, PAPER_SETS, bundle_path
from lfrac.linear.design import Design
from lfrac.linear.losses import discrepant
from lfrac.linear.profile import SurrogateProfile
from lfrac.metrics.names import resolve, score
from lfrac.studies.baselines import ERM, HoldOutThreshold, TunedThreshold, WeightedERM
from lfrac.studies.baselines.fits import cost_sensitive_fit
from lfrac.studies.results import Row
from lfrac.studies.runner import Settings, Study, Trial, dataset
from lfrac.tuning.linear import MetricClassifier
from lfrac.tuning.plugin import PluginClassifier
from lfrac.utility import ConstantStep, hybrid_ascent, quasi_newton_ascent
from lfrac.utility.ascent import Ascent
from lfrac.utility.bound import SurrogateUtility, paper_tau
from lfrac.utility.classifier import SurrogateUtilityClassifier

METRICS = ("f1", "jaccard")
PUBLISHED = ("U-GD", "U-BFGS", "ERM", "W-ERM", "Plug-in")
METHODS = (*PUBLISHED, "exact", "MetricClassifier", "tuner")
CURES = ("exact", "exact, tight", "exact, tuned cut", "MetricClassifier", "tuner")
STEPS, RATES = 300, (10, 1e-1, 1e-3, 1e-5)


class Hybrid:
    """The talk's two ways up the surrogate utility of some rows, from their SVM with the given ridge."""

    def __init__(self, X: Any, y: Array, ridge: float = 1e-2) -> None:
        self.design = Design(X, y == 1)
        self.start = cost_sensitive_fit(self.design, "hinge", ridge, tol=1e-4)

    def objective(self, metric: str) -> tuple[SurrogateProfile, SurrogateUtility]:
        profile = SurrogateProfile.on(self.design, discrepant(paper_tau(resolve(metric))), 0.0)
        return profile, SurrogateUtility(resolve(metric), self.design.prior)

    def gd(self, metric: str, rate: float) -> Ascent:
        return hybrid_ascent(*self.objective(metric), self.start, ConstantStep(rate, STEPS))

    def bfgs(self, metric: str, unit: bool = True, steps: int = STEPS) -> Ascent:
        """With ``unit`` BFGS is given the normalised gradient, as the talk's listing reads."""
        return quasi_newton_ascent(*self.objective(metric), self.start, steps, normalise=unit)


def split(X: Array, y: Array, seed: int, train_size: float = 0.8) -> list[Any]:
    """X, X_test, y, y_test, stratified, and scaled by the training rows. Large sparse sets are kept so."""
    X, X_test, y, y_test = train_test_split(X, y, train_size=train_size, stratify=y, random_state=seed)
    scaler = MinMaxScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    if X.size > 1e6 and np.count_nonzero(X) < 0.15 * X.size:
        X, X_test = sparse.csr_array(X), sparse.csr_array(X_test)
    return [X, X_test, y, y_test]


def flags(theta: Array, X: Any) -> Array:
    return (X @ theta[:-1] + theta[-1] > 0).astype(int)


def estimator(method: str, metric: str, seed: int) -> Any:
    """Each method but U-GD and U-BFGS."""
    return {
        "ERM": ERM(metric),
        "W-ERM": WeightedERM(metric, random_state=seed),
        "Plug-in": HoldOutThreshold(metric, random_state=seed),
        "exact": SurrogateUtilityClassifier(metric),
        "exact, tight": SurrogateUtilityClassifier(metric, bound="tight"),
        "exact, tuned cut": PluginClassifier(SurrogateUtilityClassifier(metric), metric, random_state=seed),
        "MetricClassifier": MetricClassifier(metric, random_state=seed),
        "tuner": TunedThreshold(metric, lean=True, random_state=seed),
    }[method]


def _predictions(
    method: str, X: Any, y: Array, X_test: Any, metrics: list[str], seed: int
) -> Iterator[Array]:
    """Of the method trained for each metric in turn."""
    if method == "U-GD":
        X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
        inner, outer = Hybrid(X_fit, y_fit), Hybrid(X, y)
        for metric in metrics:
            held = [score(metric, y_held, flags(inner.gd(metric, rate).theta, X_held)) for rate in RATES]
            yield flags(outer.gd(metric, RATES[np.argmax(held)]).theta, X_test)
    elif method == "U-BFGS":
        outer = Hybrid(X, y)
        yield from (flags(outer.bfgs(metric).theta, X_test) for metric in metrics)
    elif method in PUBLISHED:  # J = F/(2 - F), so a baseline chooses the same model for both
        yield from [estimator(method, "f1", seed).fit(X, y).predict(X_test)] * len(metrics)
    else:
        yield from (estimator(method, metric, seed).fit(X, y).predict(X_test) for metric in metrics)


@lru_cache(maxsize=1)
def _rows(name: str, seed: int, train_size: float) -> list[Any]:
    return split(*dataset(name), seed, train_size)


def _run(trial: Trial, settings: Settings) -> list[Row]:
    X, X_test, y, y_test = _rows(trial["dataset"], trial["seed"], trial.get("rows", 0.8))
    predictions = _predictions(trial["method"], X, y, X_test, settings["metrics"], trial["seed"])
    rows: list[Row] = []
    for metric in settings["metrics"]:
        start, predicted = time.process_time(), next(predictions)
        row = {"metric": metric, "value": score(metric, y_test, predicted), "flagged": predicted.mean()}
        rows.append(row | {"seconds": round(time.process_time() - start, 3)})
    return rows


def verdicts(frame: pd.DataFrame) -> pd.DataFrame:
    """Each published cell beside ours. The rule was fixed before the study was run.

    A cell *matches* if the two differ by no more than 0.01, or than two standard errors of the difference.
    Otherwise ours is *higher* or *lower*. The slides' brackets are read as standard errors times 10,000.
    """
    keys = ["metric", "dataset", "method"]
    published = pd.read_csv(bundle_path("published-f1-jaccard.csv"), index_col=keys)
    cells = frame.groupby(keys)["value"].agg(ours="mean", error="sem")
    cells = published[["mean", "bracket"]].rename(columns={"mean": "published"}).join(cells, how="inner")
    cells["difference"] = cells["ours"] - cells["published"]
    margin = np.maximum(0.01, 2 * np.hypot(cells["error"], cells["bracket"] / 1e4))
    higher, lower = cells["difference"] > margin, cells["difference"] < -margin
    return cells.assign(verdict=np.select([higher, lower], ["higher", "lower"], "matches"))


def _bracketed(mean: pd.Series, error: pd.Series) -> pd.Series:
    return mean.map("{:.3f}".format) + (1e4 * error).map(" ({:.0f})".format)


def beside_the_slides(cells: pd.DataFrame) -> pd.DataFrame:
    """One metric's `verdicts`, as "ours (standard error times 10,000) / published" and a mark."""
    marks = cells["verdict"].map({"matches": " =", "higher": " ▲", "lower": " ▼"})
    text = _bracketed(cells["ours"], cells["error"]) + cells["published"].map(" / {:.3f}".format) + marks
    return text.unstack()[list(PUBLISHED)].rename_axis(columns=None)


def paired(frame: pd.DataFrame, method: str, against: str) -> pd.DataFrame:
    """On each set of one metric's rows, the gain of a method, and a two-sided t-test over the splits.

    Splits share rows, so the test is about this data set, and not about the population that it came from.
    """
    values = frame.pivot(index=["dataset", "seed"], columns="method", values="value")
    gains = (
        (values[method] - values[against]).groupby("dataset").agg(gain="mean", error="sem", splits="count")
    )
    gains["p"] = 2 * stats.t.sf((gains["gain"] / gains["error"]).abs().fillna(0), gains["splits"] - 1)
    significant = gains["p"] < 0.05
    return gains.assign(result=np.select([~significant, gains["gain"] > 0], ["ties", "wins"], "loses"))


def means(frame: pd.DataFrame, by: str | list[str] = "dataset", of: str = "value") -> pd.DataFrame:
    """A column for each method, in the order in which they were run."""
    return frame.pivot_table(of, by, "method")[frame["method"].unique()].rename_axis(columns=None)


def table(frame: pd.DataFrame, by: str = "dataset") -> pd.DataFrame:
    """As the slides print it: the mean, and in brackets its standard error times 10,000."""
    cells = frame.groupby([by, "method"], as_index=False, sort=False)["value"].agg(["mean", "sem"])
    cells["text"] = _bracketed(cells["mean"], cells["sem"])
    text = cells.pivot(index=by, columns="method", values="text")
    return text[frame["method"].unique()].rename_axis(columns=None)


def text(values: pd.DataFrame) -> str:
    return values.rename_axis(None).to_string(float_format="{:.3f}".format, na_rep="", col_space=7)


def _tables_summary(frame: pd.DataFrame) -> str:
    cells, parts = verdicts(frame), []
    for metric, rows in frame.groupby("metric"):
        values = means(rows)
        values.loc["mean"] = values.mean()
        values.loc["mean on the slides"] = cells.loc[metric].groupby("method")["published"].mean()
        splits = " or ".join(map(str, sorted(set(rows.groupby("dataset")["seed"].nunique()))))
        error = rows.groupby(["dataset", "method"])["value"].sem().median()
        title = f"Test {metric}: mean of {splits} splits, with a typical standard error of {error:.3f}"
        parts.append(f"{title}\n{text(values)}")
    count = cells["verdict"].value_counts().reindex(["matches", "higher", "lower"], fill_value=0)
    return "\n\n".join(parts) + (
        "\n\nU-GD and U-BFGS are the talk's method, and ERM, W-ERM and Plug-in its baselines. exact maximises"
        "\nthe talk's objective, MetricClassifier is our default, and tuner is TunedThresholdClassifierCV."
        "\nOf {} published cells, ours match {}, are higher in {}, and lower in {}.".format(
            len(cells), *count
        )
    )


def _trials(settings: Settings) -> list[Trial]:
    return [
        {"dataset": name, **size, "seed": seed, "method": method}
        for name in settings["sets"]
        for size in [{"rows": rows} for rows in settings.get("rows", ())] or [{}]
        for seed in range(settings["large_splits" if CATALOGUE[name].rows > 10_000 else "splits"])
        for method in settings.get("methods", METHODS)
    ]


_SMALL = ["breast-cancer", "diabetes", "german.numer", "phoneme", "spambase"]

TABLES = Study(
    "f1-jaccard",
    "the first talk's tables of F1 and Jaccard",
    1,
    lambda quick: (
        {"metrics": METRICS}
        | (
            {"sets": [*_SMALL[:3], "heart", "phoneme"], "splits": 4}
            if quick
            else {"sets": PAPER_SETS, "splits": 50, "large_splits": 10}
        )
    ),
    _trials,
    _run,
    _tables_summary,
)
SMALL_SAMPLES = Study(
    "small-samples",
    "the first talk's methods on 20 to 400 training rows",
    1,
    lambda quick: (
        {"metrics": ["f1"]}
        | (
            {"sets": _SMALL[:2], "rows": [20, 400], "splits": 2}
            if quick
            else {"sets": _SMALL, "rows": [20, 50, 100, 200, 400], "splits": 10}
        )
    ),
    _trials,
    _run,
    lambda frame: f"Test F1 by training rows, mean of all sets and splits\n{text(means(frame, 'rows'))}",
)
RARE_POSITIVES = Study(
    "rare-positives",
    "the collapse of the surrogate utility on rare positives, and its cure",
    1,
    lambda quick: (
        {"metrics": ["f1"], "methods": CURES}
        | (
            {"sets": ["letter-z"], "large_splits": 2}
            if quick
            else {"sets": ["letter-z", "mammography"], "large_splits": 10}
        )
    ),
    _trials,
    _run,
    lambda frame: (
        f"Test F1\n{text(means(frame))}\n\nShare of rows flagged\n{text(means(frame, of='flagged'))}"
    ),
)
