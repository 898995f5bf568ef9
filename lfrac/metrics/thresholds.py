"""The metric at every cut-off of a list of scores, after one sort."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac._arrays import Array, blocks
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.constraints import Constraint, slack
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.ranking import RankingMetric


class Threshold(NamedTuple):
    threshold: float
    value: float


class Sweep:
    """The counts at each cut-off. Cut-off j flags the rows with the j highest distinct scores."""

    def __init__(self, y: Array, scores: Array, weight: Array | None = None) -> None:
        if weight is not None and not weight.all():
            y, scores, weight = y[weight > 0], scores[weight > 0], weight[weight > 0]
        self.y, self.scores, self.weight = y, scores, weight
        self.levels, self.counts = _count(y, scores) if weight is None else _weigh(y, scores, weight)
        np.subtract(self.counts[:2, -1:], self.counts[:2], out=self.counts[2:])

    def threshold(self, cut: Any) -> Array:
        """Midway between neighbouring scores, in their own precision; the rule is ``scores > threshold``."""
        levels, cut = self.levels, np.asarray(cut)
        high, low = levels[np.maximum(cut - 1, 0)], levels[np.minimum(cut, len(levels) - 1)]
        middle = high / 2 + low / 2
        beneath = np.nextafter(levels[-1] - (levels[0] / 2 - levels[-1] / 2) / len(levels), -np.inf)
        return np.where(cut == len(levels), beneath, np.where(middle < high, middle, low))

    def cut(self, threshold: float) -> int:
        """The cut-off that a threshold makes."""
        return int(np.count_nonzero(self.levels > threshold))

    def values(self, metric: Metric, max_calls: int | None = None) -> Array:
        """The metric at each cut-off, NaN where it is undefined.

        A black box costs a call for each. With ``max_calls`` it is tried on a grid of ranks, then on a
        finer one around the best, and the cut-offs in between are NaN.
        """
        if isinstance(metric, CountMetric):
            values = np.empty(self.counts.shape[1])
            for part in blocks(len(values), 2**13):  # so that the formula's temporaries stay in the cache
                values[part] = metric.of_counts(self.counts[:, part])
            return values
        if not isinstance(metric, BlackBox) or metric.response == "scores":
            raise ValueError(
                f"{metric.name} is a ranking metric, which no threshold changes. "
                "MetricClassifier trains for it."
            )
        values = np.full(self.counts.shape[1], np.nan)

        def visit(cuts: Array) -> None:
            for cut in cuts[np.isnan(values[cuts])]:
                values[cut] = metric.call(self.y, self.scores > self.threshold(cut), self.weight)

        if max_calls is None or len(values) <= max_calls:
            visit(np.arange(len(values)))
        else:  # the grid is densest at both ends, where a rare class is cut
            grid = np.unique(
                np.rint(np.sin(np.linspace(0, np.pi / 2, max_calls // 2)) ** 2 * (len(values) - 1))
            )
            visit(grid.astype(int))
            best = int(np.nan_to_num(metric.sign * values[grid.astype(int)], nan=-np.inf).argmax())
            around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
            visit(np.unique(np.linspace(*around, max_calls // 2).astype(int)))
        return values

    def best(self, metric: Metric, values: Array, constraint: Constraint | None = None) -> int:
        """The best cut-off that meets the constraint or, if none does, the closest to meeting it."""
        allowed = ~np.isnan(values)
        if not allowed.any():
            raise ValueError(f"The metric {metric.name} is NaN at every threshold.")
        if constraint is None:
            utility = metric.sign * values
            utility[~allowed] = -np.inf
            return int(utility.argmax())
        slacks = np.where(allowed, slack(constraint, self.counts), -np.inf)
        if slacks.max() < 0:
            return int(slacks.argmax())
        utility = np.where(slacks >= 0, metric.sign * values, -np.inf)
        return int(np.where(utility == utility.max(), slacks, -np.inf).argmax())


def _weigh(y: Array, scores: Array, weight: Array) -> tuple[Array, Array]:
    """The distinct scores, highest first, and a table of counts with its TP and FP filled in."""
    order = np.argsort(scores)[::-1]
    ranked, positive, mass = scores[order], y[order], weight[order]
    last = np.append(ranked[1:] != ranked[:-1], True)  # a cut never falls inside a tie
    counts = np.zeros((4, np.count_nonzero(last) + 1))
    counts[0, 1:] = np.cumsum(mass * positive)[last]
    counts[1, 1:] = np.cumsum(mass * ~positive)[last]
    return ranked[last], counts


def _count(y: Array, scores: Array) -> tuple[Array, Array]:
    """The same for weights of 1. These need no permutation, and a plain sort is several times quicker."""
    ranked = np.sort(scores)
    beneath = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))  # the rows below each level
    levels = ranked if len(beneath) == len(ranked) else ranked[beneath]
    counts = np.zeros((4, len(levels) + 1))
    tp, fp = counts[:2, 1:]
    np.add.at(tp[::-1], np.searchsorted(levels, np.sort(scores[y])), 1.0)
    np.cumsum(tp, out=tp)
    np.subtract(len(y), beneath[::-1], out=fp)
    fp -= tp
    return levels[::-1], counts


def checked_sweep(
    y_true: ArrayLike, scores: ArrayLike, metric: Metric, sample_weight: ArrayLike | None, pos_label: Any
) -> Sweep:
    """The sweep of a user's labels and scores."""
    y = checks.positives(y_true, pos_label)
    weight = checks.frequencies(sample_weight, len(y))
    metric.check(weight)
    checks.both_classes(y, weight, "y_true")
    return Sweep(y, checks.numbers(scores, "scores", len(y)), weight)


