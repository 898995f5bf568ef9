"""Whether what is reported is true on rows as people have them, in made-up populations.

python benchmarks/rows.py copies    best_score_ and the fresh F1, with and without copies of rows
python benchmarks/rows.py weights   how often a bound at confidence 0.95 is broken, under weights
python benchmarks/rows.py few       best_score_ less the fresh F1, with 10, 30 and 100 positives
python benchmarks/rows.py groups    the reported gap between small groups beside the true one
"""

import warnings
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import Row, grid, main, run, show
from honesty import population_rates
from scipy.stats import norm
from worlds import gaussian

import lfrac

ESTIMATORS = {
    "MetricClassifier": lfrac.MetricClassifier,
    "PluginClassifier": lfrac.PluginClassifier,
    "ensemble": lfrac.MetricEnsembleClassifier,
}
COPIES = {"none": np.r_[:600], "30% twice": np.r_[:600, :180], "each three times": np.tile(np.r_[:600], 3)}
BOUNDS = {
    "survey": ["recall ≥ 0.8", "precision ≥ 0.5"],
    "class-balanced": ["recall ≥ 0.8", "precision ≥ 0.8"],
    "downsampling": ["recall ≥ 0.8", "precision ≥ 0.5", "precision ≥ 0.25"],
}
GROUP_SHARES = (0.4, 0.27, 0.18, 0.1, 0.05)
GAP = 0.05


def reported_and_true(method: str, X: Any, y: np.ndarray, fresh: tuple[Any, Any]) -> Row:
    model = ESTIMATORS[method]().fit(X, y)
    return {"true": (true := model.score(*fresh)), "flattery": model.best_score_ - true}


def copies(options: Namespace) -> None:
    def measure(copies: str, method: str, seed: int) -> Row:
        rng = np.random.default_rng(seed)
        (X, y), fresh = (gaussian(rng, n, 0.15, 0.5, 8, 4) for n in (600, 10_000))
        return reported_and_true(method, X[COPIES[copies]], y[COPIES[copies]], fresh)

    trials = grid(copies=COPIES, method=ESTIMATORS, seed=range(options.splits or 20))
    cells = run("rows-copies", trials, measure, options).groupby(["copies", "method"], sort=False)
    text = cells["true"].mean().map("{:.3f}".format) + cells["flattery"].mean().map(" ({:+.3f})".format)
    show("Fresh F1 (and best_score_ less that)", text.unstack(sort=False))


def few(options: Namespace) -> None:
    def measure(positives: int, method: str, seed: int) -> Row:
        rng = np.random.default_rng(seed)
        y = 1 * (rng.permutation(1000) < positives)
        X = rng.standard_normal((1000, 8)) + np.outer(y, np.arange(8) < 4)
        return reported_and_true(method, X, y, gaussian(rng, 20_000, positives / 1000, 1.0, 8, 4))

    trials = grid(positives=[10, 30, 100], method=ESTIMATORS, seed=range(options.splits or 60))
    cells = run("rows-few", trials, measure, options).groupby(["positives", "method"], sort=False)["flattery"]
    text = cells.mean().map("{:+.3f}".format) + cells.sem().map(" ± {:.3f}".format)
    show("best_score_ less the fresh F1", text.unstack(sort=False))


def weighted_sample(weights: str, rng: np.random.Generator) -> tuple[Any, Any, Any, float, float]:
    """X, y, the weights, the share of positives in the population that they stand for, and its shift."""
    if weights == "downsampling":
        X, y = gaussian(rng, 30_000, 0.01, 1.25, 8, 4)
        kept = (y == 1) | (rng.random(len(y)) < 1 / 20)
        return X[kept], y[kept], np.where(y[kept], 1.0, 20.0), 0.01, 1.25
    X, y = gaussian(rng, 600, 0.25, 0.7, 8, 4)
    if weights == "survey":
        return X, y, rng.uniform(100, 2000, 600), 0.25, 0.7
    return X, y, 300 / np.bincount(y)[y], 0.5, 0.7


