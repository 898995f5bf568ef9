"""L-BFGS on many problems at once, so that all of them share each pass over the data."""

from collections.abc import Callable

import numpy as np

from lfrac._arrays import Array

_MEMORY = 5


def lbfgs(
    objective: Callable[[Array, Array], tuple[Array, Array]], start: Array, tol: float | Array, max_iter: int
) -> tuple[Array, Array]:
    """Minimise from each row of ``start``; return the minimisers, and which of them converged.

    ``objective(x, which)`` gives the values and gradients of the problems numbered ``which``. They should be
    scaled to a Hessian near the identity. Nobody waits for a line search: a problem whose step fails tries a
    shorter one in the next pass. A problem ends when its last step and its next promise less than ``tol``.
    """
    result, converged, which = start.copy(), np.zeros(len(start), bool), np.arange(len(start))
    x, (value, gradient) = start, objective(start, which)
    pairs: list[tuple[Array, Array, Array]] = []  # steps, changes of the gradient, and 1/(their product)
    gamma, t, calm = np.ones(len(x), x.dtype), np.ones(len(x), x.dtype), np.zeros(len(x), int)
    tols = np.broadcast_to(tol, len(x))
    for _ in range(max_iter):
        step = -t[:, None] * _inverse_hessian(gradient, pairs, gamma)
        promise = -np.vecdot(gradient, step)
        calm = np.where(promise < tols[which], calm + 1, 0)
        if (done := calm >= 2).any():
            result[which[done]], converged[which[done]] = x[done], True
            if done.all():
                return result, converged
            going = np.flatnonzero(~done)
            which, x, value, gradient, gamma, t, calm, step, promise = (
                a.take(going, 0) for a in (which, x, value, gradient, gamma, t, calm, step, promise)
            )
            pairs = [(s.take(going, 0), y.take(going, 0), rho.take(going, 0)) for s, y, rho in pairs]
        new_x = x + step
        new_value, new_gradient = objective(new_x, which)
        good = new_value <= value - 1e-4 * promise
        change = new_gradient - gradient
        curvature = np.vecdot(step, change)
        usable = good & (curvature > 1e-3 * promise) & (curvature > 1e-30)
        rho = usable / np.where(usable, curvature, 1)
        gamma = np.where(usable, curvature / (np.vecdot(change, change) + 1e-35), gamma)
        if usable.any():
            pairs = [*pairs[1 - _MEMORY :], (step, change, rho)]
        # Where the problem curves downwards there is nothing to learn, and a longer step is in order.
        t = np.where(usable, 1, np.where(good, 3 * t, t / 4))
        if not good.all():
            new_x[~good], new_value[~good], new_gradient[~good] = x[~good], value[~good], gradient[~good]
        x, value, gradient = new_x, new_value, new_gradient
    result[which] = x
    return result, converged


def _inverse_hessian(gradient: Array, pairs: list[tuple[Array, Array, Array]], gamma: Array) -> Array:
    """The two-loop recursion. A pair with rho = 0 has no effect."""
    q, factors = gradient.copy(), []
    for s, y, rho in reversed(pairs):
        factors.append(rho * np.vecdot(s, q))
        q -= factors[-1][:, None] * y
    q *= gamma[:, None]
    for (s, y, rho), factor in zip(pairs, reversed(factors), strict=True):
        q += (factor - rho * np.vecdot(y, q))[:, None] * s
    return q
