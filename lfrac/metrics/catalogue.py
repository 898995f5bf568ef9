"""The metrics that go by a name, and those with parameters.

The latter are classes, so that a search can vary their parameters, but are named like the functions that
they stand for.
"""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.metrics import counts, ranking
from lfrac.metrics.base import Metric
from lfrac.metrics.counts import CELLS, Balanced, CountMetric, LinearFractional
from lfrac.metrics.money import MoneyByRow, Price
from lfrac.metrics.ranking import Quotas, RankingMetric

_ALL = dict.fromkeys(CELLS, 1)

F1 = LinearFractional({"tp": 2}, {"tp": 2, "fp": 1, "fn": 1}, name="f1")
BINARY: tuple[Metric, ...] = (
    F1,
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
    RankingMetric("roc_auc", ranking.roc_auc),
    RankingMetric("ndcg", ranking.ndcg),
    RankingMetric("map", ranking.expected_precision),
    RankingMetric("mrr", ranking.reciprocal_rank),
)


class f_beta(LinearFractional):
    """(1 + β²)TP / ((1 + β²)TP + β²FN + FP): recall counts β times as much as precision."""

    def __init__(self, beta: float) -> None:
        checks.within(beta, "beta", 0)
        top = 1 + beta**2
        super().__init__({"tp": top}, {"tp": top, "fp": 1, "fn": beta**2}, name=f"f_beta({beta:g})")


class tversky(LinearFractional):
    """TP / (TP + α·FP + β·FN)."""

    def __init__(self, alpha: float, beta: float) -> None:
        super().__init__({"tp": 1}, {"tp": 1, "fp": alpha, "fn": beta}, name=f"tversky({alpha}, {beta})")


class weighted_accuracy(LinearFractional):
    """(w₁TP + w₂TN) / (w₁TP + w₂TN + w₃FP + w₄FN), with a weight for each count."""

    def __init__(self, tp: float = 1, tn: float = 1, fp: float = 1, fn: float = 1) -> None:
        name = f"weighted_accuracy({tp=}, {tn=}, {fp=}, {fn=})"
        super().__init__({"tp": tp, "tn": tn}, {"tp": tp, "tn": tn, "fp": fp, "fn": fn}, name=name)


class gower_legendre(LinearFractional):
    """(TP + TN) / (TP + α(FP + FN) + TN)."""

    def __init__(self, alpha: float) -> None:
        checks.within(alpha, "alpha", 0)
        denominator = {"tp": 1, "tn": 1, "fp": alpha, "fn": alpha}
        super().__init__({"tp": 1, "tn": 1}, denominator, name=f"gower_legendre({alpha:g})")


class cost(LinearFractional):
    """The mean cost of a row, given the price of each outcome. Lower is better.

    A price is a number, or the name of a column. The column is one of X if it is known when you predict, or
    else one of the table that is passed as ``prices``.

    Examples
    --------
    >>> import lfrac, pandas
    >>> X = pandas.DataFrame({"amount": [100, 40, 70]})
    >>> lfrac.score(cost(fp=5, fn="amount"), [1, 1, 0], [0, 1, 1], X=X)
    35.0
    """

    greater_is_better = False
    advice_for_classes = "Use lfrac.metrics.cost_matrix."

    def __init__(self, *, tp: Price = 0, fp: Price = 0, fn: Price = 0, tn: Price = 0) -> None:
        prices = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
        for cell, price in prices.items():
            if not isinstance(price, Real | str):
                raise ValueError(
                    f"The price {cell} must be a number or the name of a column. For a price that differs by "
                    f"row, write {cell}='amount', and put that column in X or in the table prices=."
                )
        listed = ", ".join(f"{cell}={price!r}" for cell, price in prices.items() if price)
        name = f"{type(self).__name__}({listed})"
        numbers = {cell: 1.0 if isinstance(price, str) else price for cell, price in prices.items()}
        super().__init__(numbers, _ALL, greater_is_better=self.greater_is_better, name=name)
        self._by_row = MoneyByRow(name, prices, self.greater_is_better)
        if self._by_row.columns:
            self.formula = self._by_row.formula
            self.priced = True
            self.symmetric = self.uses_one_table = False

    def between(self, negative: Any, positive: Any) -> Metric:
        return self._by_row if self.priced else self

    def stakes(self, amounts: Array | None) -> Array:
        tp, fp, fn, tn = self._factors[0]
        return self.sign * np.array([tp - fn, fp - tn])


class profit(cost):
    """The mean profit of a row, given what each outcome earns. Higher is better, and an expense is negative.

    As in ``cost``, a price is a number, or the name of a column of X or of ``prices``.

    Examples
    --------
    >>> import lfrac, pandas
    >>> gifts = pandas.DataFrame({"net gift": [45, 15, 0, 0]})
    >>> lfrac.score(profit(tp="net gift", fp=-5), [1, 1, 0, 0], [1, 0, 1, 0], X=gifts)
    10.0
    """

    greater_is_better = True

    def __init__(self, tp: Price = 0, fp: Price = 0, fn: Price = 0, tn: Price = 0) -> None:
        super().__init__(tp=tp, fp=fp, fn=fn, tn=tn)


class precision_at_k(RankingMetric):
    """The positives among the k highest scores, divided by k."""

    def __init__(self, k: int) -> None:
        checks.whole(k, "k")
        super().__init__(f"precision_at_k({k})", ranking.precision_at, k)


class recall_at_k(RankingMetric):
    """The fraction of the positives that are among the k highest scores."""

    def __init__(self, k: int) -> None:
        checks.whole(k, "k")
        super().__init__(f"recall_at_k({k})", ranking.recall_at, k)


class precision_at_recall(RankingMetric):
    """The precision at the highest threshold whose recall is at least ``low``, or its mean up to ``high``.

    The mean is over all recalls of the range, so from 0 to 1 it is average precision.

    Examples
    --------
    >>> import lfrac
    >>> lfrac.score(precision_at_recall(1), [1, 0, 0, 1, 0], [5, 4, 3, 2, 1])
    0.5
    """

    def __init__(self, low: float, high: float | None = None) -> None:
        checks.within(low, "low", 0, 1, "(]" if high is None else "[)")
        checks.optional(checks.within, high, "high", low, 1, "(]")
        name = f"precision_at_recall({low:g})" if high is None else f"precision_at_recall({low:g}, {high:g})"
        self.low = low
        self.high = high or low
        self.recall = (self.low + self.high) / 2
        super().__init__(name, partial(ranking.precision_between, low=self.low, high=self.high))

    def quotas(self, y: Array, weight: Array, qid: Array | None) -> Quotas:
        return Quotas.of_recalls(self.low, self.high)
