"""The algorithm of Jiang et al.: projected gradient descent in the space of surrogates."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lfrac._arrays import Array
from lfrac.adaptive import projection
from lfrac.adaptive.gradients import GradientEstimate
from lfrac.adaptive.steps import StepRule
from lfrac.linear.features import Features
from lfrac.linear.losses import LOSSES
from lfrac.linear.newton import weighted_fit
from lfrac.linear.profile import Profile, SmoothProfile, SurrogateProfile
from lfrac.metrics.base import Metric

# The gradient is itself rough, so a projection need only be right to this fraction of the step's length.
PROJECTION_ACCURACY = 0.01
PROJECTION_STEPS = 30


class Iterate(NamedTuple):
    theta: Array
    losses: Array  # ℓ(θ)
    value: float  # M(θ)
    weights: Array  # of the losses, in the weighted fit that θ solves
    converged: bool  # whether that fit was solved


class Step(NamedTuple):
    """An iterate, and the step that was taken from it; NaN for the last."""

    start: Iterate
    gradient: Array
    target: Array


def descend(
    here: Iterate,
    estimate_gradient: Callable[[Iterate, float], GradientEstimate],
    step_rule: StepRule,
    project: Callable[[Array, Iterate], Iterate],
    max_iter: int,
) -> Iterator[Step]:
    """Minimise a metric M(θ) ≈ ψ(ℓ(θ)), where the link ψ is unknown and the K losses ℓ are known.

    References
    ----------
    Q. Jiang, O. Adigun, H. Narasimhan, M. Milani Fard and M. Gupta, "Optimizing Black-box Metrics with
    Adaptive Surrogates", ICML 2020. https://arxiv.org/abs/2002.08605
    """
    for _ in range(max_iter):
        # 1. Estimate g ≈ ∇ψ, from the metric of perturbed models.
        estimate = estimate_gradient(here, step_rule.width)
        # 2. Take a gradient step among the profiles: t = ℓ(θ) - ηg.
        eta = step_rule.size(estimate, here.losses, here.value, here.weights)
        target = here.losses - eta * estimate.gradient
        yield Step(here, estimate.gradient, target)
        # 3. Project onto what a model can reach: θ = argmin ‖(ℓ(θ) - t)₊‖.
        if estimate.gradient.any():
            here = project(target, here)
        if step_rule.finished:
            break
    nowhere = np.full(len(here.losses), np.nan)
    yield Step(here, nowhere, nowhere)


@dataclass
class Oracle:
    """M(θ): the metric as a loss, on the rows where it can be evaluated. It counts its calls."""

    metric: Metric
    features: Features
    rows: Array | slice  # where the rows of ``features`` stand in y
    y: Array
    weight: Array | None = None
    qid: Array | None = None
    calls: int = 0

    def __call__(self, thetas: Array) -> Array:
        return self.of_scores(self.features.scores(thetas))

    def of_scores(self, scores: Array) -> Array:
        self.calls += len(scores)
        return -self.metric.sign * self.metric.evaluate(self.y, scores[:, self.rows], self.weight, self.qid)

    def where_defined(self, scores: Array) -> Array:
        """Return M for each row of scores, or NaN if a black box fails, as it may when no row is flagged."""
        values = np.full(len(scores), np.nan)
        for k, row in enumerate(scores):
            with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
                values[k] = self.of_scores(row[None])[0]
        return values


def starting_point(profile: Profile, oracle: Oracle) -> Iterate:
    """Return the fit that gives the classes equal weight."""
    design = profile.design
    logistic = SurrogateProfile.on(design, LOSSES["logistic"], profile.alpha)
    class_fractions = np.where(design.y[logistic.starts], design.prior, 1 - design.prior)
    balanced = logistic.masses / (2 * class_fractions)
    fit = weighted_fit(logistic, balanced, tol=1e-6)
    weights = balanced if isinstance(profile, SurrogateProfile) else np.full(len(profile), 1 / len(profile))
    if isinstance(profile, SmoothProfile) and profile.kind != "logistic":
        fit = weighted_fit(profile, weights, tol=1e-4, start=fit.point.theta)
    theta = fit.point.theta
    return Iterate(theta, profile(theta), oracle(theta[None])[0], weights, fit.converged)


def next_iterate(profile: Profile, oracle: Oracle, solver: str, target: Array, here: Iterate) -> Iterate:
    """Return the projection of a target. It minimises the sum of the losses, each weighted by its excess."""
    tol = PROJECTION_ACCURACY * float(np.linalg.norm(here.losses - target)) + 1e-12
    theta, converged = projection.solve(profile, target, solver, here.theta, tol, PROJECTION_STEPS)
    losses = profile(theta)
    excess = np.maximum(losses - target, 0)
    weights = excess / excess.sum() if excess.sum() > tol else here.weights
    return Iterate(theta, losses, oracle(theta[None])[0], weights, converged)
