"""MetricEnsembleClassifier beside boosting, CatBoost and AutoGluon, on test rows.

python benchmarks/ensemble.py f1 FOLDER      beside boosting with a tuned threshold, and the linear model
python benchmarks/ensemble.py mcc FOLDER     the same for MCC
python benchmarks/ensemble.py peers FOLDER   beside CatBoost and AutoGluon, from the extra `benchmarks`
python benchmarks/ensemble.py paper          the first paper's 18 sets
python benchmarks/ensemble.py adult          the raw Adult table

The next take a folder of .csv.xz tables, in which columns named y, y_* or meta_* are no features.

python benchmarks/ensemble.py raw FOLDER      F1 of the column y, beside CatBoost where there is no long text
python benchmarks/ensemble.py text FOLDER     y_true from a first column of text, beside TF-IDF
python benchmarks/ensemble.py service TABLE   the time to predict one row, and the size of the saved model
"""

import pickle
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import skops.io
from common import (
    Row,
    files,
    grid,
    load_table,
    main,
    named_trials,
    run,
    show,
    show_means,
    show_seconds,
    split,
    split_file,
    split_named,
    tables,
    timed,
)
from peers import PEERS, catboost_on_a_table
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, train_test_split
from sklearn.pipeline import make_pipeline
from skrub import tabular_pipeline

import lfrac
from lfrac.datasets import PAPER_SETS

OURS, BOOSTING, LINEAR = "ensemble", "tuned boosting", "MetricClassifier"
LONG_TEXT = 5  # words in a cell, on average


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
        row["optimism"] = model.best_score_ - row["value"]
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
    show_means("F1 at a threshold of one half", trials, OURS, of="at_half")
    show_seconds(trials, OURS)
    print(f"\nbest_score_ differs from the test F1 by {trials['optimism'].mean():+.4f} on average.")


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


def is_long_text(column: pd.Series) -> bool:
    return column.dropna().astype(str).str.split().str.len().mean() > LONG_TEXT


def raw(options: Namespace) -> None:
    sets, seeds = tables(options), range(options.splits or 3)
    plain = [name for name, path in sets.items() if not load_table(path, "y")[0].apply(is_long_text).any()]

    def measure(dataset: str, seed: int, method: str) -> Row:
        X, X_test, y, y_test = split(*load_table(sets[dataset], "y"), seed)
        if method == OURS:
            return tested(METHODS[OURS]("f1", seed), "f1", X, X_test, y, y_test)
        predict, seconds = timed(catboost_on_a_table, X, y, seed)
        return {"value": lfrac.score("f1", y_test, predict(X_test).astype(int)), "seconds": seconds}

    trials = grid(dataset=sets, seed=seeds, method=[OURS]) + grid(
        dataset=plain, seed=seeds, method=["CatBoost"]
    )
    found = run("ensemble-raw", trials, measure, options)
    for title, part in {
        "F1": found[found["method"] == OURS],
        "F1 without long text": found[found["dataset"].isin(plain)],
    }.items():
        show_means(title, part, OURS)
        show_seconds(part, OURS)


def text(options: Namespace) -> None:
    sets = {
        name: path
        for name, path in tables(options).items()
        if is_long_text(load_table(path, "y_true")[0].iloc[:, 0])
    }

    def measure(dataset: str, seed: int, method: str) -> Row:
        X, y = load_table(sets[dataset], "y_true")
        metric = "f1" if len(set(y)) == 2 else "f1_macro"
        if method == OURS:
            model, X = METHODS[OURS](metric, seed), X.iloc[:, :1]
        else:
            linear = lfrac.MetricClassifier(metric, standardize=method == LINEAR, random_state=seed)
            model, X = make_pipeline(TfidfVectorizer(), linear), X.iloc[:, 0]
        X, X_test, y, y_test = split(X, y, seed)
        return {"value": model.fit(X, y).score(X_test, y_test)}

    trials = grid(dataset=sets, seed=range(options.splits or 3), method=["standardize=False", LINEAR, OURS])
    show_means("F1 or, of more classes, macro-F1", run("ensemble-text", trials, measure, options), OURS)


def service(options: Namespace) -> None:
    def measure(seed: int, method: str) -> Row:
        X, X_test, y, _ = split(*load_table(options.folder, "y"), seed)
        peer = tabular_pipeline(HistGradientBoostingClassifier(random_state=0))
        model = (METHODS[OURS]("f1", seed) if method == OURS else peer).fit(X, y)
        seconds = np.median([timed(model.predict, X_test[row : row + 1])[1] for row in range(30)])
        sizes = {"pickle, MB": len(pickle.dumps(model)) / 1e6, "skops, MB": len(skops.io.dumps(model)) / 1e6}
        return {"one row, ms": 1000 * seconds, **sizes}

    trials = grid(seed=range(options.splits or 3), method=["skrub and boosting", OURS])
    found = run("ensemble-service", trials, measure, options).groupby("method", sort=False)
    show("In service", found[["one row, ms", "pickle, MB", "skops, MB"]].mean().map("{:.3g}".format))


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (f1, mcc, peers, paper, adult, raw, text, service)})
