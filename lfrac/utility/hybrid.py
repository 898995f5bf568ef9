"""The talk's hybrid algorithm: ascend the numerator while it is not positive, and then the ratio."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from lfrac._arrays import Array
from lfrac.linear.profile import SurrogateProfile
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.exact import Ascent

_PATIENCE = 10


def normalised_ascent(
    profile: SurrogateProfile,
    utility: SurrogateUtility,
    start: Array,
    rate: float | None,
    tol: float,
    max_iter: int,
) -> Ascent:
    """U-GD. Phase 1 steps along ∇N; phase 2 along D∇N - N∇D, scaled to length one. The best iterate is kept.

    A given ``rate`` is constant, as in the talk. Otherwise it starts at 1, and is halved whenever ten steps
    bring no gain, or a step of phase 1 loses.
    """
    ascent, point = Ascent(utility, start), profile.at(start)
    step, best, idle, last = rate or 1.0, np.inf, 0, np.inf
    for _ in range(max_iter + 1):
        ascent.record(point)
        ascent.offer(point)
        value, weights, _ = utility.link(point.values)
        best, idle = (value, 0) if value < best - tol else (best, idle + 1)
        if rate is None and ((idle and idle % _PATIENCE == 0) or value > max(last, 0)):
            step /= 2
        if rate is None and idle >= 5 * _PATIENCE:
            break
        direction, last = -profile.gradient(point, weights / weights[-1]), value
        if value < 0:
            direction /= np.linalg.norm(direction) or 1.0
        point = profile.at(point.theta + step * direction)
    ascent.converged = idle >= _PATIENCE
    return ascent


def quasi_newton_ascent(
    profile: SurrogateProfile,
    utility: SurrogateUtility,
    start: Array,
    tol: float,
    max_iter: int,
    unit: bool = False,
) -> Ascent:
    """U-BFGS: both phases by scipy's limited-memory BFGS, which starts afresh for the second.

    BFGS sets the length of its own steps, and learns curvature from how the gradient changes, so it gets
    D∇N - N∇D divided by D². With ``unit`` it gets that direction at length one, as the talk's listing
    reads; its line search can then fail far from the optimum.
    """
    ascent, point = Ascent(utility, start), profile.at(start)
    ascent.record(point)
    ascent.offer(point)

    def objective(theta: Array) -> tuple[float, Array]:
        nonlocal point
        point = profile.at(theta.copy())
        value, weights, _ = utility.link(point.values)
        gradient = profile.gradient(point, weights)
        return value, gradient / (np.linalg.norm(gradient) or 1.0) if unit and value < 0 else gradient

    def after_step(intermediate_result: Any) -> None:
        ascent.record(point)
        ascent.offer(point)
        if ascent.history[-1]["phase"] > phase:
            raise StopIteration

    for phase in (1, 2):
        if ascent.history[-1]["phase"] == phase and (left := max_iter + 1 - len(ascent.history)) > 0:
            options = {"maxiter": left, "ftol": tol / 100, "gtol": 1e-9}
            minimize(
                objective, ascent.theta, jac=True, method="L-BFGS-B", callback=after_step, options=options
            )
    ascent.converged = len(ascent.history) <= max_iter
    return ascent
