"""Dinkelbach's iteration in cvxpy, as an independent check. Imported only when asked for."""

from functools import partial

import cvxpy as cp

from lfrac._arrays import Array
from lfrac.linear.convex import Formulation
from lfrac.linear.profile import SurrogateProfile
from lfrac.utility.ascent import Ascent
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.exact import best_constant


def dinkelbach(profile: SurrogateProfile, utility: SurrogateUtility, tol: float, max_iter: int) -> Ascent:
    """Maximise N - λD, set λ to the utility reached, and repeat until it no longer rises."""
    formulation = Formulation(profile)
    A, B = cp.Parameter(nonneg=True), cp.Parameter(nonneg=True)
    L_positive = utility.prior * formulation.risks[0]
    L_negative = (1 - utility.prior) * formulation.risks[1]
    problem = formulation.minimise(A * L_positive + B * L_negative + formulation.ridge)

    def objective(level: float, theta: Array) -> float:
        return float(utility.weights(level) @ profile.at(theta).values)

    ascent = Ascent(utility, best_constant(profile, utility))
    ascent.record(profile.at(ascent.theta))
    while len(ascent.history) <= max_iter and not ascent.converged:
        level = ascent.utility - utility.floor
        A.value, B.value = utility.class_weights(level)
        ascent.record(profile.at(formulation.solve(problem, partial(objective, level))))
        ascent.converged = ascent.utility - utility.floor - level <= tol
    return ascent
