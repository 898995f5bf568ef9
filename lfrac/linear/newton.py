"""The one Newton engine: minimise ψ(values(θ)) for a link ψ of a profile's values."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from lfrac._arrays import Array
from lfrac.linear.profile import Point, SmoothProfile

# The value of ψ, its gradient (not negative), and its Hessian or None.
Link: TypeAlias = Callable[[Array], tuple[float, Array, Array | None]]

SUFFICIENT_GAIN = 1e-4  # Armijo's rule: the share of the promised gain that a step must bring
LONGEST_STEP = 10  # times the size of the scores; where the loss is flat, Newton's step can be absurdly long
LEAST_CUT, MOST_CUT = 0.5, 0.1  # the factors between which a rejected step is shortened
ROUNDING = 1e-15  # of the objective, as a share of it
TINY = 1e-30
FIRST_SMOOTHING, LEAST_SMOOTHING = 0.3, 1e-12  # in margins
NARROWING = 8  # of the smoothing in each round, so that the last model is still a good start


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
    """Damped Newton steps from ``point``, until one promises to gain less than ``tol``.

    That last step is still taken, since it is already paid for. The link must be bounded below.
    """
    for steps in range(max_iter):
        value, weights, bend = link(point.values)
        if not weights.any():
            return Descent(point, steps, True)
        jacobian = profile.jacobian(point)
        hessian = profile.hessian(point, weights)
        if bend is not None:  # the chain rule adds Jᵀ(∇²ψ)J
            hessian.C = bend if hessian.C is None else block_diag(hessian.C, bend)
            hessian.U = jacobian if hessian.U is None else np.vstack([hessian.U, jacobian])
        gradient = weights @ jacobian
        direction = -hessian.solve(gradient)
        decrement = -float(gradient @ direction)
        better = _line_search(profile, link, point, direction, decrement, tol)
        if better is None:  # which is no failure if the promised gain was near the rounding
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
    """Backtrack until a step of length t gains enough of the t·decrement that it promises, if any does."""
    value, _, _ = link(point.values)
    change = profile.design.features.scores(direction)
    size = point.scores @ point.scores + len(change)
    t = min(1.0, LONGEST_STEP * np.sqrt(size / (change @ change + TINY**2)))
    negligible = decrement <= tol / 1000
    while True:
        trial = profile.at(point.theta + t * direction, point.mu, point.scores + t * change, point)
        new_value, _, _ = link(trial.values)
        gain = value - new_value
        promised = t * decrement
        if gain >= SUFFICIENT_GAIN * promised:
            return trial
        if negligible or not promised > ROUNDING * abs(value) + TINY:  # NaN ends the search too
            return None
        parabola_minimum = promised / (2 * (promised - gain))
        t *= max(MOST_CUT, min(LEAST_CUT, parabola_minimum))


def anneal(profile: SmoothProfile, link: Link, theta: Array, tol: float, max_iter: int = 500) -> Descent:
    """Minimise without smoothing, to about ``tol``: narrow the smoothing of any kink until it costs less."""
    if not profile.kinked:
        return minimise(profile, link, profile.at(theta), tol, max_iter)
    point = profile.at(theta, FIRST_SMOOTHING)
    steps = 0
    cost = np.inf
    while True:
        accuracy = max(tol, min(1e-3 * point.mu, cost / 10))  # well within what the smoothing costs anyway
        point, taken, converged = minimise(profile, link, point, accuracy, max_iter - steps)
        steps += taken
        exact = profile.at(point.theta, 0.0, point.scores)
        # What smoothing twice as widely adds here bounds what this smoothing can cost at the optimum.
        exact_value, _, _ = link(exact.values)
        wider_value, _, _ = link(profile.at(point.theta, 2 * point.mu, point.scores).values)
        cost = abs(wider_value - exact_value)
        if steps >= max_iter or point.mu < LEAST_SMOOTHING or max(cost, accuracy) <= tol:
            return Descent(exact, steps, converged and cost <= tol)
        mu = point.mu / NARROWING if cost > tol else point.mu
        point = profile.at(point.theta, mu, point.scores, point)


def weighted_fit(
    profile: SmoothProfile, weights: Array, tol: float = 1e-8, start: Array | None = None
) -> Descent:
    """Minimise Σ weights_k ℓ_k(θ)."""
    theta = np.zeros(len(profile.design.mean) + 1) if start is None else start
    return anneal(profile, linear(np.append(weights, weights.sum())), theta, tol)
