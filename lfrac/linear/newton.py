"""Newton's method for both papers. It minimises ψ(values(θ)), for a link ψ of a profile's values."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from lfrac._arrays import Array
from lfrac.linear.profile import Point, SmoothProfile

# The value of ψ, its gradient (not negative), and its Hessian or None.
Link: TypeAlias = Callable[[Array], tuple[float, Array, Array | None]]

SUFFICIENT_GAIN = 1e-4  # Armijo's rule: a step must bring this fraction of the predicted gain
# Where the loss is flat, Newton's step can be far too long. It is capped at this many times the scores' norm.
LONGEST_STEP = 10
MIN_SHRINK, MAX_SHRINK = 0.1, 0.5  # a rejected step is multiplied by a factor between these
ROUNDING = 1e-15  # the relative rounding error of the objective
TINY = 1e-30
FIRST_SMOOTHING, LEAST_SMOOTHING = 0.3, 1e-12  # half-widths of the rounded kink, in units of the margin
NARROWING = 8  # each round divides the smoothing by this; after more, the last model would be a poor start


class Descent(NamedTuple):
    point: Point
    steps: int
    converged: bool


def linear(weights: Array) -> Link:
    """The link of a weighted fit; the last weight is that of the ridge term."""
    return lambda values: (float(weights @ values), weights, None)


def minimise(
    profile: SmoothProfile,
    link: Link,
    point: Point,
    tol: float,
    max_iter: int,
    observe: Callable[[Point], None] | None = None,
) -> Descent:
    """Damped Newton steps from ``point``, until one is predicted to gain less than ``tol``.

    That last step is still taken, since it has already been computed. The link must be bounded below.
    """
    for steps in range(max_iter):
        value, weights, link_hessian = link(point.values)
        if not weights.any():
            return Descent(point, steps, True)
        jacobian = profile.jacobian(point)
        hessian = profile.hessian(point, weights)
        if link_hessian is not None:  # the chain rule adds Jᵀ(∇²ψ)J
            hessian.C = link_hessian if hessian.C is None else block_diag(hessian.C, link_hessian)
            hessian.U = jacobian if hessian.U is None else np.vstack([hessian.U, jacobian])
        gradient = weights @ jacobian
        direction = -hessian.solve(gradient)
        decrement = -float(gradient @ direction)
        better = _line_search(profile, link, point, direction, decrement, tol)
        if better is None:  # this is no failure if the predicted gain was near the rounding error
            return Descent(point, steps + 1, decrement < max(tol, 1000 * ROUNDING * abs(value)))
        point = better
        if observe is not None:
            observe(point)
        if decrement < tol:
            return Descent(point, steps + 1, True)
    return Descent(point, max_iter, False)


def _line_search(
    profile: SmoothProfile, link: Link, point: Point, direction: Array, decrement: float, tol: float
) -> Point | None:
    """Backtrack until a step t gains enough of the predicted t·decrement. Return None if none does."""
    value, _, _ = link(point.values)
    change = profile.design.features.scores(direction)
    size = point.scores @ point.scores + len(change)
    t = min(1.0, LONGEST_STEP * np.sqrt(size / (change @ change + TINY**2)))
    negligible = decrement <= tol / 1000
    while True:
        trial = profile.at(point.theta + t * direction, point.mu, point.scores + t * change, point)
        new_value, _, _ = link(trial.values)
        gain = value - new_value
        predicted = t * decrement
        if gain >= SUFFICIENT_GAIN * predicted:
            return trial
        if negligible or not predicted > ROUNDING * abs(value) + TINY:  # NaN ends the search too
            return None
        parabola_minimum = predicted / (2 * (predicted - gain))
        t *= max(MIN_SHRINK, min(MAX_SHRINK, parabola_minimum))


def anneal(profile: SmoothProfile, link: Link, theta: Array, tol: float, max_iter: int = 500) -> Descent:
    """Minimise the exact loss to about ``tol``, by smoothing any kink less and less."""
    if not profile.kinked:
        return minimise(profile, link, profile.at(theta), tol, max_iter)
    point = profile.at(theta, FIRST_SMOOTHING)
    steps = 0
    error = np.inf
    while True:
        accuracy = max(tol, min(1e-3 * point.mu, error / 10))  # well within the smoothing's own error
        point, taken, converged = minimise(profile, link, point, accuracy, max_iter - steps)
        steps += taken
        exact = profile.at(point.theta, 0.0, point.scores)
        # The error of this smoothing at the optimum is at most that of twice the smoothing here.
        exact_value, _, _ = link(exact.values)
        wider_value, _, _ = link(profile.at(point.theta, 2 * point.mu, point.scores).values)
        error = abs(wider_value - exact_value)
        if steps >= max_iter or point.mu < LEAST_SMOOTHING or max(error, accuracy) <= tol:
            return Descent(exact, steps, converged and error <= tol)
        mu = point.mu / NARROWING if error > tol else point.mu
        point = profile.at(point.theta, mu, point.scores, point)


def weighted_fit(
    profile: SmoothProfile, weights: Array, tol: float = 1e-8, start: Array | None = None
) -> Descent:
    """Minimise Σ weights_k ℓ_k(θ)."""
    theta = np.zeros(len(profile.design.mean) + 1) if start is None else start
    return anneal(profile, linear(np.append(weights, weights.sum())), theta, tol)
