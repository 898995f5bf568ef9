"""MetricClassifier for metrics of a ranking, on a folder's sets and on letter-z, mammography and phoneme.

python benchmarks/ranking.py quality FOLDER   test values, beside ridge logistic regression
python benchmarks/ranking.py time FOLDER      the time of a fit, over that of one for F1; for an idle machine
python benchmarks/ranking.py screening        precision at high recalls, on Spambase and Adult
"""

import warnings
from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np
from common import Row, files, grid, main, run, show_means, split, split_file
from sklearn.model_selection import train_test_split
from speed import race, report
from threadpoolctl import threadpool_limits

import lfrac
from lfrac import studies

OURS, PLAIN = "MetricClassifier", "ridge logistic"
NAMED = ["letter-z", "mammography", "phoneme"]


def high_recall(y: np.ndarray, scores: np.ndarray) -> float:
    """A user's own precision at recalls of 0.95 to 1."""
    hits = np.cumsum(y[np.argsort(-scores, kind="stable")])
    places = np.searchsorted(hits, np.linspace(0.95, 1, 6) * hits[-1] - 1e-9)
    return float(np.mean(hits[places] / (places + 1)))


METRICS = {
    "PRBEP": "prbep",
    "precision at 50": lfrac.metrics.precision_at_k(50),
    "average precision": "auc_pr",
    "precision at recalls of 0.95 to 1": lfrac.metrics.precision_at_recall(0.95, 1),
    "a function of scores": lfrac.BlackBox(high_recall, response="scores"),
}


def rows(name: str, seed: int, options: Namespace) -> list[Any]:
    return split(*studies.dataset(name), seed) if name in NAMED else split_file(files(options)[name], seed)


def tested(metric: str, method: str, seed: int, X: Any, X_test: Any, y: Any, y_test: Any) -> Row:
    model = lfrac.MetricClassifier(METRICS[metric], refine=method == OURS, random_state=seed)
    return {"value": model.fit(X, y).score(X_test, y_test)}


def quality(options: Namespace) -> None:
    def measure(dataset: str, seed: int, metric: str, method: str) -> Row:
        return tested(metric, method, seed, *rows(dataset, seed, options))

    sets, seeds = [*files(options), *NAMED], range(options.splits or 5)
    trials = grid(dataset=sets, seed=seeds, metric=METRICS, method=[PLAIN, OURS])
    for metric, found in run("ranking-quality", trials, measure, options).groupby("metric", sort=False):
        show_means(str(metric), found, OURS)


def screening(options: Namespace) -> None:
    metric = "precision at recalls of 0.95 to 1"

    def measure(dataset: str, seed: int, method: str) -> Row:
        X, y = studies.dataset(dataset)
        return tested(metric, method, seed, *train_test_split(X, y, train_size=0.5, random_state=seed))

    trials = grid(dataset=["spambase", "adult"], seed=range(options.splits or 5), method=[PLAIN, OURS])
    show_means(metric, run("ranking-screening", trials, measure, options), OURS)


def time(options: Namespace) -> None:
    found = {}
    for name in [*files(options), *NAMED]:
        X, _, y, _ = rows(name, 0, options)
        models = map(lfrac.MetricClassifier, ["f1", *METRICS.values()])
        (f1, *others), _ = race(*(partial(model.fit, X, y) for model in models))
        ratios = {f"ratio, {metric}": seconds / f1 for metric, seconds in zip(METRICS, others, strict=True)}
        found[name] = {"F1, s": f1} | ratios
    report("The time of a fit over that of one for F1", found)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # of copies among the rows
        main(__doc__, {part.__name__: part for part in (quality, time, screening)})
