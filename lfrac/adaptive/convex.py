"""The projection in cvxpy, and surrogates that a user writes in it. Imported only when asked for."""

from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np

from lfrac._arrays import Array
from lfrac.adaptive.quantiles import RecallProfile
from lfrac.linear.convex import Formulation, cell_risks
from lfrac.linear.design import Design
from lfrac.linear.losses import LN2
from lfrac.linear.profile import Profile, SurrogateProfile


class CustomProfile(Profile):
    """Surrogates that a user wrote as ``function(scores, y) -> convex cvxpy expression``."""

    kind = "cvxpy"

    def __init__(
        self, design: Design, functions: Sequence[Callable[..., cp.Expression]], alpha: float
    ) -> None:
        self.design = design
        self.functions = functions
        self.alpha = alpha
        self.names = [getattr(function, "__name__", "surrogate") for function in functions]
        self._scores = cp.Variable(len(design.y))
        self._risks = self.expressions(self._scores)

    def expressions(self, scores: cp.Expression) -> list[cp.Expression]:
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
        for row in scores:
            self._scores.value = row
            values.append([risk.value for risk in self._risks])
        return np.array(values, float)


def _risks(profile: Profile, f: cp.Expression) -> list[cp.Expression]:
    if isinstance(profile, SurrogateProfile):
        return cell_risks(profile, f)
    if isinstance(profile, RecallProfile):
        positives, negatives = profile.positives, profile.negatives
        risks = []
        for fraction in profile.high:
            c = cp.Variable()  # at the optimum, the positives' quantile
            tail_mean = c - profile.weight[positives] @ cp.pos(c - f[positives]) / fraction
            risks.append(profile.weight[negatives] @ cp.logistic(f[negatives] - tail_mean) / LN2)
        return risks
    assert isinstance(profile, CustomProfile)
    return profile.expressions(f)


class Projector:
    """The problem argmin ‖(ℓ(θ) - t)₊‖, which is compiled once and solved again for each target t."""

    def __init__(self, profile: Profile) -> None:
        self.formulation = Formulation(profile, _risks)
        self.target = cp.Parameter(len(profile))
        losses = self.formulation.risks + self.formulation.ridge
        self.problem = self.formulation.minimise(cp.norm(cp.pos(losses - self.target)))

    def __call__(self, target: Array, distance: Callable[[Array], float]) -> Array:
        self.target.value = target
        return self.formulation.solve(self.problem, distance)
