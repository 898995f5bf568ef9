"""An upper bound on the surrogate utility of every linear model, from a point of the dual problem."""

import numpy as np

from lfrac._arrays import Array
from lfrac.linear.losses import LN2
from lfrac.linear.profile import Point, SurrogateProfile
from lfrac.utility.bound import SurrogateUtility


def upper_bound(profile: SurrogateProfile, utility: SurrogateUtility, point: Point, level: float) -> float:
    """A utility that no θ exceeds. It is close to ``level`` if ``point`` nearly maximises N - level·D.

    Weak duality bounds max(N - λD) by some G(λ). Wherever G(λ) ≤ 0, no model is above λ. For the paper's
    bound D ≥ D₀ = a₁π + c₁ as well, so none is above λ + G(λ)/D₀.
    """
    if not profile.alpha:  # without a ridge the dual is infinite
        return utility.floor + utility.ceiling
    p = np.clip(-LN2 * profile.sign * point.slope / profile.unit, 0, 1)
    # Each class's Σ p·y·z; its last entry is Σ p·y, because z ends with 1.
    pulls = -LN2 * profile.jacobian(point)[:2]

    def excess(level: float) -> float:
        weights = utility.weights(level)[:2]
        totals = weights * np.abs(pulls[:, -1])
        shrink = np.divide(totals.min(), totals, out=np.ones(2), where=totals > 0)  # so that Σ s·p·y = 0
        w = (weights * shrink) @ pulls[:, :-1] / LN2
        entropy = np.add.reduceat(
            profile.unit * _entropy(p * profile.spread(shrink), profile.loss.tau), profile.starts
        )
        return float(utility.constants @ [1, -level] - weights @ entropy + w @ w / (2 * profile.alpha))

    gap, bound = max(excess(level), 0.0), utility.ceiling
    if not utility.tight:
        bound = min(bound, level + gap / utility.constants[1])
    D = utility.fraction(point.values)[1]
    if D > 0 and (above := level + 1.25 * gap / D + 1e-12) < bound and excess(above) <= 0:
        bound = above
    return float(utility.floor + bound + 1e-13 * utility.ceiling)  # a margin for rounding


def _entropy(p: Array, tau: float) -> Array:
    """Minus the convex conjugate of the τ-discrepant loss, at the slope -p / ln 2."""
    q = np.clip(np.maximum(p, np.minimum(p / tau, 0.5)), 1e-300, 1 - 1e-16)
    return -(q * np.log2(q) + (1 - q) * np.log2(1 - q))
