"""Estimates of the gradient of the unknown link ψ, where the metric is M(θ) ≈ ψ(ℓ(θ)) and is a loss.

Each estimate costs ``count`` values of the metric. ``scale`` is the typical change that a perturbation
makes to a score.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import brentq, nnls

from lfrac._arrays import Array, blocks
from lfrac.linear.profile import Profile, SmoothProfile, SurrogateProfile

Measure: TypeAlias = Callable[[Array], Array]  # M for each row of its argument


class Estimate(NamedTuple):
    gradient: Array
    losses: Array  # the profile of each perturbation
    values: Array  # and its metric


def regress(losses: Array, values: Array, increasing: bool) -> Array:
    """The slope of ``values`` on ``losses``, whose rows are differences.

    Nearly collinear losses leave a direction undetermined. A ridge in proportion to the unexplained share
    of the values keeps the slope there near zero, and vanishes when the fit is exact.
    """
    spread = np.linalg.norm(losses, axis=0)
    if not values.any() or not spread.any():
        return np.zeros(losses.shape[1])
    spread[spread == 0] = 1
    A, b = losses / spread, values / np.linalg.norm(values)
    unexplained = np.sum((b - A @ np.linalg.lstsq(A, b, rcond=1e-6)[0]) ** 2)
    ridge = np.sqrt(1e-8 + unexplained / len(b)) * np.eye(len(spread))
    A, b = np.vstack([A, ridge]), np.append(b, np.zeros(len(spread)))
    return (nnls(A, b)[0] if increasing else np.linalg.lstsq(A, b)[0]) * np.linalg.norm(values) / spread


def _probe(profile: Profile, measure: Measure, count: int, models: Callable[[range], Array]) -> list[Array]:
    """The profile and the metric of ``count`` models, made as many at a time as fit in memory."""
    size = 2**23 // max(profile.design.features.matrix.shape)
    found = [(profile(thetas := models(range(count)[part])), measure(thetas)) for part in blocks(count, size)]
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def interpolation(
    profile: Profile, measure: Measure, theta: Array, scale: float, count: int, rng: np.random.Generator
) -> Estimate:
    """The talk's linear interpolation: least squares from Δℓ to ΔM, over pairs of Gaussian perturbations."""
    sigma = scale / np.sqrt(profile.design.features.gram_diagonal(profile.design.share).sum())
    losses, values = _probe(
        profile, measure, count, lambda part: theta + sigma * rng.standard_normal((len(part), len(theta)))
    )
    change = values - values[0]  # exactly zero for a flat metric
    return Estimate(regress(losses - losses.mean(axis=0), change - change.mean(), True), losses, values)


def along_frontier(
    profile: SmoothProfile,
    measure: Measure,
    theta: Array,
    scale: float,
    count: int,
    rng: np.random.Generator,
    normal: Array,
) -> Estimate:
    """Linear interpolation from perturbations in the K - 1 directions in which a projection can move θ.

    θ minimises ``normal @ ℓ``, and other weights would move it along H⁻¹∇ℓ_k. Perturbing only there finds
    the slope of ψ along the frontier with a number of calls that does not grow with the number of features.
    """
    point = profile.at(theta, 0.3)
    hessian, jacobian = profile.hessian(point, np.append(normal, normal.sum())), profile.jacobian(point)
    tangent = null_space(normal[None])
    pulls = tangent.T @ (jacobian[:-1] + jacobian[-1])
    moves = hessian.solve(pulls)
    # Whiten by the change in the scores, weighted by curvature: the rows near the boundary count.
    energy, axes = np.linalg.eigh(pulls @ moves.T / (hessian.h.sum() + 1e-12))
    moves = (axes / np.sqrt(np.maximum(energy, 1e-8 * energy.max() + 1e-300))).T @ moves
    draws = rng.standard_normal((count // 2, len(moves))) * scale / np.sqrt(len(moves))
    draws = np.concatenate([draws, -draws])
    losses, values = _probe(profile, measure, len(draws), lambda part: theta + draws[part] @ moves)
    rise, change = (np.subtract(*np.split(found, 2)) for found in (losses, values))
    return Estimate(tangent @ regress(rise @ tangent, change, False), losses, values)


def finite_differences(
    profile: SurrogateProfile,
    measure: Measure,
    theta: Array,
    scale: float,
    count: int,
    rng: np.random.Generator,
) -> Estimate:
    """Shift each cell's scores so that ℓ moves by ±σZ, with Z ~ N(0, I), and average Z·ΔM/(2σ).

    Here ``measure`` takes scores on the profile's own rows, since no θ need give the shifted ones.
    """
    point = profile.at(theta)
    margins, risks = profile.sign * point.scores, point.values[:-1]
    sigma = scale * max(np.abs(np.add.reduceat(point.slope, profile.starts)).min(), 1e-6)

    def shift(cell: slice, goal: float) -> float:
        def miss(delta: float) -> float:
            return profile.unit[cell] @ profile.loss(margins[cell] + delta) - goal

        reach = 10 * scale  # a loss cannot fall below zero, so the goal may be out of reach
        return (
            reach
            if miss(reach) >= 0
            else -reach
            if miss(-reach) <= 0
            else brentq(miss, -reach, reach, xtol=1e-9)
        )

    Z = rng.standard_normal((count // 2, len(profile)))
    found = []
    for goals in risks + sigma * np.concatenate([Z, -Z]):
        shifts = np.array([shift(cell, goal) for cell, goal in zip(profile.cells, goals, strict=True)])
        scores = (point.scores + profile.sign * profile.spread(shifts))[None]
        found.append((profile.risks(scores) + point.values[-1], measure(scores)))
    losses, values = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return Estimate(np.subtract(*np.split(values, 2)) @ Z / (2 * sigma * len(Z)), losses, values)