def ranking_threshold(
    metric: Metric, y: Array, scores: Array, weight: Array | None, qid: Array | None
) -> float:
    """Where a ranking metric cuts (the top n₊, the top k), or else the threshold of the best F1."""
    sweep, f1 = Sweep(y, scores, weight), resolve("f1")
    mass = np.ones(len(y)) if weight is None else weight
    places = metric.places(y, mass, qid) if isinstance(metric, RankingMetric) else None
    if places is None:
        return float(sweep.threshold(sweep.best(f1, sweep.values(f1))))
    return float(sweep.threshold(np.abs(sweep.counts[:2, 1:].sum(axis=0) - places).argmin() + 1))


def warn_if_trivial(metric: Metric) -> None:
    """Warn if flagging every row, none, or a single positive is as good as a perfect classifier."""
    if isinstance(metric, CountMetric):
        counts = np.array([[30.0, 0, 0, 70], [30, 70, 0, 0], [0, 0, 30, 70], [1, 0, 29, 70]]).T
        perfect, *trivial = metric.sign * metric.of_counts(counts)
        if any(value >= perfect for value in trivial):
            warnings.warn(
                f"{metric.name} alone has a trivial optimum: flag every row, or next to none. "
                "Add a constraint: say, metric='recall', constraint=Constraint('precision', at_least=0.9).",
                stacklevel=3,
            )


def best_threshold(
    y_true: ArrayLike,
    scores: ArrayLike,
    metric: MetricLike = "f1",
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
) -> Threshold:
    """The threshold at which the rule ``scores > threshold`` is best, and the metric there.

    Every cut-off is tried; a metric that is a Python function is called once for each. Of equally good
    cut-offs the highest wins. Scores rise towards the positive class.

    Examples
    --------
    >>> best_threshold([0, 1, 1, 0], [4, 3, 2, 1])
    Threshold(threshold=1.5, value=0.8)
    """
    metric = resolve(metric)
    sweep = checked_sweep(y_true, scores, metric, sample_weight, pos_label)
    warn_if_trivial(metric)
    values = sweep.values(metric)
    cut = sweep.best(metric, values)
    return Threshold(float(sweep.threshold(cut)), float(values[cut]))
