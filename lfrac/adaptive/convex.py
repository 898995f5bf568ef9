"""The projection in cvxpy, and surrogates that a user writes in it. Imported only when asked for."""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from lfrac._arrays import Array
from lfrac.adaptive.quantiles import RecallProfile
from lfrac.linear.convex import Model, cell_risks
from lfrac.linear.design import Design
from lfrac.linear.losses import LN2
from lfrac.linear.profile import Profile, SurrogateProfile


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


def _risks(profile: Profile, f: Any) -> list[Any]:
    if isinstance(profile, SurrogateProfile):
        return cell_risks(profile, f)
    if isinstance(profile, RecallProfile):
        positives, negatives, risks = f[: profile.n_positive], f[profile.n_positive :], []
        for share in profile.high:
            c = cp.Variable()  # at the optimum, the positives' quantile
            tail_mean = c - profile.positive @ cp.pos(c - positives) / share
            risks.append(profile.negative @ cp.logistic(negatives - tail_mean) / LN2)
        return risks
    assert isinstance(profile, CustomProfile)
    return profile.expressions(f)


class Projector:
    """argmin ‖(ℓ(θ) - t)₊‖, compiled once and solved again for each target t."""

    def __init__(self, profile: Profile) -> None:
        self.model, self.target = Model(profile, _risks), cp.Parameter(len(profile))
        losses = self.model.risks + self.model.ridge
        self.problem = self.model.minimise(cp.norm(cp.pos(losses - self.target)))

    def __call__(self, target: Array, distance: Callable[[Array], float]) -> Array:
        self.target.value = target
        return self.model.solve(self.problem, distance)
