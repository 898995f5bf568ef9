"""Whether what the estimators report is true of fresh rows, in made-up populations.

python benchmarks/honesty.py grid         best_score_ beside the F1 of fresh rows, and beside the tuner's
python benchmarks/honesty.py ensemble     the same for the ensemble
python benchmarks/honesty.py confidence   how often a bound at confidence 0.95 holds in the population
"""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import Row, grid, main, run, show
from scipy.special import logit
from scipy.stats import norm
from worlds import SHAPES, draw, gaussian

import lfrac
from lfrac.studies.baselines import TunedThreshold

METHODS = {
    "tuner": partial(TunedThreshold, lean=True),
    "MetricClassifier": lfrac.MetricClassifier,
    "PluginClassifier": lfrac.PluginClassifier,
    "ensemble": lfrac.MetricEnsembleClassifier,
}
CELL = ["shape", "classes", "signal"]

# The objective, the bounded metric, and the bound.
BOUNDS = {
    "recall ≥ 0.8": ("f1", "recall", {"at_least": 0.8}),
    "precision ≥ 0.6": ("recall", "precision", {"at_least": 0.6}),
    "specificity ≥ 0.9": ("recall", "specificity", {"at_least": 0.9}),
    "flagged ≤ 0.1": ("f1", "positive_rate", {"at_most": 0.1}),
}
SIZES = {"tall": (1000, 8), "middling": (1000, 40), "wide": (300, 150)}
PRIOR, RAISED = 0.25, 4


def reported_and_true(methods: list[str], splits: int, options: Namespace) -> None:
    def measure(method: str, **cell: Any) -> Row:
        training, fresh = draw(**cell)
        model = METHODS[method]().fit(*training)
        return {"reported": getattr(model, "best_score_", np.nan), "true": model.score(*fresh)}

    levels = {"shape": SHAPES, "classes": ["rare", "balanced"], "signal": ["signal", "noise"]}
    trials = grid(**levels, seed=range(options.splits or splits), method=["tuner", *methods])
    means = run("honesty-grid", trials, measure, options).groupby([*CELL, "method"], sort=False)
    reported, true = (means[column].mean().unstack(sort=False) for column in ("reported", "true"))
    table = true[["tuner"]].map("{:.3f}".format)
    for method in methods:
        table[f"{method}: lead"] = (true[method] - true["tuner"]).map("{:+.3f}".format)
        table[f"{method}: flattery"] = (reported[method] - true[method]).map("{:+.3f}".format)
    show("Fresh F1, each estimator's lead over it, and best_score_ less its own fresh F1", table)


def population_rates(model: Any, columns: int, shift: float = 1.0) -> np.ndarray:
    """The flagged shares of the positives and the negatives. The rule is linear, and each class Gaussian."""
    if isinstance(model, lfrac.PluginClassifier):
        score, cut = model.estimator_.decision_function, logit(np.clip(model.threshold_, 0, 1))
    else:
        score, cut = model.decision_function, 0.0
    (origin,) = score(np.zeros((1, columns)))
    w = score(np.eye(columns)) - origin
    return norm.cdf((origin - cut + np.array([shift * w[:RAISED].sum(), 0])) / np.linalg.norm(w))


def population_value(model: Any, metric: str, columns: int) -> float:
    recall, alarms = population_rates(model, columns)
    shares = [PRIOR * recall, (1 - PRIOR) * alarms, PRIOR * (1 - recall), (1 - PRIOR) * (1 - alarms)]
    return lfrac.score(metric, [1, 0, 1, 0], [1, 1, 0, 0], sample_weight=shares)


def confidence(options: Namespace) -> None:
    def measure(shape: str, bound: str, method: str, seed: int) -> Row:
        (rows, columns), (objective, metric, limit) = SIZES[shape], BOUNDS[bound]
        X, y = gaussian(np.random.default_rng(seed), rows, PRIOR, 1.0, columns, RAISED)
        model = METHODS[method](
            metric=objective, constraint=lfrac.Constraint(metric, **limit, confidence=0.95)
        )
        try:
            model.fit(X, y)
        except ValueError as error:
            if "No model meets" not in str(error):
                raise
            return {"returned": 0}
        value = population_value(model, metric, columns)
        holds = limit.get("at_least", 0) <= value <= limit.get("at_most", 1)
        return {"returned": 1, "holds": int(holds), "value": value}

    methods = ["MetricClassifier", "PluginClassifier"]
    trials = grid(shape=SIZES, bound=BOUNDS, method=methods, seed=range(options.splits or 300))
    found = run("honesty-confidence", trials, measure, options)
    means = found.groupby(["shape", "bound", "method"], sort=False)[["returned", "holds", "value"]].mean()
    table = {
        "a model is returned": means["returned"].map("{:.0%}".format),
        "the bound holds": means["holds"].map("{:.1%}".format),
        "its mean value": means["value"].map("{:.3f}".format),
    }
    show("Bounds at confidence 0.95", pd.DataFrame(table))


if __name__ == "__main__":
    parts = {
        "grid": partial(reported_and_true, ["MetricClassifier", "PluginClassifier"], 30),
        "ensemble": partial(reported_and_true, ["ensemble"], 10),
        "confidence": confidence,
    }
    main(__doc__, parts)
