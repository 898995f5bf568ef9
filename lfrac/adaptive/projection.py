"""Projection onto the profiles that some model attains or beats: {u : u ≥ ℓ(θ) for some θ}."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac._threads import one_thread
from lfrac.linear.newton import Link, anneal
from lfrac.linear.profile import Profile, SmoothProfile

SOLVERS = ("auto", "newton", "cvxpy")
_compiled: WeakKeyDictionary[Profile, Callable[..., Array]] = WeakKeyDictionary()  # cvxpy's problems


class Projection(NamedTuple):
    theta: Array
    distance: float


def project(
    profile: Profile,
    target: ArrayLike,
    *,
    solver: str = "auto",
    start: ArrayLike | None = None,
    tol: float = 1e-7,
    max_iter: int = 1000,
) -> Projection:
    """Find the model whose losses exceed the target least: argmin ‖(ℓ(θ) - t)₊‖.

    Parameters
    ----------
    profile : SurrogateProfile
        The losses ℓ, as a function of θ.
    target : array-like
        The target t, with one number for each loss.
    solver : {"auto", "newton", "cvxpy"}
        Both give the same distance; "auto" is the much faster "newton". If the losses are not convex it
        finds a local minimum near ``start``, and "cvxpy" refuses them.
    start : array-like, optional
        The θ from which Newton's method sets out. By default it is zero.
    tol : float
        The accuracy of the distance, for Newton's method.
    max_iter : int
        Newton's method takes at most this many steps.

    Returns
    -------
    Projection
        A named tuple of ``theta`` and ``distance``, which is 0 if the target can be reached.

    Examples
    --------
    >>> import lfrac
    >>> profile = lfrac.SurrogateProfile([[1.0], [0.0], [0.0], [-1.0]], [1, 1, 0, 0], loss="hinge", alpha=0)
    >>> project(profile, [0.6, 0.6]).distance, round(project(profile, [0, 0]).distance, 4)
    (0.0, 0.7071)
    """
    checks.choice(solver, "solver", SOLVERS)
    checks.within(tol, "tol", 0)
    checks.whole(max_iter, "max_iter")
    target = checks.numbers(target, "target").astype(float)
    if len(target) != len(profile):
        raise ValueError(f"target has length {len(target)}, but the profile has {len(profile)} losses.")
    origin = np.zeros(len(profile.design.mean) + 1)
    start = origin if start is None else profile.checked(np.ravel(start), "start")
    with one_thread():
        theta, converged = solve(profile, target, solver, start.copy(), tol, max_iter)
    if not converged:
        checks.warn("The projection stopped early. Raise max_iter or tol.", ConvergenceWarning)
    return Projection(theta, _distance(profile, target, theta))


def solve(
    profile: Profile, target: Array, solver: str, start: Array, tol: float, max_iter: int
) -> tuple[Array, bool]:
    """Return the θ of the projection, and whether the solver converged. The arguments are not checked."""
    if solver != "cvxpy" and isinstance(profile, SmoothProfile):
        # Convex losses approach a reachable target from above and never arrive, so aim a hair beyond it.
        descent = anneal(profile, _excess(target - tol / 100), start, tol, max_iter)
        return descent.point.theta, descent.converged
    if profile not in _compiled:
        from lfrac.adaptive.convex import Projector

        _compiled[profile] = Projector(profile)
    return _compiled[profile](target, partial(_distance, profile, target)), True


def _distance(profile: Profile, target: Array, theta: Array) -> float:
    return float(np.linalg.norm(np.maximum(profile(theta) - target, 0)))


def _excess(target: Array) -> Link:
    """Return the link ‖r‖, where r = (ℓ - t)₊.

    It reports the Hessian of ½‖r‖² divided by ‖r‖, so Newton's steps are those for ½‖r‖².
    """
    to_losses = np.hstack([np.eye(len(target)), np.ones((len(target), 1))])  # each risk, plus the ridge term

    def link(values: Array) -> tuple[float, Array, Array]:
        r = np.maximum(to_losses @ values - target, 0)
        norm = float(np.sqrt(r @ r))
        active = to_losses[r > 0]
        return norm, r @ to_losses / (norm or 1), active.T @ active / (norm or 1)

    return link
