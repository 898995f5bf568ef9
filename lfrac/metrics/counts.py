"""Metrics of the four counts. Each is one formula on arrays of (tp, fp, fn, tn), crisp or smoothed."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from lfrac._arrays import Array
from lfrac._checks import within
from lfrac.metrics.base import Metric
from lfrac.metrics.tables import Tables, differentiate

CELLS = ("tp", "fp", "fn", "tn")
_UNEVEN = np.array([[2.0, 3, 5, 7], [11, 1, 4, 6]]).T  # counts on which no symmetry is a coincidence


class CountMetric(Metric):
    """A function of the four counts that does not change when all are scaled alike."""

    uses_counts = uses_one_table = True
    advice_for_classes = "Average it, as in lfrac.metrics.average(metric, 'macro')."

    def __init__(self, name: str, formula: Callable[..., Array], greater_is_better: bool = True) -> None:
        self.name = name
        self.formula = formula
        self.greater_is_better = greater_is_better

    def of_counts(self, counts: Array) -> Array:
        """Return the metric of counts whose first axis is (tp, fp, fn, tn), or NaN where it is undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.formula(*counts)

    def of_tables(self, counts: Array) -> Array:
        """Return the metric of its own tables, which lie along the last axis. Most have only one."""
        return self.of_counts(counts[..., 0])

    def with_slopes(self, counts: Array) -> tuple[Array, Array]:
        """Return the value to train for, and its slope by each of some positive counts of shape (4, m, T)."""
        return differentiate(self.of_tables, counts)

    def reported(self, values: Array) -> Array:
        """0/0 is reported as 0, as scikit-learn has it. For a loss that would be perfect, so it stays NaN."""
        return np.where(np.isnan(values) & self.greater_is_better, 0.0, values)

    def evaluate(
        self, y: Array, scores: Array, weight: Array | None = None, qid: Array | None = None
    ) -> Array:
        counts = Tables.of(y[None]).counts(scores[:, None] > 0, weight)
        return self.reported(self.of_counts(counts[..., 0]))

    @cached_property
    def symmetric(self) -> bool:  # type: ignore[override]
        return self.equals(self.mirrored(self.name))

    def equals(self, other: Metric) -> bool:
        if not (self.uses_one_table and other.uses_one_table and self.sign == other.sign):
            return False
        return np.allclose(self.of_counts(_UNEVEN), other.of_counts(_UNEVEN), rtol=1e-12, atol=0)

    def mirrored(self, name: str) -> "CountMetric":
        """Return the same metric of the other class."""
        return CountMetric(name, lambda *counts: self.formula(*counts[::-1]), self.greater_is_better)

    def proportion(self) -> Array | None:
        """Return which counts are successes, and which failures, if the metric is a proportion."""
        return None

    def coefficients(self, prior: float) -> Array | None:
        """Return (a, b, c) of the numerator and the denominator, if both have the form a·TP + b·FP + c."""
        return None


class LinearFractional(CountMetric):
    """A ratio of two linear functions of the counts ``tp``, ``fp``, ``fn`` and ``tn``.

    Where the ratio is 0/0, ``score`` gives 0 (NaN for a loss), and no threshold is put there.

    Examples
    --------
    >>> import lfrac
    >>> f1 = lfrac.LinearFractional({"tp": 2}, {"tp": 2, "fp": 1, "fn": 1})
    >>> lfrac.score(f1, [1, 1, 0, 0], [1, 0, 1, 0])
    0.5
    """

    def __init__(
        self,
        numerator: Mapping[str, float],
        denominator: Mapping[str, float],
        *,
        greater_is_better: bool = True,
        name: str | None = None,
    ) -> None:
        for part, terms in (("numerator", numerator), ("denominator", denominator)):
            if not isinstance(terms, Mapping) or not set(terms) <= set(CELLS):
                raise ValueError(f"The {part} must map some of tp, fp, fn, tn to numbers, not {terms!r}.")
            for cell, factor in terms.items():
                within(factor, f"The {part}'s {cell}")
            if not any(terms.values()):
                raise ValueError(f"The {part} is zero whatever the counts: {terms!r}.")
        if min(denominator.values()) < 0:
            raise ValueError(f"The denominator must have no negative factor: {denominator!r}.")
        self._factors = np.array(
            [[terms.get(c, 0) for c in CELLS] for terms in (numerator, denominator)], float
        )
        sense = "" if greater_is_better else ", greater_is_better=False"
        name = name or f"LinearFractional({dict(numerator)}, {dict(denominator)}{sense})"
        super().__init__(name, self._ratio, greater_is_better)

    def _ratio(self, *counts: Array) -> Array:
        top, bottom = (
            sum(f * c for f, c in zip(row, counts, strict=True) if f) for row in self._factors.tolist()
        )
        return np.divide(top, bottom)

    def with_slopes(self, counts: Array) -> tuple[Array, Array]:
        top, bottom = self._factors @ counts[..., 0]
        value = top / bottom
        top_slopes, bottom_slopes = self._factors[..., None]
        slopes = (top_slopes - value * bottom_slopes) / bottom  # the quotient rule
        return value, slopes[..., None]

    def mirrored(self, name: str) -> CountMetric:
        top, bottom = (dict(zip(CELLS[::-1], row, strict=True)) for row in self._factors.tolist())
        return LinearFractional(top, bottom, greater_is_better=self.greater_is_better, name=name)

    def proportion(self) -> Array | None:
        top, bottom = self._factors / self._factors[1].max()
        failures = bottom - top
        is_proportion = np.isin([top, failures, bottom], (0, 1)).all() and failures.any()
        return np.array([top, failures]) if is_proportion else None

    def coefficients(self, prior: float) -> Array | None:
        tp, fp, fn, tn = self._factors.T
        return np.stack([tp - fn, fp - tn, fn * prior + tn * (1 - prior)], axis=1)


class Balanced(CountMetric):
    """The mean over the classes of the fraction that is right, or wrong. It is linear for a given prior."""

    def __init__(self, name: str, greater_is_better: bool) -> None:
        super().__init__(name, self._mean_rate, greater_is_better)

    def _mean_rate(self, tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
        rates = np.array([tp / (tp + fn), tn / (tn + fp)])
        right = np.nansum(rates, axis=0) / np.isfinite(rates).sum(axis=0)  # an absent class does not count
        return right if self.greater_is_better else 1 - right

    def coefficients(self, prior: float) -> Array:
        return np.array([[self.sign / (2 * prior), -self.sign / (2 * (1 - prior)), 0.5], [0, 0, 1]])


def or_zero(top: Array, bottom: Array) -> Array:
    return np.where(bottom > 0, top / bottom, 0.0)


def mcc(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return or_zero(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn)) * np.sqrt((tn + fp) * (tn + fn)))


def fmi(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return or_zero(tp, np.sqrt((tp + fp) * (tp + fn)))


def gmean(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return np.sqrt(or_zero(tp * tn, (tp + fn) * (tn + fp)))


def hmean(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return or_zero(2 * tp * tn, tp * (tn + fp) + tn * (tp + fn))
