"""The metrics that go by a name, and those with parameters.

The latter are classes, so that a search can vary their parameters, but are named like the functions that
they stand for.
"""

from functools import partial
from typing import Any

import numpy as np

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.metrics import counts, ranking
from lfrac.metrics.base import Metric
from lfrac.metrics.counts import CELLS, Balanced, CountMetric, LinearFractional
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
    """The mean cost of a row, given the price of each outcome. Lower is better; a gain is a negative cost.

    A price is a number, or the name of a column of X, which must then be a DataFrame.

    Examples
    --------
    >>> import lfrac, pandas
    >>> X = pandas.DataFrame({"amount": [100, 40, 70]})
    >>> lfrac.score(cost(fp=5, fn="amount"), [1, 1, 0], [0, 1, 1], X=X)
    35.0
    """

    def __init__(self, *, fp: float | str, fn: float | str, tp: float | str = 0, tn: float | str = 0) -> None:
        prices = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
        typical = {cell: 1.0 if isinstance(price, str) else price for cell, price in prices.items()}
        name = f"cost({fp=}, {fn=}" + (f", {tp=}, {tn=})" if tp or tn else ")")
        super().__init__(typical, _ALL, greater_is_better=False, name=name)
        if any(isinstance(price, str) for price in prices.values()):
            self._by_row = PricedCost(name, prices)
            self.formula = self._by_row.formula
            self.priced = True
            self.symmetric = False

    def between(self, negative: Any, positive: Any) -> Metric:
        return self._by_row if self.priced else self


class PricedCost(CountMetric):
    """A cost whose prices differ by row.

    Its three tables count the rows, what they pay if they are flagged, and what they pay if they are not.
    """

    priced = True
    symmetric = False

    def __init__(self, name: str, prices: dict[str, float | str]) -> None:
        super().__init__(name, self._refuse, greater_is_better=False)
        self.prices = prices

    def _refuse(self, *counts: Array) -> Array:
        raise ValueError(
            f"{self.name} takes prices from X, so counts alone cannot give it. These honour prices: "
            "score with X=, scorer, MetricClassifier, PluginClassifier and MetricEnsembleClassifier."
        )

    def amounts(self, truth: Array, X: Any) -> Array:
        tp, fp, fn, tn = (self._price(cell, X, truth.shape[1]) for cell in CELLS)
        return np.array([np.ones(len(tp)), np.where(truth[0], tp, fp), np.where(truth[0], fn, tn)])

    def of_tables(self, counts: Array) -> Array:
        rows, if_flagged, if_not = np.moveaxis(counts, -1, 0)
        return (if_flagged[:2].sum(axis=0) + if_not[2:].sum(axis=0)) / rows.sum(axis=0)

    def stakes(self, amounts: Array) -> Array:
        """What a mistake on each row costs."""
        _, if_flagged, if_not = amounts
        return np.abs(if_flagged - if_not)

    def gains(self, p: Array, X: Any) -> Array:
        """The saving to expect from flagging each row."""
        tp, fp, fn, tn = (self._price(cell, X, p.shape[1]) for cell in CELLS)
        return p * (fn - tp) - (1 - p) * (fp - tn)

    def _price(self, cell: str, X: Any, n: int) -> Array:
        price = self.prices[cell]
        if not isinstance(price, str):
            return np.full(n, float(price))
        if not hasattr(X, "columns"):
            raise ValueError(f"{self.name} needs X as a DataFrame with the column {price!r}.")
        if price not in X.columns:
            raise ValueError(
                f"The price column {price!r} is not in X, which has {checks.listing(X.columns)}."
            )
        column = checks.numbers(X[price], f"The price column {price!r}", n).astype(float)
        if cell in ("fp", "fn") and column.min() < 0:
            raise ValueError(
                f"The price column {price!r} is negative in row {column.argmin()}, where a mistake would "
                f"earn {-column.min():g}. Only tp and tn can be gains. Has a scaler changed the column?"
            )
        return column


class precision_at_k(RankingMetric):
    """The positives among the k highest scores, divided by k."""

    def __init__(self, k: int) -> None:
        checks.whole(k, "k")
        super().__init__(f"precision_at_k({k})", ranking.precision_at, k)


class recall_at_k(RankingMetric):
    """The share of the positives that are among the k highest scores."""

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
        if high is not None:
            checks.within(high, "high", low, 1, "(]")
        name = f"precision_at_recall({low:g})" if high is None else f"precision_at_recall({low:g}, {high:g})"
        self.low, self.high = low, low if high is None else high
        self.recall = (self.low + self.high) / 2
        super().__init__(name, partial(ranking.precision_between, low=self.low, high=self.high))

    def quotas(self, y: Array, weight: Array, qid: Array | None) -> Quotas:
        return Quotas.of_recalls(self.low, self.high)
