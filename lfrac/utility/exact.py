"""The exact maximiser of the surrogate utility, by Dinkelbach's iteration, with a certificate."""

import numpy as np

from lfrac._arrays import Array
from lfrac.linear.newton import minimise
from lfrac.linear.profile import SurrogateProfile
from lfrac.utility.ascent import Ascent
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.certificate import upper_bound

# Multiplied by ±1/τ, these run from where the loss is near 1 to where it is near 0.
INTERCEPTS = np.geomspace(0.05, 30, 24)
FIRST_SMOOTHING, LEAST_SMOOTHING = 0.1, 1e-13  # half-widths of the rounded kink, in units of the margin
FIRST_ACCURACY, BEST_ACCURACY = 1e-4, 1e-16  # tolerances for a round of Newton steps
SHARPENING = 30  # a round's tolerance is this many times smaller than the last one, and than the duality gap
NARROWING = 8  # the smoothing shrinks by no more than this, so that the last model is still a good start


def best_constant(profile: SurrogateProfile, utility: SurrogateUtility) -> Array:
    """The best model without weights, on a grid of intercepts. Its numerator is not negative."""
    grid = INTERCEPTS * (1 / profile.loss.tau)
    b = np.concatenate([[0], grid, -grid])
    values = np.stack([profile.loss(b), profile.loss(-b), 0 * b], axis=1)
    return np.append(np.zeros(len(profile.design.mean)), b[utility(values).argmax()])


def dinkelbach(profile: SurrogateProfile, utility: SurrogateUtility, tol: float, max_iter: int) -> Ascent:
    """Maximise U_φ until it is within ``tol`` of the upper bound.

    At level λ, maximising N - λD is a weighted fit, and Dinkelbach then moves λ up to the utility reached.
    The link -N/D has the weights of that fit as its gradient, so Newton's method raises λ after each
    step. Between rounds the kink is smoothed less, and the bound is renewed.

    References
    ----------
    W. Dinkelbach, "On Nonlinear Fractional Programming", Management Science 13, 1967.
    """
    ascent = Ascent(utility, best_constant(profile, utility))
    point = profile.at(ascent.theta, FIRST_SMOOTHING)
    ascent.record(point)
    accuracy = FIRST_ACCURACY * utility.ceiling
    steps = 0
    while steps < max_iter:
        point, taken, _ = minimise(profile, utility.link, point, accuracy, max_iter - steps, ascent.record)
        steps += max(taken, 1)
        unsmoothed = float(utility(profile.at(point.theta, 0.0, point.scores).values))
        ascent.offer(point.theta, unsmoothed)
        ascent.cap(upper_bound(profile, utility, point))
        gap = ascent.upper_bound - ascent.utility
        if gap <= tol:
            ascent.converged = True
            break
        accuracy = max(min(accuracy, gap) / SHARPENING, BEST_ACCURACY)
        narrowing = min(NARROWING, 2 * np.sqrt(gap / tol))  # the gap is proportional to the smoothing squared
        point = profile.at(point.theta, max(point.mu / narrowing, LEAST_SMOOTHING), point.scores, point)
    ascent.history[-1]["utility"] = unsmoothed
    return ascent