def granted(choose: Callable[[], Any]) -> Any:
    """What is chosen, or None if the bound is refused."""
    try:
        return choose()
    except ValueError as error:
        if "No model meets" not in str(error):
            raise
        return None


def weights(options: Namespace) -> None:
    def measure(weights: str, bound: str, method: str, seed: int) -> Row:
        X, y, weight, prior, shift = weighted_sample(weights, np.random.default_rng(seed))
        metric, _, number = bound.split()
        objective, least = "f1" if metric == "recall" else "recall", float(number)
        if method == "unweighted":  # the same odds of a flagged row, among the rows that were kept
            least, weight = (20 * least / (19 * least + 1) if metric == "precision" else least), None
        sure = lfrac.Constraint(metric, at_least=least, confidence=0.95)
        if method in ESTIMATORS:
            model = granted(lambda: ESTIMATORS[method](metric=objective, constraint=sure).fit(X, y, weight))
            rates = model and population_rates(model, 8, shift)
        else:
            scores = X[:, :4].sum(axis=1) / 2
            cut = granted(
                lambda: lfrac.best_threshold(y, scores, objective, constraint=sure, sample_weight=weight)
            )
            rates = cut and norm.sf(cut.threshold - np.array([2 * shift, 0]))
        if rates is None:
            return {"granted": 0, "broken": 0}
        true = rates[0] if metric == "recall" else prior * rates[0] / (rates @ [prior, 1 - prior])
        return {"granted": 1, "broken": int(true < float(number))}

    trials = []
    for kind, bounds in BOUNDS.items():
        methods = ["best_threshold", "MetricClassifier", "PluginClassifier"]
        methods += ["unweighted"] * (kind == "downsampling")
        trials += grid(weights=[kind], method=methods, bound=bounds, seed=range(options.splits or 300))
    cells = run("rows-weights", trials, measure, options).groupby(["weights", "bound", "method"], sort=False)
    text = cells["broken"].mean().map("{:.1%}".format) + cells["granted"].mean().map(" ({:.0%})".format)
    show("Samples in which the bound is broken (and granted)", text.unstack())


def grouped(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Five more columns tell a row's group, roughly. Positives stand out less in the smaller groups."""
    X, y = gaussian(rng, n, 0.2, 1.0, 4, 4)
    group = rng.choice(5, n, p=GROUP_SHARES)
    X -= 0.08 * (group * y)[:, None]
    return np.column_stack([X, np.eye(5)[group] + rng.normal(0, 0.4, (n, 5))]), y, group


def groups(options: Namespace) -> None:
    def measure(rows: int, method: str, seed: int) -> Row:
        rng = np.random.default_rng(seed)
        (X, y, group), (X_fresh, y_fresh, fresh) = grouped(rng, rows), grouped(rng, 100_000)
        model = ESTIMATORS[method](constraint=lfrac.Constraint("recall", max_gap=GAP))
        with warnings.catch_warnings(record=True, action="always") as caught:
            if not granted(lambda: model.fit(X, y, sensitive_features=group)):
                return {"granted": 0}
        found = pd.Series(model.predict(X_fresh[y_fresh == 1])).groupby(fresh[y_fresh == 1]).mean()
        warned = any("max_gap" in str(warning.message) for warning in caught)
        row = {"granted": 1, "reported": model.constraints_[0]["gap"], "true": np.ptp(found)}
        return row | {"warned": int(warned), "twice, in silence": int(row["true"] > 2 * GAP and not warned)}

    trials = grid(rows=[1500], method=list(ESTIMATORS)[:2], seed=range(options.splits or 20))
    trials += grid(rows=[1500], method=["ensemble"], seed=range(options.splits or 8))
    trials += grid(rows=[40_000], method=list(ESTIMATORS)[:2], seed=range(options.splits or 5))
    cells = run("rows-groups", trials, measure, options).groupby(["rows", "method"], sort=False)
    means = cells[["granted", "reported", "true", "warned", "twice, in silence"]].mean()
    show(f"The gap in recall, under a bound of {GAP}", means.map("{:.3f}".format))


if __name__ == "__main__":
    main(__doc__, {"copies": copies, "weights": weights, "few": few, "groups": groups})
