"""Surrogates for precision at given recalls."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from lfrac._arrays import Array
from lfrac._checks import within
from lfrac.linear.design import Design
from lfrac.linear.hessian import Hessian
from lfrac.linear.losses import LOSSES, softplus
from lfrac.linear.profile import Point, SmoothProfile


class RecallProfile(SmoothProfile):
    """For each recall r, Σ φ(q_r - f(x)) over the negatives, divided by n₊: false positives per positive.

    φ is logistic, and q_r stands for the score that a share r of the positives exceed. It is the mean of
    the positives' lowest 1 - r, which is concave in θ and keeps the loss convex. With a ``window`` it is
    the mean of those within that share of the quantile: closer to it, but not convex.
    """

    kinked = True

    def __init__(
        self, design: Design, recalls: Sequence[float], alpha: float, window: float | None = None
    ) -> None:
        if np.ndim(recalls) != 1 or not len(recalls):
            raise ValueError(f"recalls must be a list of numbers between 0 and 1, not {recalls!r}.")
        for recall in recalls:
            within(recall, "Each recall", 0, 1)
        if window is not None:
            within(window, "window", 0, 1)
        self.design, self.alpha, self.convex = design, alpha, window is None
        self.kind = "precision_at_recall" + ("" if window is None else " with a window")
        self.names = [f"recall {recall:g}" for recall in recalls]
        tails = 1 - np.array(recalls, float)
        self.low = 0 * tails if window is None else np.maximum(tails - window, 0)
        self.high = tails if window is None else np.minimum(tails + window, 1)
        self.n_positive = int(design.y.sum())  # the positives come first
        self.positive, self.negative = np.split(design.share / design.prior, [self.n_positive])

    def risks(self, scores: Array) -> Array:
        return np.array([self._terms(row, 0.0)[0] for row in scores])

    def _tail(self, scores: Array, share: float, mu: float) -> tuple[float, Array, Array]:
        """The integral of the positives' quantile function up to ``share``, its slope and its bend.

        It is the maximum over c of share·c - E(c - f)₊, and a softplus of width mu smooths the (·)₊.
        """
        mass = self.positive
        if share <= 0 or share >= 1:
            return share * (mass @ scores), share * mass, 0 * mass
        if not mu:
            order, slope = np.argsort(scores), np.empty_like(mass)
            slope[order] = np.diff(np.minimum(np.cumsum(mass[order]), share), prepend=0)
            return slope @ scores, slope, 0 * mass
        ends = scores.min() - 40 * mu, scores.max() + 40 * mu
        c = brentq(lambda c: mass @ expit((c - scores) / mu) - share, *ends, xtol=1e-9 * mu)
        value, slope, bend = softplus((scores - c) / mu)
        return share * c - mu * (mass @ value), -mass * slope, mass * bend / mu

    def _terms(self, scores: Array, mu: float) -> tuple[Array, Array, Array]:
        """Slopes and curvatures have a row for each recall; on the positives they are those of -q_r."""
        top = self.n_positive
        risks, (slopes, curvatures) = np.empty(len(self)), np.empty((2, len(self), len(scores)))
        for k, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            upper, lower = self._tail(scores[:top], high, mu), self._tail(scores[:top], low, mu)
            value, slope, curvature = LOSSES["logistic"].terms(
                (upper[0] - lower[0]) / (high - low) - scores[top:]
            )
            risks[k], pull = self.negative @ value, -(self.negative @ slope) / (high - low)
            slopes[k, :top], slopes[k, top:] = pull * (lower[1] - upper[1]), -self.negative * slope
            curvatures[k, :top], curvatures[k, top:] = pull * upper[2], self.negative * curvature
        return risks, slopes, curvatures

    def _risk_gradients(self, point: Point) -> Array:
        return self.design.features.adjoint(point.slope)

    def hessian(self, point: Point, weights: Array) -> Hessian:
        """Each loss adds Σh(z - ∇q)(z - ∇q)ᵀ over the negatives, and a covariance of the positives."""
        top, K, Z = self.n_positive, len(self), self.design.features
        h = weights[:-1, None] * point.curvature
        vectors = np.zeros((3, K, h.shape[1]))
        vectors[0, :, :top], vectors[1, :, top:], vectors[2, :, :top] = (
            point.slope[:, :top],
            h[:, top:],
            h[:, :top],
        )
        U = Z.adjoint(vectors.reshape(3 * K, -1)).reshape(3, K, -1)
        totals = U[..., -1:].copy()
        dq, negatives, positives = U / np.where(totals == 0, 1, totals)
        U = np.concatenate([negatives - dq, negatives, positives])
        C = np.diag(np.concatenate([totals[1], -totals[1], -totals[2]])[:, 0])
        return Hessian(Z, h.sum(axis=0), self.alpha * weights[-1], U, C)
