"""A ranking metric as smoothed counts, at thresholds that move with the model so as to meet a quota.

References
----------
A. Kumar, H. Narasimhan and A. Cotter, "Implicit Rate-Constrained Optimization of Non-decomposable
Objectives", ICML 2021. https://arxiv.org/abs/2107.10960
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from lfrac._arrays import Array
from lfrac.metrics.averages import Average
from lfrac.metrics.names import NAMED
from lfrac.metrics.ranking import Quotas
from lfrac.tuning.batch import Batch
from lfrac.tuning.smoothing import Smoothed, soft_flags

MISS = 0.01  # a quota is met to this much, in log-odds. The loss is then right to about its square.
MOST_STEPS = 40
TINY = 1e-20


class AtQuotas:
    """The loss of the counts Σσ(f - t), where each threshold t is the one at which Σa·σ(f - t) is its quota.

    Here a is the weight of the rows that the quota counts. If g is the loss's gradient by the scores at a
    fixed t, and d the slope of σ, the whole gradient is g - (Σg)·a·d/(Σa·d). Each query has its own t.
    """

    def __init__(self, batch: Batch, quotas: Quotas, start: Array) -> None:
        goal = batch.folds.goal
        self.features, self.train, self.totals = batch.design.features, batch.train, batch.totals[..., :1]
        y = goal.y[batch.originals]
        self.sides = np.array([y, ~y], np.float32)
        self.counted = np.flatnonzero(y) if quotas.of_positives else slice(None)
        qid = goal.sample.qid
        query = np.zeros(len(y), int) if qid is None or quotas.of_positives else qid[batch.originals]
        present, self.starts, self.sizes = np.unique(query[self.counted], True, return_counts=True)
        half_a_row = 0.5 / np.maximum(np.add.reduceat(batch.design.weight[self.counted], self.starts), 1)
        self.targets = logit(quotas.fractions[:, present].clip(half_a_row, 1 - half_a_row))
        self.thresholds = np.zeros((len(start), *self.targets.shape))  # each fold's last, to start from

        folds = np.arange(len(start))
        flagged = self._counts(start, folds)[0][:, -1]
        mean = replace(batch.held_out, metric=Average(NAMED[quotas.rate], "macro", False), sensitive=())
        self.smoothed = Smoothed(mean, flagged, self.totals[:, -1])

    def __call__(self, theta: Array, fold: Array) -> tuple[Array, Array]:
        flagged, slopes, excess = self._counts(theta, fold)
        value, by_count = self.smoothed(flagged, self.totals[:, fold])
        slopes_counted = slopes[..., self.counted]
        by_score = (np.moveaxis(by_count, 0, -1).astype(np.float32) @ self.sides) * slopes
        total = by_score.sum(axis=-1, keepdims=True) if len(self.starts) == 1 else self._sums(by_score)
        price = total / (self._sums(slopes_counted) + TINY)  # of one more row in the quota
        gradient = by_score.sum(axis=1)
        gradient[:, self.counted] -= (self._each_row(price) * slopes_counted).sum(axis=1)
        return value - (price * excess).sum(axis=(1, 2)), self.features.adjoint(gradient)[:, None]

    def _counts(self, theta: Array, fold: Array) -> tuple[Array, Array, Array]:
        """TP and FP at each quota; each row's weight times d; and by how much each quota is exceeded."""
        scores, weight = self.features.scores(theta[:, 0])[:, None], self.train[fold, None]
        thresholds, excess = self._solve(scores[..., self.counted], weight[..., self.counted], fold)
        flags = soft_flags(scores - self._each_row(thresholds), exclusive=False)
        flagged = flags * weight
        counts = np.moveaxis(flagged @ self.sides.T, -1, 0).astype(float)
        flagged *= np.subtract(1, flags, out=flags)
        return counts, flagged, excess

    def _solve(self, scores: Array, weight: Array, fold: Array) -> tuple[Array, Array]:
        """Newton's method on the log-odds of the flagged fraction, within a bracket that it narrows."""
        total = self._sums(weight)
        low, high = (end.reduceat(scores, self.starts, -1) - self.targets for end in (np.minimum, np.maximum))
        t = self.thresholds[fold].clip(low, high)
        for _ in range(MOST_STEPS):
            flags = soft_flags(scores - self._each_row(t), exclusive=False)
            flagged = flags * weight
            above = self._sums(flagged)
            fraction = (above / (total + TINY)).clip(1e-7, 1 - 1e-7)
            miss = np.where(total > 0, logit(fraction) - self.targets, 0)
            if np.abs(miss).max() < MISS:
                break
            low, high = np.where(miss > 0, t, low), np.where(miss > 0, high, t)
            newton = t + miss * total * fraction * (1 - fraction) / (self._sums(flagged * (1 - flags)) + TINY)
            t = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        self.thresholds[fold] = t
        return t, miss * total * fraction * (1 - fraction)

    def _sums(self, values: Array) -> Array:
        """Over each query's rows, which stand together."""
        return np.add.reduceat(values, self.starts, axis=-1).astype(float)

    def _each_row(self, of_queries: Array) -> Array:
        single = of_queries.astype(np.float32)
        return single if len(self.starts) == 1 else single.repeat(self.sizes, axis=-1)
