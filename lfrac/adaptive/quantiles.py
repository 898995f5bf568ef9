"""Surrogates for precision at given recalls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from lfrac._arrays import Array
from lfrac._checks import within
from lfrac.linear.design import Design
from lfrac.linear.hessian import Hessian
from lfrac.linear.losses import LOSSES, softplus
from lfrac.linear.profile import Point, SmoothProfile

SATURATED = 40  # the sigmoid of this is 1, to double precision


class Tail(NamedTuple):
    """The integral of the positives' quantile function up to some fraction. It is concave in the scores."""

    value: float
    slope: Array
    curvature: Array  # the diagonal part of its Hessian, negated


class RecallProfile(SmoothProfile):
    """For each recall r, the loss is Σ φ(q_r - f(x)) / n₊ over the negatives: false positives per positive.

    φ is logistic, and q_r stands for the score that a fraction r of the positives exceed. It is the mean of
    the positives' lowest 1 - r, which is concave in θ and keeps the loss convex. With a ``window`` it is
    the mean of those within that fraction of the quantile, which is closer to it, but not convex.
    """

    kinked = True

    def __init__(
        self, design: Design, recalls: Sequence[float], alpha: float, window: float | None = None
    ) -> None:
        if np.ndim(recalls) != 1 or not len(recalls):
            raise ValueError(f"recalls must be a list of numbers between 0 and 1, not {recalls!r}.")
        for recall in recalls:
            within(recall, "Each recall", 0, 1)
        self.kind = "precision_at_recall"
        below, above = 1.0, 0.0  # how far the mean reaches on each side of the quantile
        if window is not None:
            within(window, "window", 0, 1)
            self.kind += " with a window"
            below = above = window
        self.design = design
        self.alpha = alpha
        self.convex = window is None
        self.names = [f"recall {recall:g}" for recall in recalls]
        # q_r is the mean of the positives whose ranks, as fractions from the bottom, are from low to high.
        ranks = 1 - np.array(recalls, float)
        self.low = np.maximum(ranks - below, 0)
        self.high = np.minimum(ranks + above, 1)
        self.positives = slice(int(design.y.sum()))  # they come first
        self.negatives = slice(self.positives.stop, None)
        self.weight = design.share / design.prior  # of each row, with all positives as the unit

    def risks(self, scores: Array) -> Array:
        return np.array([self._terms(row, 0.0)[0] for row in scores])

    def _tail(self, scores: Array, fraction: float, mu: float) -> Tail:
        """Maximise fraction·c - E(c - f)₊ over c, where a softplus of width mu smooths the (·)₊."""
        weight = self.weight[self.positives]
        if fraction <= 0 or fraction >= 1:
            return Tail(fraction * (weight @ scores), fraction * weight, np.zeros_like(weight))
        if not mu:
            order = np.argsort(scores)
            inside = np.empty_like(weight)
            inside[order] = np.diff(np.minimum(np.cumsum(weight[order]), fraction), prepend=0)
            return Tail(inside @ scores, inside, np.zeros_like(weight))
        bracket = scores.min() - SATURATED * mu, scores.max() + SATURATED * mu
        quantile = brentq(lambda c: weight @ expit((c - scores) / mu) - fraction, *bracket, xtol=1e-9 * mu)
        value, slope, curvature = softplus((scores - quantile) / mu)
        return Tail(fraction * quantile - mu * (weight @ value), -weight * slope, weight * curvature / mu)

    def _terms(self, scores: Array, mu: float) -> tuple[Array, Array, Array]:
        """Return each recall's risk, slopes and curvatures. The positives act on them through q_r."""
        positives, negatives = self.positives, self.negatives
        weight = self.weight[negatives]
        risks = np.empty(len(self))
        slopes, curvatures = np.empty((2, len(self), len(scores)))
        for k, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            upper = self._tail(scores[positives], high, mu)
            lower = self._tail(scores[positives], low, mu)
            quantile = (upper.value - lower.value) / (high - low)
            value, slope, curvature = LOSSES["logistic"].terms(quantile - scores[negatives])
            risks[k] = weight @ value
            slopes[k, negatives] = -weight * slope
            curvatures[k, negatives] = weight * curvature
            pull = -(weight @ slope) / (high - low)  # how fast the risk falls as the upper tail rises
            slopes[k, positives] = pull * (lower.slope - upper.slope)
            # The lower tail bends the wrong way, so its curvature is left out.
            curvatures[k, positives] = pull * upper.curvature
        return risks, slopes, curvatures

    def _risk_gradients(self, point: Point) -> Array:
        return self.design.features.adjoint(point.slope)

    def hessian(self, point: Point, weights: Array) -> Hessian:
        """Each loss adds Σh(z - ∇q)(z - ∇q)ᵀ over the negatives, and a covariance of the positives.

        That is Σh·zzᵀ over all rows, corrected by three outer products of means.
        """
        h = weights[:-1, None] * point.curvature
        _, grad_q = self._mean_rows(point.slope, self.positives)
        negative_total, negative_mean = self._mean_rows(h, self.negatives)
        positive_total, positive_mean = self._mean_rows(h, self.positives)
        U = np.concatenate([negative_mean - grad_q, negative_mean, positive_mean])
        C = np.diag(np.concatenate([negative_total, -negative_total, -positive_total]))
        return Hessian(self.design.features, h.sum(axis=0), self.alpha * weights[-1], U, C)

    def _mean_rows(self, weights: Array, rows: slice) -> tuple[Array, Array]:
        """Return, for each recall, the total of its weights on some rows, and those rows' weighted mean."""
        sums = self.design.features.rows(rows).adjoint(weights[:, rows])
        totals = sums[:, -1]  # the last feature is 1
        return totals, sums / np.where(totals == 0, 1, totals)[:, None]
