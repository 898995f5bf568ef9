"""The exact maximiser of the surrogate utility, by Dinkelbach's iteration, with a certificate."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lfrac._arrays import Array
from lfrac.linear.newton import minimise
from lfrac.linear.profile import Point, SurrogateProfile
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.certificate import upper_bound


@dataclass
class Ascent:
    """A solver's way up the surrogate utility: a record of each step, and the best model so far."""

    surrogate: SurrogateUtility
    theta: Array
    utility: float = -np.inf
    upper_bound: float = np.inf
    converged: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)

    def record(self, point: Point) -> None:
        N, D = self.surrogate.fraction(point.values)
        step = {"phase": self.surrogate.phase(N), "numerator": float(N), "denominator": float(D)}
        step |= {"utility": float(self.surrogate(point.values)), "upper_bound": self.upper_bound}
        # The path of a wide model would outweigh the data.
        self.history.append(step | ({"theta": point.theta} if len(point.theta) <= 1024 else {}))

    def offer(self, point: Point) -> None:
        """Keep an unsmoothed point if it is the best so far."""
        if (utility := float(self.surrogate(point.values))) >= self.utility:
            self.theta, self.utility = point.theta, utility

    def certify(self, profile: SurrogateProfile, point: Point) -> None:
        level = max(-self.surrogate.link(point.values)[0], 0.0)
        self.upper_bound = min(self.upper_bound, upper_bound(profile, self.surrogate, point, level))
        self.history[-1]["upper_bound"] = self.upper_bound


def best_constant(profile: SurrogateProfile, utility: SurrogateUtility) -> Array:
    """The best model without weights, on a grid of intercepts. Its numerator is not negative."""
    b = np.append(0, np.geomspace(0.05, 30, 24) * [[1 / profile.loss.tau], [-1 / profile.loss.tau]])
    values = np.stack([profile.loss(b), profile.loss(-b), 0 * b], axis=1)
    return np.append(np.zeros(len(profile.design.mean)), b[utility(values).argmax()])


def dinkelbach(profile: SurrogateProfile, utility: SurrogateUtility, tol: float, max_iter: int) -> Ascent:
    """Maximise U_φ until it is within ``tol`` of the upper bound.

    At level λ, maximising N - λD is a weighted fit, and Dinkelbach then moves λ up to the utility reached.
    The link -N/D has the weights of that fit as its gradient, so the engine raises λ after each of its
    steps. Between rounds the kink is smoothed less, and the bound is renewed.
    """
    ascent = Ascent(utility, best_constant(profile, utility))
    point, steps, accuracy = profile.at(ascent.theta, 0.1), 0, 1e-4 * utility.ceiling
    ascent.record(point)
    while steps < max_iter and not ascent.converged:
        point, taken, _ = minimise(profile, utility.link, point, accuracy, max_iter - steps, ascent.record)
        steps += max(taken, 1)
        exact = profile.at(point.theta, 0.0, point.scores)
        ascent.offer(exact)
        ascent.certify(profile, point)
        gap = ascent.upper_bound - ascent.utility
        ascent.converged = gap <= tol
        if not ascent.converged:  # the gap goes as the square of the smoothing
            accuracy = max(min(accuracy, gap) / 30, 1e-16)
            mu = max(point.mu / min(8, 2 * np.sqrt(gap / tol)), 1e-13)
            point = profile.at(point.theta, mu, point.scores, point)
    ascent.history[-1]["utility"] = float(utility(exact.values))
    return ascent
