"""The same problems in cvxpy, written as their formulas read. cvxpy is imported only when it is needed."""

import warnings
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from lfrac._arrays import Array
from lfrac.linear.features import Features
from lfrac.linear.losses import LN2, Loss
from lfrac.linear.profile import Profile, SurrogateProfile

# The solvers are tried in turn. Clarabel can stall on exponential cones, and shorter steps often help it.
# Its tolerances for "almost solved" are tightened, so that such a result can be accepted.
_ALMOST = {"reduced_tol_gap_abs": 1e-6, "reduced_tol_gap_rel": 1e-6, "reduced_tol_feas": 1e-6}
SOLVERS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("CLARABEL", {"max_step_fraction": 0.9, "direct_solve_method": "qdldl", **_ALMOST}),
    ("CLARABEL", {"max_step_fraction": 0.7, "static_regularization_constant": 1e-7, **_ALMOST}),
    ("CLARABEL", {"max_step_fraction": 0.5, **_ALMOST}),
    ("CLARABEL", _ALMOST),
    ("SCS", {"eps": 1e-7, "max_iters": 50_000}),
)
# Each row adds very little to a mean loss, and Clarabel stalls less if the objective is scaled up.
_OBJECTIVE_SCALE = 30
# A solver's claimed optimum may differ this much from its solution's true value: a few times its tolerance.
_AGREEMENT = 5e-6


def _phi(loss: Loss, m: cp.Expression) -> cp.Expression:
    if loss.name == "hinge":
        return cp.pos(1 - m)
    if loss.name == "exponential":
        return cp.exp(-m)
    return cp.logistic(-m if loss.tau == 1 else cp.maximum(-m, -loss.tau * m)) / LN2


def cell_risks(profile: SurrogateProfile, f: cp.Expression) -> list[cp.Expression]:
    """The mean loss of each class and group, for the scores f."""
    return [profile.unit[c] @ _phi(profile.loss, cp.multiply(profile.sign[c], f[c])) for c in profile.cells]


class Formulation:
    """A profile's values as expressions of θ, with columns scaled to size one for the solvers' sake."""

    def __init__(self, profile: Profile, risks: Callable[..., list[cp.Expression]] = cell_risks) -> None:
        profile.require_convex()
        Z = profile.design.features
        self.shift = np.zeros(len(profile.design.mean) + 1)
        if not sparse.issparse(Z.matrix):  # taking off the medians makes indicator columns sparse again
            self.shift[:-1] = np.median(Z.matrix[:, :-1], axis=0)
        matrix = Z.matrix - self.shift if self.shift.any() else Z.matrix
        self.shift -= 0 if Z.offset is None else Z.offset
        self.size = np.sqrt(Features(matrix).gram_diagonal(profile.design.share) + profile.alpha)
        self.size[self.size == 0] = 1
        self.variable = cp.Variable(len(self.size))
        scores = cp.Variable(Z.matrix.shape[0])  # as variables, so that the solver sees X only once
        self.constraints = [scores == sparse.csr_array(matrix * (1 / self.size)) @ self.variable]
        self.risks = cp.hstack(risks(profile, scores))
        self.ridge = profile.alpha / 2 * cp.sum_squares(cp.multiply(1 / self.size, self.variable)[:-1])

    def minimise(self, objective: cp.Expression) -> cp.Problem:
        return cp.Problem(cp.Minimize(_OBJECTIVE_SCALE * objective), self.constraints)

    def solve(self, problem: cp.Problem, objective: Callable[[Array], float]) -> Array:
        """Return θ from the first solver whose claimed optimum agrees with the objective at that θ."""
        failures = []
        for solver, options in SOLVERS:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Solution may be inaccurate")
                    problem.solve(solver=solver, warm_start=False, **options)
            except cp.SolverError:
                failures.append(f"{solver} failed")
                continue
            almost = solver == "CLARABEL" and problem.status == cp.OPTIMAL_INACCURATE
            if problem.status != cp.OPTIMAL and not almost:
                failures.append(f"{solver} ended as {problem.status}")
                continue
            theta = self.variable.value / self.size
            theta[-1] -= self.shift @ theta
            claimed, actual = problem.solution.opt_val / _OBJECTIVE_SCALE, objective(theta)
            if abs(actual - claimed) <= _AGREEMENT * max(1, abs(claimed)):
                return theta
            failures.append(f"{solver} claimed {claimed:.7g} for a point worth {actual:.7g}")
        raise RuntimeError(f"cvxpy found no verified solution: {'; '.join(failures)}.")
