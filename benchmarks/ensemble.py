"""MetricEnsembleClassifier beside boosting, CatBoost and AutoGluon, on test rows.

python benchmarks/ensemble.py f1 FOLDER      beside boosting with a tuned threshold, and the linear model
python benchmarks/ensemble.py mcc FOLDER     the same for MCC
python benchmarks/ensemble.py peers FOLDER   beside CatBoost and AutoGluon, from the extra `benchmarks`
python benchmarks/ensemble.py paper          the first paper's 18 sets
python benchmarks/ensemble.py adult          the raw Adult table
"""

from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd
from common import (
    Row,
    files,
    grid,
    main,
    named_trials,
    run,
    show_means,
    show_seconds,
    split_file,
    split_named,
    timed,
)
from peers import PEERS
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, train_test_split
from skrub import tabular_pipeline

import lfrac
from lfrac.datasets import PAPER_SETS

OURS, BOOSTING, LINEAR = "ensemble", "tuned boosting", "MetricClassifier"


def folds(seed: int) -> StratifiedKFold:
    return StratifiedKFold(5, shuffle=True, random_state=seed)


def tuned_boosting(metric: str, seed: int) -> TunedThresholdClassifierCV:
    trees = HistGradientBoostingClassifier(random_state=0)
    return TunedThresholdClassifierCV(trees, scoring=lfrac.scorer(metric), cv=folds(seed))


METHODS: dict[str, Callable[[str, int], Any]] = {
    LINEAR: lambda metric, seed: lfrac.MetricClassifier(metric, random_state=seed),
    BOOSTING: tuned_boosting,
    OURS: lambda metric, seed: lfrac.MetricEnsembleClassifier(metric, random_state=seed),
}


def tested(model: Any, metric: str, X: Any, X_test: Any, y: Any, y_test: Any) -> Row:
    """``at_half`` is what the same probabilities score without the tuned threshold."""
    _, seconds = timed(model.fit, X, y)
    row = {"value": lfrac.score(metric, y_test, model.predict(X_test)), "seconds": seconds}
    if hasattr(model, "predict_proba"):
        row["at_half"] = lfrac.score(metric, y_test, 1 * (model.predict_proba(X_test)[:, 1] > 0.5))
    if hasattr(model, "members_"):
        row["flattery"] = model.best_score_ - row["value"]
    return row


def folder_trials(options: Namespace, metric: str, methods: Iterable[str]) -> pd.DataFrame:
    sets = files(options)

    def measure(dataset: str, seed: int, method: str) -> Row:
        return tested(METHODS[method](metric, seed), metric, *split_file(sets[dataset], seed))

    trials = grid(dataset=sets, seed=range(options.splits or 5), method=methods)
    return run(f"ensemble-{metric}", trials, measure, options)


def f1(options: Namespace) -> None:
    trials = folder_trials(options, "f1", [LINEAR, BOOSTING, OURS])
    show_means("F1", trials, OURS)
    show_means("F1 when probabilities are cut at one half", trials, OURS, of="at_half")
    show_seconds(trials, OURS)
    print(f"\nbest_score_ less the test F1 is {trials['flattery'].mean():+.4f} on average.")


def mcc(options: Namespace) -> None:
    show_means("MCC", folder_trials(options, "mcc", [BOOSTING, OURS]), OURS)


def peer_trials(options: Namespace, methods: Iterable[str]) -> pd.DataFrame:
    sets = files(options)

    def measure(method: str, seed: int, dataset: str) -> Row:
        X, X_test, y, y_test = split_file(sets[dataset], seed)
        predict, seconds = timed(PEERS[method], X, y, seed)
        return {"value": lfrac.score("f1", y_test, predict(X_test).astype(int)), "seconds": seconds}

    trials = grid(method=methods, seed=range(options.splits or 5), dataset=sets)
    return run("ensemble-peers", trials, measure, options)


def peers(options: Namespace) -> None:
    trials = pd.concat([peer_trials(options, PEERS), folder_trials(options, "f1", [OURS])])
    show_means("F1", trials, OURS)
    show_seconds(trials, OURS)


def paper(options: Namespace) -> None:
    def measure(dataset: str, seed: int, method: str) -> Row:
        return tested(METHODS[method]("f1", seed), "f1", *split_named(dataset, seed, most_rows=12_000))

    trials = named_trials(PAPER_SETS, options, method=[OURS])
    show_means("F1 from at most 12,000 rows", run("ensemble-paper", trials, measure, options), OURS)


def adult(options: Namespace) -> None:
    def measure(dataset: str, seed: int, method: str) -> Row:
        frame = lfrac.load_dataset(dataset, as_frame=True)
        X, y = frame.drop(columns=["income", "split"]), 1 * frame["income"].str.contains(">")
        parts = train_test_split(X, y, train_size=15_000, stratify=y, random_state=seed)
        model = METHODS[method]("f1", seed)
        if method == BOOSTING:
            model.estimator = tabular_pipeline(model.estimator)
        return tested(model, "f1", *parts)

    trials = grid(dataset=["adult-raw"], seed=range(options.splits or 3), method=[BOOSTING, OURS])
    show_means("F1 from 15,000 rows of the raw table", run("ensemble-adult", trials, measure, options), OURS)


if __name__ == "__main__":
    main(__doc__, {"f1": f1, "mcc": mcc, "peers": peers, "paper": paper, "adult": adult})
