"""The metrics by name, those with parameters, and ``score``."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac.metrics import counts, ranking
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.counts import Balanced, CountMetric, LinearFractional
from lfrac.metrics.ranking import RankingMetric

MetricLike: TypeAlias = str | Metric | Callable[..., Any]

_ALL = {"tp": 1, "fp": 1, "fn": 1, "tn": 1}

NAMED: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        LinearFractional({"tp": 2}, {"tp": 2, "fp": 1, "fn": 1}, name="f1"),
        LinearFractional({"tp": 1}, {"tp": 1, "fp": 1, "fn": 1}, name="jaccard"),
        LinearFractional({"tp": 1, "tn": 1}, _ALL, name="accuracy"),
        Balanced("balanced_accuracy", greater_is_better=True),
        LinearFractional({"fp": 1, "fn": 1}, _ALL, greater_is_better=False, name="error"),
        Balanced("ber", greater_is_better=False),
        LinearFractional({"tp": 1}, {"tp": 1, "fp": 1}, name="precision"),
        LinearFractional({"tp": 1}, {"tp": 1, "fn": 1}, name="recall"),
        LinearFractional({"tn": 1}, {"tn": 1, "fp": 1}, name="specificity"),
        LinearFractional({"tp": 1, "fp": 1}, _ALL, name="positive_rate"),
        CountMetric("mcc", counts.mcc),
        CountMetric("fmi", counts.fmi),
        CountMetric("gmean", counts.gmean),
        CountMetric("hmean", counts.hmean),
        RankingMetric("prbep", ranking.prbep),
        RankingMetric("auc_pr", ranking.average_precision),
        RankingMetric("ndcg", ranking.ndcg),
        RankingMetric("map", ranking.expected_precision),
        RankingMetric("mrr", ranking.reciprocal_rank),
    )
}


def f_beta(beta: float) -> LinearFractional:
    """(1 + β²)TP / ((1 + β²)TP + β²FN + FP): recall counts β times as much as precision."""
    checks.within(beta, "beta", 0)
    top = 1 + beta**2
    return LinearFractional({"tp": top}, {"tp": top, "fp": 1, "fn": beta**2}, name=f"f_beta({beta:g})")


def tversky(alpha: float, beta: float) -> LinearFractional:
    """TP / (TP + α·FP + β·FN)."""
    return LinearFractional({"tp": 1}, {"tp": 1, "fp": alpha, "fn": beta}, name=f"tversky({alpha}, {beta})")


def weighted_accuracy(tp: float = 1, tn: float = 1, fp: float = 1, fn: float = 1) -> LinearFractional:
    """(w₁TP + w₂TN) / (w₁TP + w₂TN + w₃FP + w₄FN), with a weight for each count."""
    name = f"weighted_accuracy({tp=}, {tn=}, {fp=}, {fn=})"
    return LinearFractional({"tp": tp, "tn": tn}, {"tp": tp, "tn": tn, "fp": fp, "fn": fn}, name=name)


def gower_legendre(alpha: float) -> LinearFractional:
    """(TP + TN) / (TP + α(FP + FN) + TN)."""
    checks.within(alpha, "alpha", 0)
    denominator = {"tp": 1, "tn": 1, "fp": alpha, "fn": alpha}
    return LinearFractional({"tp": 1, "tn": 1}, denominator, name=f"gower_legendre({alpha:g})")


def cost(*, fp: float, fn: float, tp: float = 0, tn: float = 0) -> LinearFractional:
    """The mean cost of a row, given the cost of each outcome. Lower is better; a gain is a negative cost."""
    name = f"cost({fp=}, {fn=}" + (f", {tp=}, {tn=})" if tp or tn else ")")
    return LinearFractional(
        {"tp": tp, "fp": fp, "fn": fn, "tn": tn}, _ALL, greater_is_better=False, name=name
    )


def precision_at_k(k: int) -> Metric:
    """The positives among the k highest scores, divided by k."""
    checks.whole(k, "k")
    return RankingMetric(f"precision_at_k({k})", ranking.precision_at, k)


def recall_at_k(k: int) -> Metric:
    """The share of the positives that are among the k highest scores."""
    checks.whole(k, "k")
    return RankingMetric(f"recall_at_k({k})", ranking.recall_at, k)


def resolve(metric: MetricLike) -> Metric:
    """The metric object for a name, an object, or a function(y_true, y_pred) where higher is better."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return BlackBox(metric)
    checks.choice(metric, "metric", NAMED)
    return NAMED[metric]


def score(
    metric: MetricLike,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    qid: ArrayLike | None = None,
) -> float:
    """The value of a metric, in its natural sign.

    Parameters
    ----------
    metric : str, metric object or function(y_true, y_pred)
    y_true : labels
    y_pred : predicted labels; for a ranking metric, scores that rise towards the positive class
    sample_weight : frequencies: weight 2 is the row twice
    pos_label : the positive class; needed unless the labels are in {0, 1} or {-1, 1}
    qid : query ids, for a metric that averages over queries

    Examples
    --------
    >>> score("jaccard", [1, 1, 0, 0], [1, 0, 0, 0])
    0.5
    >>> score("prbep", ["a", "a", "b", "b"], [0.9, 0.2, 0.5, 0.1], pos_label="a")
    0.5
    """
    metric, truth = resolve(metric), checks.vector(y_true, "y_true")
    labels, n = checks.distinct(truth), len(truth)
    if metric.response == "scores":
        positive, response = checks.positive_label(labels, pos_label), checks.numbers(y_pred, "y_pred", n)
    else:
        predicted = checks.vector(y_pred, "y_pred", n)
        seen = list(dict.fromkeys(labels + checks.distinct(predicted)))
        if len(labels) <= 2 < len(seen):
            raise ValueError(
                f"{metric.name} needs predicted labels of two classes, "
                f"but y_true and y_pred hold {checks.listing(seen)}."
            )
        positive = checks.positive_label(seen, pos_label)
        response = predicted == positive
    weight = checks.frequencies(sample_weight, n)
    metric.check(weight, qid)
    queries = None if qid is None else checks.codes(qid, "qid", n)[1]
    return float(metric.evaluate(truth == positive, np.atleast_2d(response), weight, queries)[0])
