"""MetricClassifier beside scikit-learn's threshold tuner, on test rows.

python benchmarks/quality.py paper           the first paper's 18 sets
python benchmarks/quality.py binary FOLDER   sets of two classes
python benchmarks/quality.py rest FOLDER     one class or label of each set, against the rest
python benchmarks/quality.py opaque          AdaptiveSurrogateClassifier, given F1 as a black box
"""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import Row, files, grid, load, main, named_trials, run, show_means, split, split_file, split_named

import lfrac
from lfrac.datasets import BUNDLED, PAPER_SETS
from lfrac.studies.baselines import TunedThreshold

OURS = "MetricClassifier"
METHODS = {
    "tuner": partial(TunedThreshold, lean=True),
    "tuner, C tuned": partial(TunedThreshold, lean=True, tune_C=True),
    "ridge and threshold": partial(lfrac.MetricClassifier, refine=False),
    OURS: lfrac.MetricClassifier,
}
MAIN_METHODS = ["tuner", "ridge and threshold", OURS]
USUAL_SHARE = 0.1  # of a set's classes or labels, the one whose share is nearest to this is the positive


def opaque_f1(y: np.ndarray, predicted: np.ndarray) -> float:
    return 2 * (y @ predicted) / (y.sum() + predicted.sum())


def compare(name: str, trials: list[Row], rows: Callable[[str, int], list[Any]], options: Namespace) -> None:
    def measure(dataset: str, seed: int, metric: str, method: str) -> Row:
        X, X_test, y, y_test = rows(dataset, seed)
        model = METHODS[method](metric, random_state=seed).fit(X, y)
        return {"value": model.score(X_test, y_test)}

    for metric, found in run(f"quality-{name}", trials, measure, options).groupby("metric", sort=False):
        show_means(str(metric), found, OURS)


def paper(options: Namespace) -> None:
    trials = named_trials(PAPER_SETS, options, metric=["f1"], method=MAIN_METHODS)
    compare("paper", trials, split_named, options)


def binary(options: Namespace) -> None:
    sets = files(options)
    trials = grid(dataset=sets, seed=range(options.splits or 20), metric=["f1"], method=MAIN_METHODS)
    compare("binary", trials, lambda name, seed: split_file(sets[name], seed), options)


def against_the_rest(path: Path, seed: int) -> list[Any]:
    X, y = load(path)
    flags = y if y.ndim == 2 else y[:, None] == np.unique(y)
    return split(X, flags[:, np.abs(flags.mean(axis=0) - USUAL_SHARE).argmin()].astype(int), seed)


def rest(options: Namespace) -> None:
    sets = files(options)
    splits = partial(grid, dataset=sets, seed=range(options.splits or 5))
    trials = splits(metric=["f1"], method=METHODS) + splits(metric=["mcc"], method=["tuner", OURS])
    compare("rest", trials, lambda name, seed: against_the_rest(sets[name], seed), options)


def opaque(options: Namespace) -> None:
    def measure(dataset: str, seed: int, method: str) -> Row:
        X, X_test, y, y_test = split_named(dataset, seed)
        kind = (
            partial(lfrac.AdaptiveSurrogateClassifier, opaque_f1) if method == "adaptive" else METHODS[method]
        )
        return {"value": kind(random_state=seed).fit(X, y).score(X_test, y_test)}

    trials = named_trials(BUNDLED, options, method=["tuner", "adaptive"])
    show_means("F1 as a black box", run("quality-opaque", trials, measure, options), "adaptive")


if __name__ == "__main__":
    main(__doc__, {"paper": paper, "binary": binary, "rest": rest, "opaque": opaque})
