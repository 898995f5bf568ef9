"""Dinkelbach's iteration in cvxpy, as an independent check. Imported only when asked for."""

import cvxpy as cp

from lfrac.linear.convex import Model
from lfrac.linear.profile import SurrogateProfile
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.exact import Ascent, best_constant


def dinkelbach(profile: SurrogateProfile, utility: SurrogateUtility, tol: float, max_iter: int) -> Ascent:
    """Maximise N - λD, set λ to the utility reached, and repeat until it no longer rises."""
    model, pi = Model(profile), utility.prior
    A, B = cp.Parameter(nonneg=True), cp.Parameter(nonneg=True)
    L_positive, L_negative = pi * model.risks[0], (1 - pi) * model.risks[1]
    problem = model.minimise(A * L_positive + B * L_negative + model.ridge)

    ascent = Ascent(utility, best_constant(profile, utility))
    ascent.record(point := profile.at(ascent.theta))
    ascent.offer(point)
    while len(ascent.history) <= max_iter and not ascent.converged:
        before = ascent.utility
        weights = utility.weights(before - utility.floor)
        A.value, B.value = weights[:2] / [pi, 1 - pi]
        theta = model.solve(problem, lambda theta, weights=weights: weights @ profile.at(theta).values)  # type: ignore[misc]
        ascent.record(point := profile.at(theta))
        ascent.offer(point)
        ascent.converged = ascent.utility - before <= tol
    return ascent
