"""What every solver of the surrogate utility returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lfrac._arrays import Array
from lfrac.linear.profile import Point
from lfrac.utility.bound import SurrogateUtility

WIDEST_PATH = 1024  # with more parameters than this, the path would take more memory than the data


@dataclass
class Ascent:
    """The progress of a solver: a record of each step, and the best model so far."""

    surrogate: SurrogateUtility
    theta: Array
    utility: float = -np.inf
    upper_bound: float = np.inf
    converged: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)

    def record(self, point: Point) -> None:
        """Add a step to the history. Its model is kept if it is the best so far, and is not smoothed."""
        N, D = self.surrogate.fraction(point.values)
        utility = float(self.surrogate.of_fraction(N, D))
        step: dict[str, Any] = {
            "phase": self.surrogate.phase(N),
            "numerator": float(N),
            "denominator": float(D),
            "utility": utility,
            "upper_bound": self.upper_bound,
        }
        if len(point.theta) <= WIDEST_PATH:
            step["theta"] = point.theta
        self.history.append(step)
        if not point.mu:
            self.offer(point.theta, utility)

    def offer(self, theta: Array, utility: float) -> None:
        """Keep this model if it is the best so far."""
        if utility >= self.utility:
            self.theta, self.utility = theta, utility

    def cap(self, upper_bound: float) -> None:
        """Record a utility that no model exceeds."""
        self.upper_bound = min(self.upper_bound, upper_bound)
        self.history[-1]["upper_bound"] = self.upper_bound
