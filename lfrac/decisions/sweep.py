"""The counts at every cut-off of a list of scores, after one sort."""

from typing import Any

import numpy as np
from scipy import sparse

from lfrac._arrays import Array, blocks, on_rows, ones_if_none
from lfrac.metrics.base import Metric

CACHED_CUTS = 2**13  # So many cut-offs at a time keep a formula's temporaries in the cache.


class Sweep:
    """The counts at each cut-off. Cut-off j flags the rows with the j highest distinct scores.

    ``counts`` has the shape (4, cut-offs). With ``amounts``, ``tables`` has those of every table.
    With ``most_cuts``, a level is a band of scores, which reach from ``levels`` up to ``tops``.
    """

    qid: Array | None = None  # of the rows that have weight, for a black box

    def __init__(
        self,
        y: Array,
        scores: Array,
        weight: Array | None = None,
        amounts: Array | None = None,
        most_cuts: int | None = None,
    ) -> None:
        if weight is not None and not weight.all():
            kept = weight > 0
            y, scores, weight, amounts = y[kept], scores[kept], weight[kept], on_rows(amounts, kept)
        self.y, self.scores, self.weight = y, scores, weight
        if weight is None and amounts is None:
            self.levels, self.tables = _count(y, scores)
            self.tops = self.levels
        else:
            self.levels, self.tops, self.tables = _weigh(y, scores, weight, amounts, most_cuts)
        np.subtract(self.tables[:2, -1:], self.tables[:2], out=self.tables[2:])
        self.counts = self.tables[..., 0]

    def threshold(self, cut: Any) -> Array:
        """Midway between neighbouring scores, in their own precision; the rule is ``scores > threshold``."""
        levels, cut = self.levels, np.asarray(cut)
        low = self.tops[np.minimum(cut, len(levels) - 1)]
        high = np.where(cut > 0, levels[cut - 1], low)
        middle = high / 2 + low / 2
        beneath = np.nextafter(levels[-1] - (levels[0] / 2 - levels[-1] / 2) / len(levels), -np.inf)
        return np.where(cut == len(levels), beneath, np.where(middle < high, middle, low))

    def cut(self, threshold: Any) -> Any:
        """The cut-off that a threshold makes, or each of several."""
        return len(self.levels) - np.searchsorted(self.levels[::-1], threshold, side="right")

    def values(self, metric: Metric, max_calls: int | None = None, among: Array | bool = False) -> Array:
        """The metric at each cut-off, NaN where it is undefined.

        A black box costs a call for each. With ``max_calls`` it is tried on a grid of ranks, then on a
        finer one around the best, and the cut-offs in between are NaN. So are those not marked in ``among``.
        """
        if metric.uses_counts:
            values = np.empty(self.counts.shape[1])
            for part in blocks(len(values), CACHED_CUTS):
                values[part] = metric.of_counts(self.counts[:, part])
            return values
        if metric.ranks:
            raise ValueError(
                f"{metric.name} is a ranking metric, which no threshold changes. "
                "MetricClassifier trains for it."
            )
        values = np.full(self.counts.shape[1], np.nan)

        def visit(cuts: Array) -> None:
            for cut in cuts[np.isnan(values[cuts])]:
                values[cut] = metric.call(self.y, self.scores > self.threshold(cut), self.weight, self.qid)

        cuts = np.flatnonzero(among) if np.any(among) else np.arange(len(values))
        if max_calls is None or len(cuts) <= max_calls:
            visit(cuts)
            return values
        grid = _grid(len(cuts), max_calls // 2)
        visit(cuts[grid])
        best = int(np.nan_to_num(metric.sign * values[cuts[grid]], nan=-np.inf).argmax())
        around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        visit(cuts[np.unique(np.linspace(*around, max_calls // 2).astype(int))])
        return values

    def best(self, metric: Metric, values: Array) -> int:
        """The cut-off of the best value; of several, the highest."""
        if np.isnan(values).all():
            raise ValueError(f"The metric {metric.name} is NaN at every threshold.")
        return int(best_cuts(metric.sign * values).argmax())


def best_cuts(utility: Array, allowed: Array | bool = True, rounding: float = 0.0) -> Array:
    """Which of the allowed cut-offs, along the first axis, are the best. NaN is the worst."""
    utility = np.where(allowed & ~np.isnan(utility), utility, -np.inf)
    highest = utility.max(axis=0)
    return allowed & (utility >= (highest - rounding * np.abs(highest) if rounding else highest))


def middle(marked: Array) -> Array:
    """The place of the middle one of the marked cut-offs."""
    so_far = np.cumsum(marked, axis=0)
    return (2 * so_far > so_far[-1]).argmax(axis=0)


def _weigh(
    y: Array, scores: Array, weight: Array | None, amounts: Array | None, most: int | None
) -> tuple[Array, Array, Array]:
    """Each level's least and greatest score, highest first, and tables with their TP and FP filled in."""
    n, order = len(y), np.argsort(scores)[::-1]
    ranked = scores[order]
    starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))  # A cut-off never falls inside a tie.
    if most is not None and len(starts) > most:
        starts = starts[_grid(len(starts), most)]
    stops = np.append(starts[1:], n)
    # Each row falls in one cell, which is its level among the positives or among the negatives.
    level = np.arange(len(starts)).repeat(stops - starts)
    cell = np.empty(n, np.intp)
    cell[order] = level + len(starts) * ~y[order]
    by_cell = sparse.csc_array((ones_if_none(weight, n), cell, np.arange(n + 1)), (2 * len(starts), n))
    sums = by_cell @ np.atleast_2d(ones_if_none(amounts, n)).T
    counts = np.zeros((4, len(starts) + 1, sums.shape[1]))
    np.cumsum(sums.reshape(2, len(starts), -1), axis=1, out=counts[:2, 1:])
    return ranked[stops - 1], ranked[starts], counts


def _grid(count: int, most: int) -> Array:
    """Some of so many places: the first, the last, and more near the ends, for a rare class."""
    return np.unique(np.rint(np.sin(np.linspace(0, np.pi / 2, most)) ** 2 * (count - 1))).astype(int)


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
    return levels[::-1], counts[..., None]
