"""A goal as a smooth function of the scores: a row counts as flagged in part."""

import numpy as np
from scipy.special import expit

from lfrac._arrays import Array, quantiles
from lfrac.decisions.constraints import Constraint, Evidence
from lfrac.decisions.goals import Goal
from lfrac.metrics.tables import differentiate_each

WIDTH_POWER = -0.3  # the smoothing narrows so with the rows of the rarer class
BINS_IN_A_WIDTH = 4
REACH = 12 * BINS_IN_A_WIDTH  # bins on either side of the middle of σ, beyond which it is flat
KERNEL = np.diff(expit((np.arange(-REACH, REACH + 2) - 0.5) / BINS_IN_A_WIDTH))
MOST_BINS = 2**13  # on either side of the median; what lies beyond is an outlier
WALL_SLOPE = 10.0  # how much of the objective one unit of a broken bound costs
GAP_WALL_SLOPE = 2.0  # for a gap, whose two walls face each other: steeper ones would stall the descent
WALL_WIDTH = 0.01  # the wall begins to rise about this far inside the bound
NARROWEST_WALL = 0.001  # the walls of a small gap are narrower, or they would merge into a shallow bowl
LEAST_COUNT = 1e-6  # as a fraction of the rows; below it lies the rounding of single precision


def soft_flags(scores: Array, exclusive: bool) -> Array:
    """σ(f) or, among exclusive classes, the softmax of f. It overwrites the scores, of shape (..., K, n)."""
    if exclusive:
        scores -= scores.max(axis=-2, keepdims=True)
        np.exp(np.maximum(scores, -60, out=scores), out=scores)  # smaller numbers would be slow denormals
        scores /= scores.sum(axis=-2, keepdims=True)
        return scores
    odds = np.exp(scores.clip(-30, 30, out=scores), out=scores)
    return np.divide(odds, 1 + odds, out=odds)


def by_score(flags: Array, by_flag: Array, exclusive: bool) -> Array:
    """The chain rule through `soft_flags`. It overwrites ``by_flag``."""
    by_flag *= flags
    by_flag -= flags * (by_flag.sum(axis=-2, keepdims=True) if exclusive else by_flag)
    return by_flag


class Smoothed:
    """What training minimises: the metric as a loss, and a soft wall at each constraint.

    The metric is divided by its sensitivity to errors in the rarer class, which is about 1 for F1, so that
    one set of penalties suits metrics of any scale.
    """

    def __init__(self, goal: Goal, flagged: Array, totals: Array) -> None:
        """The sensitivity is measured where TP and FP are ``flagged``, of shape (2, T)."""
        self.goal = goal
        self.rows = goal.sample.normalised_weight.sum()
        by_count = goal.with_slopes(self._counts(flagged[:, None], totals[:, None]))[1][:, 0]
        priors = np.array([goal.sample.priors, 1 - goal.sample.priors])
        sensitivity = priors.min(axis=0) * np.abs(totals / priors * (by_count[:2] - by_count[2:]))
        self.factor = -goal.metric.sign / (float(sensitivity.sum()) or 1.0)

    def __call__(self, flagged: Array, totals: Array) -> tuple[Array, Array]:
        """The loss of m models, and its slopes by TP and FP, from fractions of shape (2, m, T)."""
        counts = self._counts(flagged, totals)
        value, by_count = (self.factor * part for part in self.goal.with_slopes(counts))
        for bound in self.goal.constraints:
            tables = self.goal.constraint_tables[: None if bound.grouped else 1]
            wall, wall_by_count = self._wall(bound, counts[..., tables])
            value += wall
            by_count[..., tables] += wall_by_count
        return value, by_count[:2] - by_count[2:]

    def _counts(self, flagged: Array, totals: Array) -> Array:
        counts = np.concatenate([flagged, totals - flagged])
        counts[np.abs(counts) < LEAST_COUNT] = LEAST_COUNT
        return counts

    def _wall(self, bound: Constraint, counts: Array) -> tuple[Array, Array]:
        """Its height and slopes. An inequality reads one table, and one rival, so all are nudged at once."""
        slope, width = WALL_SLOPE, WALL_WIDTH
        if bound.max_gap is not None:
            slope, width = GAP_WALL_SLOPE, np.clip(bound.max_gap / 2, NARROWEST_WALL, WALL_WIDTH)

        def evidence(fractions: Array) -> Evidence:
            weights = np.tile(self.goal.sample.weight_per_observation[:, 0], 2)
            return Evidence(self.rows * fractions, weights.reshape(4, *[1] * (fractions.ndim - 1)))

        def heights(room: Array) -> Array:
            return slope * width * np.logaddexp(0, -room / width)

        def of_each_table(nudged: Array) -> Array:
            own = heights(bound.room(evidence(nudged), fixed)).sum(axis=-2)
            if bound.max_gap is None:
                return own
            gaps = heights(bound.room(fixed, evidence(nudged))[..., -2:, :]).sum(axis=-1, keepdims=True)
            is_rival = np.isinf(room[..., -2:, :]) & (np.arange(counts.shape[-1]) > 0)
            return own + (gaps * is_rival).sum(axis=-2)

        fixed = evidence(counts)
        room = bound.room(fixed)
        return heights(room).sum(axis=(-2, -1)), differentiate_each(of_each_table, counts)


