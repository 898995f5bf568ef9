"""Metrics of K tables: one for each class against the rest, or one for each label."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.metrics.base import Metric
from lfrac.metrics.counts import CELLS, CountMetric, LinearFractional, or_zero
from lfrac.metrics.tables import differentiate_each

SOFT_MINIMUM = 0.03  # in training, every class within about this of the worst one counts as the worst
COST_SHARPNESS = 4.0  # a typical mistake's cost, on the scale of log-odds


class TableMetric(CountMetric):
    """A metric that adds up some ``terms`` over its tables, and then applies ``combine`` to the sums.

    In that form all 4K slopes cost as much as a few values. Two classes are the case K = 2.
    """

    uses_one_table = False
    symmetric = True  # No class is the positive one.
    advice_for_classes = Metric.advice_for_classes

    def __init__(self, name: str, greater_is_better: bool = True) -> None:
        super().__init__(name, self._of_two_classes, greater_is_better)

    @abstractmethod
    def terms(self, counts: Array) -> list[Array]:
        """Return what each table adds."""

    def combine(self, *sums: Array) -> Array:
        """Return the metric, given the sum of each term. Most are the ratio of two sums."""
        return sums[0] / sums[1]

    def of_tables(self, counts: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.combine(*(term.sum(axis=-1) for term in self.terms(counts)))

    def with_slopes(self, counts: Array) -> tuple[Array, Array]:
        terms = self.terms(counts)
        sums = [term.sum(axis=-1, keepdims=True) for term in terms]

        def with_one_changed(changed: Array) -> Array:
            parts = zip(sums, terms, self.terms(changed), strict=True)
            return self.combine(*(total - old + new for total, old, new in parts))

        return self.combine(*sums)[..., 0], differentiate_each(with_one_changed, counts)

    def between(self, negative: Any, positive: Any) -> CountMetric:
        return CountMetric(self.name, self.formula, self.greater_is_better)

    def _of_two_classes(self, *cells: Array) -> Array:
        counts = np.array(np.broadcast_arrays(*cells))
        return self.of_tables(np.stack([counts, counts[::-1]], axis=-1))


class Average(TableMetric):
    """See `lfrac.metrics.average`. The tables are ``exclusive`` if they are classes, and not labels."""

    def __init__(self, metric: Metric, how: str, exclusive: bool = True) -> None:
        checks.choice(how, "how", ("macro", "micro", "weighted", "worst"))
        if not metric.uses_one_table:
            raise ValueError(f"Only a metric of one table's four counts can be averaged, not {metric.name}.")
        self.metric = metric
        self.how = how
        self.exclusive = exclusive
        super().__init__(f"{metric.name}_{how}", metric.greater_is_better)

    def for_classes(self, classes: list[Any], exclusive: bool) -> Metric:
        return Average(self.metric, self.how, exclusive).having(name=self.name)

    def _each(self, counts: Array) -> tuple[Array, Array]:
        """Return each table's value, and whether it counts."""
        present = np.asarray(counts[:3].any(axis=0) | (not self.exclusive))
        return np.where(present, self.reported(self.metric.of_counts(counts)), 0.0), present

    def terms(self, counts: Array) -> list[Array]:
        if self.how == "micro":
            return list(counts)
        value, present = self._each(counts)
        if self.how == "worst":  # A soft minimum has slopes. `of_tables` gives the exact one.
            return [present * np.exp(np.clip(-self.sign * value / SOFT_MINIMUM, -600, 600))]
        weight = 1.0 * present if self.how == "macro" else counts[0] + counts[2]
        return [weight * value, weight]

    def combine(self, *sums: Array) -> Array:
        if self.how == "micro":
            return self.metric.of_counts(np.array(sums))
        if self.how == "worst":
            return -self.sign * SOFT_MINIMUM * np.log(sums[0])
        return super().combine(*sums)

    def of_tables(self, counts: Array) -> Array:
        if self.how != "worst":
            return super().of_tables(counts)
        value, present = self._each(counts)
        return self.sign * np.where(present, self.sign * value, np.inf).min(axis=-1)


class MeanRecall(TableMetric):
    """A mean of the classes' recalls, taken after ``transform``. A class without true rows is left out."""

    def __init__(
        self,
        name: str,
        transform: Callable[[Array], Array],
        undo: Callable[[Array], Array],
        greater_is_better: bool = True,
    ) -> None:
        super().__init__(name, greater_is_better)
        self.transform = transform
        self.undo = undo

    def terms(self, counts: Array) -> list[Array]:
        tp, _, fn, _ = counts
        present = tp + fn > 0
        return [np.where(present, self.transform(tp / (tp + fn)), 0.0), 1.0 * present]

    def combine(self, *sums: Array) -> Array:
        return self.undo(super().combine(*sums))


