"""The paper's sufficient condition for calibration, and the dead zone that it leaves open."""

from typing import NamedTuple

import numpy as np

from lfrac._checks import within
from lfrac.metrics.names import MetricLike
from lfrac.utility.bound import ROUNDING, SurrogateUtility


class Calibration(NamedTuple):
    """Whether the condition holds, the least utility at which it does, and the ends of the dead zone."""

    holds: bool
    required: float
    dead_zone: tuple[float, float]


def check_calibration(
    metric: MetricLike, tau: float, utility: float, *, prior: float = 0.5, bound: str = "paper"
) -> Calibration:
    """Check the paper's condition for the τ-discrepant loss, given the highest surrogate utility attained.

    With class weights A and B at that utility, the best score is exactly 0 wherever P(y = 1 | x) lies in
    the *dead zone* [τB/(τB + A), B/(B + τA)]. The condition says that the zone reaches up to the highest
    possible Bayes threshold: for F1, that the utility is at least 2τ/(1 - τ); for Jaccard, at least τ.
    Then no strict sign is wrong. It says nothing of the rows inside the zone.

    ``prior``, the fraction of positives, matters only to metrics such as the balanced ones.

    References
    ----------
    H. Bao and M. Sugiyama, AISTATS 2020; the slide "Special Case: F1-measure". The dead zone is our reading.

    Examples
    --------
    >>> result = check_calibration("f1", tau=0.1, utility=20 / 29)
    >>> result.holds, round(result.required, 3), [round(end, 3) for end in result.dead_zone]
    (True, 0.222, [0.025, 0.719])
    """
    within(tau, "tau", 0, 1, "(]")
    within(prior, "prior", 0, 1)
    surrogate = SurrogateUtility(metric, prior, bound)
    within(utility, "utility", surrogate.floor, surrogate.floor + surrogate.ceiling, "[]")
    level = utility - surrogate.floor
    required = _required_level(surrogate, tau)
    A, B = surrogate.class_weights(level)
    dead_zone = (float(tau * B / (tau * B + A)), float(B / (B + tau * A)))
    return Calibration(bool(level >= required - ROUNDING), surrogate.floor + required, dead_zone)


def _required_level(surrogate: SurrogateUtility, tau: float) -> float:
    """The least level at which the dead zone reaches the highest possible Bayes threshold."""
    a0, b0, _ = surrogate.form.numerator
    a1, b1, _ = surrogate.form.denominator
    # That threshold is B*/(A* + B*), for the metric's own weights at its highest value.
    A_star = a0 - surrogate.ceiling * a1
    B_star = surrogate.ceiling * b1 - b0

    def reach(level: float) -> float:
        """B/(B + τA) ≥ B*/(A* + B*) where this is not negative. It is linear in the level."""
        A, B = surrogate.class_weights(level)
        return float(B * A_star - tau * A * B_star)

    if reach(0) >= -ROUNDING:
        return 0.0
    slope = (reach(surrogate.ceiling) - reach(0)) / surrogate.ceiling
    return -reach(0) / slope if slope > 0 else np.inf
