"""The same problems in cvxpy, written as their formulas read. Imported only when they are asked for."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from lfrac._math.checks import Array
from lfrac._math.design import Design
from lfrac._math.features import Features
from lfrac._math.losses import LN2, Loss
from lfrac._math.profile import Profile, SurrogateProfile
from lfrac._math.quantiles import RecallProfile
from lfrac._math.utility import SurrogateUtility
from lfrac._solvers.dinkelbach import Ascent, best_constant

# Tried in turn. Shorter steps than its own often get Clarabel through exponential cones on which it stalls.
# What it calls "almost solved" is made strict enough to accept.
_ALMOST = {"reduced_tol_gap_abs": 1e-6, "reduced_tol_gap_rel": 1e-6, "reduced_tol_feas": 1e-6}
SOLVERS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("CLARABEL", {"max_step_fraction": 0.9, "direct_solve_method": "qdldl", **_ALMOST}),
    ("CLARABEL", {"max_step_fraction": 0.7, "static_regularization_constant": 1e-7, **_ALMOST}),
    ("CLARABEL", {"max_step_fraction": 0.5, **_ALMOST}),
    ("CLARABEL", _ALMOST),
    ("SCS", {"eps": 1e-7, "max_iters": 50_000}),
)
_UNIT = 30  # a row's share of a mean loss is tiny, and Clarabel stalls less on an objective this much larger


class CustomProfile(Profile):
    """Surrogates that a user wrote as ``function(scores, y) -> convex cvxpy expression``."""

    kind = "cvxpy"

    def __init__(self, design: Design, functions: Sequence[Callable[..., Any]], alpha: float) -> None:
        self.design, self.functions, self.alpha = design, functions, alpha
        self.names = [getattr(function, "__name__", "surrogate") for function in functions]
        self._scores = cp.Variable(len(design.y))
        self._risks = self.expressions(self._scores)

    def expressions(self, scores: Any) -> list[Any]:
        given = self.design.inverse  # the functions see the rows in the user's own order
        risks = [function(scores[given], self.design.y[given].astype(int)) for function in self.functions]
        for k, (name, risk) in enumerate(zip(self.names, risks, strict=True)):
            if not (isinstance(risk, cp.Expression) and risk.size == 1 and risk.is_convex()):
                raise ValueError(
                    f"Surrogate {k} ({name}) must return one convex cvxpy expression of the scores."
                )
        return [cp.sum(risk) for risk in risks]

    def risks(self, scores: Array) -> Array:
        values = []
        for self._scores.value in scores:
            values.append([risk.value for risk in self._risks])
        return np.array(values, float)


def _phi(loss: Loss, m: Any) -> Any:
    if loss.name == "hinge":
        return cp.pos(1 - m)
    if loss.name == "exponential":
        return cp.exp(-m)
    return cp.logistic(-m if loss.tau == 1 else cp.maximum(-m, -loss.tau * m)) / LN2


def _risks(profile: Profile, f: Any) -> list[Any]:
    if isinstance(profile, SurrogateProfile):
        return [
            profile.unit[c] @ _phi(profile.loss, cp.multiply(profile.sign[c], f[c])) for c in profile.cells
        ]
    if isinstance(profile, RecallProfile):
        positives, negatives, risks = f[: profile.n_positive], f[profile.n_positive :], []
        for share in profile.high:
            c = cp.Variable()  # at the optimum, the positives' quantile
            tail_mean = c - profile.positive @ cp.pos(c - positives) / share
            risks.append(profile.negative @ cp.logistic(negatives - tail_mean) / LN2)
        return risks
    assert isinstance(profile, CustomProfile)
    return profile.expressions(f)


class _Model:
    """A profile's values as expressions of θ, rescaled for columns of size one, as the solvers need."""

    def __init__(self, profile: Profile) -> None:
        profile.require_convex()
        Z, self.shift = profile.design.features, np.zeros(len(profile.design.mean) + 1)
        if not sparse.issparse(Z.matrix):  # taking off the medians makes indicator columns sparse again
            self.shift[:-1] = np.median(Z.matrix[:, :-1], axis=0)
        matrix = Z.matrix - self.shift if self.shift.any() else Z.matrix
        self.shift -= 0 if Z.offset is None else Z.offset
        self.size = np.sqrt(Features(matrix).gram_diagonal(profile.design.share) + profile.alpha)
        self.size[self.size == 0] = 1
        self.variable = cp.Variable(len(self.size))
        scores = cp.Variable(Z.matrix.shape[0])  # named, so that the solver sees X once
        self.constraints = [scores == sparse.csr_array(matrix * (1 / self.size)) @ self.variable]
        self.risks = cp.hstack(_risks(profile, scores))
        self.ridge = profile.alpha / 2 * cp.sum_squares(cp.multiply(1 / self.size, self.variable)[:-1])

    def minimise(self, objective: Any) -> cp.Problem:
        return cp.Problem(cp.Minimize(_UNIT * objective), self.constraints)

    def solve(self, problem: cp.Problem, objective: Callable[[Array], float]) -> Array:
        """The first solver's θ whose objective, computed anew, is the optimum that the solver claims."""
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
            claimed, actual = problem.solution.opt_val / _UNIT, objective(theta)
            if abs(actual - claimed) <= 5e-6 * max(1, abs(claimed)):
                return theta
            failures.append(f"{solver} claimed {claimed:.7g} for a point worth {actual:.7g}")
        raise RuntimeError(f"cvxpy found no verified solution: {'; '.join(failures)}.")


class Projector:
    """argmin ‖(ℓ(θ) - t)₊‖, compiled once and solved again for each target t."""

    def __init__(self, profile: Profile) -> None:
        self.model, self.target = _Model(profile), cp.Parameter(len(profile))
        losses = self.model.risks + self.model.ridge
        self.problem = self.model.minimise(cp.norm(cp.pos(losses - self.target)))

    def __call__(self, target: Array, distance: Callable[[Array], float]) -> Array:
        self.target.value = target
        return self.model.solve(self.problem, distance)


def dinkelbach(profile: SurrogateProfile, utility: SurrogateUtility, tol: float, max_iter: int) -> Ascent:
    """Maximise N - λD, set λ to the utility reached, and repeat until it no longer rises."""
    model, pi = _Model(profile), utility.prior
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
