"""The one Newton engine: minimise ψ(values(θ)) for a link ψ of a profile's values."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from lfrac._arrays import Array
from lfrac.linear.profile import Point, SmoothProfile

# The value of ψ, its gradient (not negative), and its Hessian or None.
Link: TypeAlias = Callable[[Array], tuple[float, Array, Array | None]]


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
    Z = profile.design.features
    value, weights, bend = link(point.values)
    for steps in range(max_iter):
        if not weights.any():
            return Descent(point, steps, True)
        jacobian, hessian = profile.jacobian(point), profile.hessian(point, weights)
        if bend is not None:
            hessian.C = bend if hessian.C is None else block_diag(hessian.C, bend)
            hessian.U = jacobian if hessian.U is None else np.vstack([hessian.U, jacobian])
        gradient = weights @ jacobian
        direction = -hessian.solve(gradient)
        decrement = -float(gradient @ direction)
        change = Z.scores(direction)
        # Where the loss is flat the step can be absurdly long: let the scores grow tenfold at most.
        t = min(1.0, 10 * np.sqrt((point.scores @ point.scores + len(change)) / (change @ change + 1e-300)))
        while True:
            trial = profile.at(point.theta + t * direction, point.mu, point.scores + t * change, point)
            found = link(trial.values)
            rise = found[0] - value
            if rise <= -1e-4 * t * decrement:
                break
            if not (t * decrement > 1e-15 * abs(value) + 1e-30 and decrement > 1e-3 * tol):
                return Descent(point, steps + 1, decrement < max(tol, 1e-12 * abs(value)))
            t *= max(0.1, min(0.5, t * decrement / (2 * (rise + t * decrement))))  # the parabola's minimum
        point, (value, weights, bend) = trial, found
        if observe is not None:
            observe(point)
        if decrement < tol:
            return Descent(point, steps + 1, True)
    return Descent(point, max_iter, False)


def anneal(profile: SmoothProfile, link: Link, theta: Array, tol: float, max_iter: int = 500) -> Descent:
    """Minimise without smoothing, to about ``tol``: narrow the smoothing of any kink until it costs less."""
    if not profile.kinked:
        return minimise(profile, link, profile.at(theta), tol, max_iter)
    point, steps, cost = profile.at(theta, 0.3), 0, np.inf
    while True:
        rough = max(tol, min(1e-3 * point.mu, cost / 10))
        point, taken, converged = minimise(profile, link, point, rough, max_iter - steps)
        steps += taken
        exact = profile.at(point.theta, 0.0, point.scores)
        # What smoothing twice as widely adds here bounds what this smoothing can cost at the optimum.
        cost = abs(
            link(profile.at(point.theta, 2 * point.mu, point.scores).values)[0] - link(exact.values)[0]
        )
        if steps >= max_iter or point.mu < 1e-12 or (cost <= tol and rough <= tol):
            return Descent(exact, steps, converged and cost <= tol)
        point = profile.at(point.theta, point.mu / (8 if cost > tol else 1), point.scores, point)


def weighted_fit(
    profile: SmoothProfile, weights: Array, tol: float = 1e-8, start: Array | None = None
) -> Descent:
    """Minimise Σ weights_k ℓ_k(θ)."""
    theta = np.zeros(len(profile.design.mean) + 1) if start is None else start
    return anneal(profile, linear(np.append(weights, weights.sum())), theta, tol)
