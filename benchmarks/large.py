"""The ensemble beside LightGBM and CatBoost, on all rows of six large sets, of which 70% train.

python benchmarks/large.py all        F1 and time; it runs whatever the next three have not
python benchmarks/large.py ensemble   one method alone, so that the methods can run side by side
python benchmarks/large.py LightGBM
python benchmarks/large.py CatBoost   from the extra `benchmarks`

Seconds are the process's CPU time for a fit on one thread. docs/data.md says how to get the four sets that
do not come with the package.
"""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from common import TRAINING_SHARE, Row, grid, main, run, show, show_means, show_seconds
from peers import Predict, single_catboost, single_lightgbm
from sklearn.model_selection import train_test_split

import lfrac
from lfrac import studies

OURS = "ensemble"
SETS = ("adult-raw", "credit-default", "w8a", "protein_homo", "cod-rna", "skin_nonskin")


def ensemble(X: np.ndarray, y: np.ndarray, seed: int) -> Predict:
    return lfrac.MetricEnsembleClassifier("f1", random_state=seed).fit(X, y).predict


METHODS: dict[str, Callable[[np.ndarray, np.ndarray, int], Predict]] = {
    "LightGBM": single_lightgbm,
    "CatBoost": single_catboost,
    OURS: ensemble,
}


def measure(dataset: str, seed: int, method: str) -> Row:
    X, y = studies.dataset(dataset)
    X, X_test, y, y_test = train_test_split(X, y, train_size=TRAINING_SHARE, stratify=y, random_state=seed)
    start = time.process_time()
    predict = METHODS[method](X, y, seed)
    seconds = time.process_time() - start
    return {"value": lfrac.score("f1", y_test, predict(X_test).astype(int)), "seconds": seconds}


def report(methods: list[str], options: Namespace) -> None:
    found = []
    for method in methods:  # each has a file of its own, so that two processes never write to one
        trials = grid(dataset=SETS, seed=range(options.splits or 5), method=[method])
        found.append(run(f"large-{method}", trials, measure, options))
    results = pd.concat(found)
    show_means("F1", results, methods[-1])
    show("Seconds", studies.means(results, of="seconds").map("{:.3g}".format))
    show_seconds(results, methods[-1])


if __name__ == "__main__":
    parts = {method: partial(report, [method]) for method in METHODS}
    main(__doc__, {"all": partial(report, list(METHODS)), **parts})