class SmoothedScores:
    """The smoothed goal as a function of one model's scores, which have the shape (K, n)."""

    def __init__(self, goal: Goal, start: Array) -> None:
        """The loss is scaled for scores like ``start``."""
        self.goal = goal
        n_observations = goal.sample.normalised_weight.sum()
        self.weight = goal.sample.normalised_weight / n_observations
        self.totals = goal.totals / n_observations
        self.smoothed = Smoothed(goal, self.flagged(start)[1], self.totals)

    def flagged(self, scores: Array) -> tuple[Array, Array]:
        """Return how far each row counts as flagged, and the TP and FP that this makes."""
        flags = soft_flags(scores.copy(), self.goal.target.exclusive)
        return flags, self.goal.tables.flagged(flags * self.weight)

    def __call__(self, scores: Array) -> tuple[float, Array]:
        """Return the loss, and its gradient by the scores."""
        flags, flagged = self.flagged(scores)
        value, slopes = self.smoothed(flagged[:, None], self.totals[:, None])
        by_flag = self.goal.tables.by_flag(slopes[:, 0])
        return value[0], by_score(flags, by_flag, self.goal.target.exclusive) * self.weight


def utility_by_threshold(goal: Goal, scores: Array) -> tuple[Array, Array]:
    """Rising thresholds t, and the utility of each when a row counts as flagged by σ((f - t)/width).

    The scores are binned, so that all thresholds cost one convolution.
    """
    median, deviation = bulk(goal, scores)
    width = max(goal.sample.effective_sizes[:, 0].min(), 1) ** WIDTH_POWER * min(deviation, 1)
    step = width / BINS_IN_A_WIDTH
    centre = np.rint(median / step)
    bins = (np.rint(scores / step) - centre).clip(-MOST_BINS, MOST_BINS).astype(int)
    low = bins.min()
    sides = goal.tables.sides[:, goal.metric_tables].reshape(-1, len(scores))
    histograms = (np.bincount(bins - low, goal.sample.normalised_weight * side) for side in sides)
    blurred = np.array([np.convolve(histogram, KERNEL) for histogram in histograms])
    below = np.cumsum(blurred, axis=1).reshape(2, -1, blurred.shape[1]).swapaxes(1, 2)
    utility = goal.metric.sign * goal.metric.of_tables(np.concatenate([below[:, -1:] - below, below]))
    thresholds = step * (centre + low - REACH + 0.5 + np.arange(len(utility)))
    return thresholds, np.fmax(utility, np.fmin.reduce(utility))  # where it is undefined, it is the worst


def bulk(goal: Goal, scores: Array) -> tuple[float, float]:
    """The median of the scores, and the standard deviation that their quartiles suggest."""
    low, median, high = quantiles(scores, [0.25, 0.5, 0.75], goal.sample.weight)
    tied = high - low < 1e-6 * (1 + abs(median))  # most rows are alike, and the others decide
    return float(median), spread(goal, scores) if tied else float(high - low) / 1.349


def spread(goal: Goal, scores: Array) -> float:
    """The standard deviation of the scores, in which an outlier counts for little."""
    if scores.ndim == 2 and goal.target.exclusive:
        scores = scores - scores.mean(axis=0)
    weight = goal.sample.normalised_weight / goal.sample.normalised_weight.sum()
    deviations = np.abs(scores - (scores @ weight)[..., None])
    return float(np.mean(deviations @ weight)) * np.sqrt(np.pi / 2) + 1e-6
