"""L-BFGS on many problems at once, so that all of them share each pass over the data.

References
----------
R. Byrd, J. Nocedal and R. Schnabel, "Representations of quasi-Newton matrices and their use in limited memory
methods", Mathematical Programming 63, 1994.
"""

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
    inverse_hessian, tols = InverseHessian(x), np.broadcast_to(tol, len(x))
    t, was_calm = np.ones(len(x), x.dtype), np.zeros(len(x), bool)
    for _ in range(max_iter):
        step = inverse_hessian(gradient) * -t[:, None]
        promise = -np.vecdot(gradient, step)
        calm = promise < tols
        if np.count_nonzero(done := calm & was_calm):
            result[which[done]], converged[which[done]] = x[done], True
            if not len(going := np.flatnonzero(~done)):
                return result, converged
            which, x, value, gradient, tols, t, calm, step, promise = (
                a.take(going, 0) for a in (which, x, value, gradient, tols, t, calm, step, promise)
            )
            inverse_hessian.keep(going)
        new_x, was_calm = x + step, calm
        new_value, new_gradient = objective(new_x, which)
        good = new_value <= value - 1e-4 * promise
        change = new_gradient - gradient
        curvature = np.vecdot(step, change)
        usable = good & (curvature > np.maximum(1e-3 * promise, 1e-30))
        inverse_hessian.learn(step, change, curvature, usable)
        # Where the problem curves downwards there is nothing to learn, and a longer step is in order.
        t = np.where(usable, 1, np.where(good, 3 * t, t / 4))
        if len(failed := (~good).nonzero()[0]):
            new_x[failed], new_value[failed], new_gradient[failed] = (
                x[failed],
                value[failed],
                gradient[failed],
            )
        x, value, gradient = new_x, new_value, new_gradient
    result[which] = x
    return result, converged


class InverseHessian:
    """Each problem's estimate, from its last steps S and the changes Y that they made to the gradient.

    Each loop of the usual recursion solves a system in R, the upper triangle of SYᵀ. Keeping R⁻¹ turns the
    loops into a few products. A pair whose row and column of R⁻¹ are zero has no effect.
    """

    def __init__(self, x: Array) -> None:
        self.S, self.Y = np.zeros((2, len(x), _MEMORY, x.shape[1]), x.dtype)
        self.R_inverse = np.zeros((len(x), _MEMORY, _MEMORY), x.dtype)
        self.curvatures = np.zeros((len(x), _MEMORY), x.dtype)  # the diagonal of R
        self.gamma = np.ones(len(x), x.dtype)  # the estimate along directions that no step has taken
        self.oldest = 0

    def __call__(self, gradient: Array) -> Array:
        alpha = _times(self.R_inverse, _times(self.S, gradient))
        q = gradient - _times(self.Y.mT, alpha)
        q *= self.gamma[:, None]
        q += _times(self.S.mT, _times(self.R_inverse.mT, self.curvatures * alpha - _times(self.Y, q)))
        return q

    def learn(self, step: Array, change: Array, curvature: Array, usable: Array) -> None:
        """The new pair takes the place of the oldest, unless no problem can use it."""
        if not np.count_nonzero(usable):
            return
        k, self.oldest = self.oldest, (self.oldest + 1) % _MEMORY
        rho = usable / np.maximum(curvature, 1e-30)
        self.S[:, k], self.Y[:, k], self.curvatures[:, k] = step, change, curvature
        self.R_inverse[:, k] = 0  # the oldest pair's column holds nothing else
        self.R_inverse[..., k] = -rho[:, None] * _times(self.R_inverse, _times(self.S, change))
        self.R_inverse[:, k, k] = rho
        np.divide(curvature, np.vecdot(change, change) + 1e-35, out=self.gamma, where=usable)

    def keep(self, problems: Array) -> None:
        self.S, self.Y, self.R_inverse, self.curvatures, self.gamma = (
            a.take(problems, 0) for a in (self.S, self.Y, self.R_inverse, self.curvatures, self.gamma)
        )


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]
