"""The hybrid algorithm: ascend the numerator while it is not positive, and then the ratio."""

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from lfrac._arrays import Array
from lfrac.linear.profile import SurrogateProfile
from lfrac.utility.ascent import Ascent
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.steps import ConstantStep

STEPS_TO_GO = 100  # BFGS stops when this many steps like its last would gain less than the tolerance
FLAT = 1e-9  # or at a gradient this small


def hybrid_ascent(
    profile: SurrogateProfile, utility: SurrogateUtility, theta: Array, step: ConstantStep
) -> Ascent:
    """U-GD: normalised gradient ascent from ``theta``. The result holds the path, and its best model.

    References
    ----------
    H. Bao and M. Sugiyama, AISTATS 2020; Algorithm 1 on the slide "Hybrid Optimization Strategy".
    """
    ascent = Ascent(utility, theta)
    while True:
        point = profile.at(theta)
        ascent.record(point)
        N, D = utility.fraction(point.values)
        grad_N, grad_D = utility.slopes @ profile.jacobian(point)
        if utility.phase(N) == 1:  # N ≤ 0: maximise the numerator, which is concave
            height = N / utility.D0
            direction = grad_N
        else:  # maximise the fraction, which is quasi-concave
            height = N / D
            direction = _normalised(D * grad_N - N * grad_D)
        if not step.goes_on(float(height)):
            ascent.converged = step.stalled
            return ascent
        theta = theta + step.size * direction


def quasi_newton_ascent(
    profile: SurrogateProfile,
    utility: SurrogateUtility,
    theta: Array,
    steps: int,
    tol: float = 1e-7,
    normalise: bool = False,
) -> Ascent:
    """U-BFGS: both phases by scipy's limited-memory BFGS, which starts afresh for the second.

    BFGS sets the length of its own steps, and learns curvature from how the gradient changes, so it gets
    the true gradient, (D∇N - N∇D)/D². With ``normalise`` it gets that direction at length one, as the
    paper's listing reads; its line search can then fail far from the optimum.
    """
    ascent = Ascent(utility, theta)
    point = profile.at(theta)
    ascent.record(point)

    def objective(theta: Array) -> tuple[float, Array]:
        nonlocal point
        point = profile.at(theta.copy())
        value, weights, _ = utility.link(point.values)
        gradient = profile.gradient(point, weights)
        return value, _normalised(gradient) if normalise and value < 0 else gradient

    def after_step(intermediate_result: OptimizeResult) -> None:
        ascent.record(point)
        if ascent.history[-1]["phase"] > phase:
            raise StopIteration

    for phase in (1, 2):
        steps_left = steps + 1 - len(ascent.history)
        if ascent.history[-1]["phase"] == phase and steps_left > 0:
            options = {"maxiter": steps_left, "ftol": tol / STEPS_TO_GO, "gtol": FLAT}
            minimize(
                objective, ascent.theta, jac=True, method="L-BFGS-B", callback=after_step, options=options
            )
    ascent.converged = len(ascent.history) <= steps
    return ascent


def _normalised(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1.0)
