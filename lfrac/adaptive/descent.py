"""Projected gradient descent in the space of surrogates (Jiang et al.)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lfrac._arrays import Array
from lfrac.adaptive import gradients, projection
from lfrac.linear.features import Features
from lfrac.linear.losses import LOSSES
from lfrac.linear.newton import weighted_fit
from lfrac.linear.profile import Profile, SmoothProfile, SurrogateProfile
from lfrac.metrics.base import Metric

_WIDEST, _SETTLED = 30.0, 0.03  # bounds on the radius, in units of the scores


@dataclass
class Judge:
    """The metric as a loss, on the rows where it can be evaluated. It counts its calls."""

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


class Step(NamedTuple):
    """An iterate, and the step that was taken from it; NaN if there was none."""

    theta: Array
    profile: Array
    value: float
    weights: Array  # of the losses, in the weighted fit that θ solves
    gradient: Array
    target: Array
    varied: bool  # whether the metric changed among the perturbations
    settled: bool = False


def starting_point(profile: Profile) -> tuple[Array, Array]:
    """The fit that gives the classes equal weight, and the weights of the losses in it."""
    logistic = SurrogateProfile.on(profile.design, LOSSES["logistic"], profile.alpha)
    prior = profile.design.prior
    balanced = logistic.masses / np.where(profile.design.y[logistic.starts], 2 * prior, 2 * (1 - prior))
    theta = weighted_fit(logistic, balanced, 1e-6).point.theta
    weights = balanced if isinstance(profile, SurrogateProfile) else np.full(len(profile), 1 / len(profile))
    if isinstance(profile, SmoothProfile) and profile.kind != "logistic":
        theta = weighted_fit(profile, weights, 1e-4, theta).point.theta
    return theta, weights


def descend(
    profile: Profile,
    judge: Judge,
    rng: np.random.Generator,
    *,
    method: str,
    solver: str,
    count: int,
    scale: float | None,
    step_size: float | None,
    steps: int,
) -> Iterator[Step]:
    """Estimate g ≈ ∇ψ, aim at t = ℓ(θ) - ηg, project, and repeat.

    Without a ``step_size`` only the direction of g is used, so the scale of the metric does not matter.
    A step then moves the scores by about a *radius*, which grows while successive gradients agree and
    shrinks when they do not; the descent has settled once it is small. Without a ``scale`` the
    perturbations follow the radius, but stay wide enough to smooth a metric that moves in jumps.
    """
    theta, weights = starting_point(profile)
    radius, widened, last = 0.7, 0.0, np.zeros(len(profile))
    value, none = judge(theta[None])[0], np.full(len(profile), np.nan)
    for _ in range(steps):
        losses, width = profile(theta), scale or max(radius, widened, 0.5)
        normal = weights / np.linalg.norm(weights)
        if method == "frontier" and isinstance(profile, SmoothProfile):
            estimate = gradients.along_frontier(profile, judge, theta, width, count, rng, normal)
        elif method == "finite_differences" and isinstance(profile, SurrogateProfile):
            estimate = gradients.finite_differences(profile, judge.of_scores, theta, width, count, rng)
        else:
            estimate = gradients.interpolation(profile, judge, theta, width, count, rng)
        g, varied = estimate.gradient, bool((estimate.values != value).any())
        # The part of g along the frontier. A loss without weight cannot be given less.
        slope = np.where(weights > 0, g, np.maximum(g, 0))
        slope -= (slope @ normal) * normal
        if method == "frontier":  # ψ rises away from the frontier, at a rate that is not measured
            g = slope + np.linalg.norm(slope) * normal
        if not g.any():
            widened, radius = min(3 * width, _WIDEST), radius * (0.5 if varied else 1)
            yield Step(theta, losses, value, weights, g, losses, varied)
            if (width >= _WIDEST and not varied) or radius < _SETTLED:
                radius = 0
                break
            continue
        radius, widened = (
            min(radius * (1.2 if slope @ last > 0 else 0.7 if last.any() else 1), 3.0),
            widened / 2,
        )
        reach = np.median(np.linalg.norm(estimate.losses - losses, axis=1)) / width * 2 * radius
        target, last = losses - (step_size or reach / np.linalg.norm(g)) * g, slope
        yield Step(theta, losses, value, weights, g, target, varied)
        tol = 1e-2 * float(np.linalg.norm(losses - target)) + 1e-12
        theta = projection.solve(profile, target, solver, theta, tol, 30)[0].theta
        if (excess := np.maximum(profile(theta) - target, 0)).sum() > tol:
            weights = excess / excess.sum()
        value = judge(theta[None])[0]
        if radius < _SETTLED and step_size is None:
            break
    yield Step(theta, profile(theta), value, weights, none, none, False, radius < _SETTLED)
