"""An upper bound on the surrogate utility of every linear model, from a point of the dual problem."""

import numpy as np
from scipy.special import entr

from lfrac._arrays import Array
from lfrac.linear.losses import LN2
from lfrac.linear.profile import Point, SurrogateProfile
from lfrac.utility.bound import ROUNDING, SurrogateUtility

OVERSHOOT = 1.25  # G falls at a rate of about D, so it should be negative a little beyond λ + G/D
MARGIN = 1e-13  # this allows for the rounding error of the bound itself


def upper_bound(profile: SurrogateProfile, utility: SurrogateUtility, point: Point) -> float:
    """A utility that no θ exceeds. It is close to the point's own if that is nearly the highest.

    Weak duality bounds max(N - λD) by some G(λ). Wherever G(λ) ≤ 0, no model is above λ. For the paper's
    bound D ≥ D₀ = a₁π + c₁ as well, so none is above λ + G(λ)/D₀.
    """
    if not profile.alpha:  # without a ridge the dual is infinite
        return utility.floor + utility.ceiling
    p = np.clip(-LN2 * profile.sign * point.slope / profile.unit, 0, 1)
    # Each class's Σ p·y·z; its last entry is Σ p·y, because z ends with 1.
    class_sums = -LN2 * profile.jacobian(point)[:2]

    def G(level: float) -> float:
        weights = utility.weights(level)[:2]
        totals = weights * np.abs(class_sums[:, -1])
        shrink = np.divide(totals.min(), totals, out=np.ones(2), where=totals > 0)  # so that Σ s·p·y = 0
        w = (weights * shrink) @ class_sums[:, :-1] / LN2
        entropies = profile.unit * _entropy(p * profile.spread(shrink), profile.loss.tau)
        dual_value = weights @ np.add.reduceat(entropies, profile.starts) - w @ w / (2 * profile.alpha)
        return float(utility.N0 - level * utility.D0 - dual_value)

    N, D = map(float, utility.fraction(point.values))
    level = N / D if N > 0 else 0.0
    excess = max(G(level), 0.0)
    bound = utility.ceiling
    if not utility.tight:
        bound = min(bound, level + excess / float(utility.D0))
    above = level + OVERSHOOT * excess / D + ROUNDING if D > 0 else np.inf
    if above < bound and G(above) <= 0:
        bound = above
    return utility.floor + bound + MARGIN * utility.ceiling


def _entropy(p: Array, tau: float) -> Array:
    """Minus the convex conjugate of the τ-discrepant loss, at the slope -p / ln 2."""
    q = np.maximum(p, np.minimum(p / tau, 0.5))
    return (entr(q) + entr(1 - q)) / LN2
