"""The talk's sufficient condition for calibration, and the dead zone that it leaves open."""

from typing import NamedTuple

import numpy as np

from lfrac._checks import within
from lfrac.metrics.names import MetricLike, resolve
from lfrac.utility.bound import SurrogateUtility


class Calibration(NamedTuple):
    holds: bool
    required: float
    dead_zone: tuple[float, float]


def check_calibration(
    metric: MetricLike, tau: float, utility: float, *, prior: float = 0.5, bound: str = "paper"
) -> Calibration:
    """Check the talk's condition for the τ-discrepant loss, given the highest surrogate utility attained.

    With class weights A and B at that utility, the best score is exactly 0 wherever P(y = 1 | x) lies in
    the *dead zone* [τB/(τB + A), B/(B + τA)]. The condition says that the zone reaches up to the highest
    possible Bayes threshold: for F1, that the utility is at least 2τ/(1 - τ); for Jaccard, at least τ.
    Then no strict sign is wrong. It says nothing of the rows inside the zone.

    ``prior``, the share of positives, matters only to metrics such as the balanced ones.

    Returns
    -------
    A named tuple: ``holds``; ``required``, the least utility at which it does; and ``dead_zone``.

    Examples
    --------
    >>> result = check_calibration("f1", tau=0.1, utility=20 / 29)
    >>> result.holds, round(result.required, 3), [round(end, 3) for end in result.dead_zone]
    (True, 0.222, [0.025, 0.719])
    """
    within(tau, "tau", 0, 1, "(]")
    within(prior, "prior", 0, 1)
    surrogate = SurrogateUtility(resolve(metric), prior, bound)
    within(utility, "utility", surrogate.floor, surrogate.floor + surrogate.ceiling, "[]")
    masses, level = np.array([prior, 1 - prior]), utility - surrogate.floor
    A, B = surrogate.weights(level)[:2] / masses
    (a0, b0, _), (a1, b1, _) = surrogate.form
    # The Bayes threshold is B/(A + B) for the true weights, and is highest at the highest utility.
    best_A, best_B = a0 - surrogate.ceiling * a1, surrogate.ceiling * b1 - b0
    rate, start = (surrogate.slopes[:, :2] * [[-1], [1]] / masses @ [-tau * best_B, best_A])[::-1]
    required = 0.0 if start >= -1e-12 else -start / rate if rate > 0 else np.inf
    zone = (float(tau * B / (tau * B + A)), float(B / (B + tau * A)))
    return Calibration(bool(level >= required - 1e-12), float(required + surrogate.floor), zone)