class FractionCorrect(TableMetric):
    """Accuracy or, as a loss, the error rate."""

    def terms(self, counts: Array) -> list[Array]:
        tp, _, fn, _ = counts
        return [tp if self.greater_is_better else fn, tp + fn]


class Correlation(TableMetric):
    """Matthews' correlation, in Gorodkin's form for K classes."""

    def terms(self, counts: Array) -> list[Array]:
        tp, fp, fn, tn = counts
        return [tp * tn - fp * fn, (tp + fp) * (fn + tn), (tp + fn) * (fp + tn)]

    def combine(self, *sums: Array) -> Array:
        covariance, predicted_variance, true_variance = sums
        return or_zero(covariance, np.sqrt(predicted_variance * true_variance))


# What some metrics of two classes, which go by the same names, mean for more.
MULTICLASS_FORMS = (
    FractionCorrect("accuracy"),
    FractionCorrect("error", greater_is_better=False),
    MeanRecall("balanced_accuracy", np.positive, np.positive),
    MeanRecall("ber", lambda recall: 1 - recall, np.positive, greater_is_better=False),
    MeanRecall("gmean", np.log, np.exp),
    MeanRecall("hmean", np.reciprocal, np.reciprocal),
    Correlation("mcc"),
)


class cost_matrix(TableMetric):
    """The mean cost of a row, where ``costs[true, predicted]`` is that of each outcome. Lower is better.

    ``labels`` names the classes of the rows and columns. By default they are those of a DataFrame,
    or the sorted classes at hand, or 0 to K - 1.

    Examples
    --------
    >>> import lfrac
    >>> grades = cost_matrix([[0, 1, 4], [1, 0, 1], [4, 1, 0]], labels=["low", "mid", "high"])
    >>> lfrac.score(grades, ["low", "mid"], ["high", "mid"])
    2.0
    """

    def __init__(self, costs: Any, labels: Sequence[Any] | None = None) -> None:
        if isinstance(costs, pd.DataFrame) and set(costs.index) == set(costs.columns):
            if labels is None and set(costs.index) != set(range(len(costs))):
                labels = list(costs.index)
            order = labels if labels is not None and set(labels) == set(costs.index) else sorted(costs.index)
            costs = costs.loc[order, order]
        try:
            self.costs = np.array(costs, float)
        except (TypeError, ValueError):
            raise ValueError("costs must be a square matrix of numbers.") from None
        shape = self.costs.shape
        is_square = len(shape) == 2 and shape[0] == shape[1] >= 2
        if not is_square or not np.isfinite(self.costs).all():
            raise ValueError(f"costs must be a square matrix of finite numbers, not of shape {shape}.")
        size = shape[0]
        self.labels = None if labels is None else np.asarray(labels).tolist()
        if self.labels is not None and not len(set(self.labels)) == len(self.labels) == size:
            raise ValueError(f"labels must name {size} distinct classes, not {checks.listing(self.labels)}.")
        super().__init__("cost_matrix", greater_is_better=False)

    def among(self, classes: list[Any]) -> Array:
        """Return the costs between these classes, in their order."""
        size = len(self.costs)
        default_labels = sorted(classes) if len(classes) == size else range(size)
        labels = self.labels or default_labels
        if unknown := [label for label in classes if label not in labels]:
            raise ValueError(
                f"The cost matrix has {size} classes, and no row for {checks.listing(unknown)}. "
                "Name its classes with labels=."
            )
        places = [labels.index(label) for label in classes]
        return self.costs[np.ix_(places, places)]

    def between(self, negative: Any, positive: Any) -> LinearFractional:
        (tn, fp), (fn, tp) = self.among([negative, positive]).tolist()
        prices = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
        return LinearFractional(prices, dict.fromkeys(CELLS, 1), greater_is_better=False, name=self.name)

    def for_classes(self, classes: list[Any], exclusive: bool) -> Metric | None:
        return cost_matrix(self.among(classes)) if exclusive else None

    def amounts(self, truth: Array, prices: dict[str, Array]) -> Array:
        """Table k weighs a row of another class by what it costs to call it k, and its own rows by 1."""
        return np.where(truth, 1.0, self.costs[truth.argmax(axis=0)].T)

    def gains(self, p: Array, X: Any) -> Array:
        """Return how little each class is expected to cost."""
        typical_mistake = np.ptp(self.costs, axis=1).mean() or 1.0
        return -COST_SHARPNESS * (self.costs.T @ p) / typical_mistake

    def terms(self, counts: Array) -> list[Array]:
        tp, fp, fn, _ = counts
        return [np.diag(self.costs) * tp + fp, tp + fn]
