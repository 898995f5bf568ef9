"""Estimates of the gradient of the unknown link ψ, where the metric is M(θ) ≈ ψ(ℓ(θ)) and is a loss.

`interpolation` and `finite_differences` are the paper's, and `along_frontier` is an addition. Each costs
``count`` values of the metric. ``scale`` is the typical change that a perturbation makes to a score.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.linalg import null_space
from scipy.optimize import brentq, nnls

from lfrac._arrays import Array, blocks
from lfrac.linear.profile import Profile, SmoothProfile, SurrogateProfile

Measure: TypeAlias = Callable[[Array], Array]  # M for each row of its argument

SCORES_AT_ONCE = 2**23  # 64 MB
KINK_WIDTH = 0.3  # the hinge has no curvature until it is smoothed
FURTHEST_SHIFT = 10  # in units of ``scale``; a loss cannot fall below zero, so a goal may be out of reach


class GradientEstimate(NamedTuple):
    gradient: Array
    losses: Array  # the profile of each perturbation
    values: Array  # and its metric


def interpolation(
    profile: Profile, measure: Measure, theta: Array, scale: float, count: int, rng: Generator
) -> GradientEstimate:
    """Perturb θ by ``count`` Gaussians, and fit the changes of M to those of ℓ by least squares, with g ≥ 0.

    ``measure`` takes a matrix with a model in each row, and returns their metrics as losses. The result has
    the ``gradient``, and the ``losses`` and metric ``values`` of the perturbed models.
    """
    sigma = scale / np.sqrt(profile.design.features.gram_diagonal(profile.design.share).sum())

    def perturbed(part: range) -> Array:
        return theta + sigma * rng.standard_normal((len(part), len(theta)))

    losses, values = _probe(profile, measure, count, perturbed)
    change = values - values[0]  # exactly zero for a flat metric
    gradient = regress(losses - losses.mean(axis=0), change - change.mean(), increasing=True)
    return GradientEstimate(gradient, losses, values)


def finite_differences(
    profile: SurrogateProfile, measure: Measure, theta: Array, scale: float, count: int, rng: Generator
) -> GradientEstimate:
    """Shift the scores behind each loss so that ℓ moves by ±σZ, with Z ~ N(0, I), and average Z·ΔM/(2σ).

    No θ need give the shifted scores, so ``measure`` takes a matrix of scores, as ``profile.risks`` does.
    """
    point = profile.at(theta)
    margins = profile.sign * point.scores
    risks = point.values[:-1]
    loss_per_shift = np.abs(np.add.reduceat(point.slope, profile.starts))
    sigma = scale * max(loss_per_shift.min(), 1e-6)
    furthest = FURTHEST_SHIFT * scale

    def shift_to(goal: float, cell: slice) -> float:
        def excess(shift: float) -> float:
            return profile.unit[cell] @ profile.loss(margins[cell] + shift) - goal

        if excess(furthest) >= 0:
            return furthest
        if excess(-furthest) <= 0:
            return -furthest
        return brentq(excess, -furthest, furthest, xtol=1e-9)

    Z = rng.standard_normal((count // 2, len(profile)))
    losses = np.empty((2 * len(Z), len(profile)))
    values = np.empty(2 * len(Z))
    for j, goals in enumerate(risks + sigma * np.concatenate([Z, -Z])):
        shifts = np.array(list(map(shift_to, goals, profile.cells)))
        scores = point.scores + profile.sign * profile.spread(shifts)
        losses[j] = profile.risks(scores[None])[0] + profile.ridge(theta)
        values[j] = measure(scores[None])[0]
    return GradientEstimate(_differences(values) @ Z / (2 * sigma * len(Z)), losses, values)


def along_frontier(
    profile: SmoothProfile,
    measure: Measure,
    theta: Array,
    scale: float,
    count: int,
    rng: Generator,
    weights: Array,
) -> GradientEstimate:
    """Interpolate linearly from perturbations in the K - 1 directions in which a projection can move θ.

    θ minimises ``weights @ ℓ``, and other weights would move it along H⁻¹∇ℓ_k. Perturbing only there finds
    the slope of ψ along the frontier with a number of calls that does not grow with the number of features.
    """
    normal = weights / np.linalg.norm(weights)
    tangent = null_space(normal[None])
    point = profile.at(theta, KINK_WIDTH)
    hessian = profile.hessian(point, np.append(normal, normal.sum()))
    jacobian = profile.jacobian(point)
    pulls = tangent.T @ (jacobian[:-1] + jacobian[-1])
    moves = hessian.solve(pulls)
    # Whiten by the change in the scores, weighted by curvature: the rows near the boundary count.
    variances, axes = np.linalg.eigh(pulls @ moves.T / (hessian.h.sum() + 1e-12))
    variances = np.maximum(variances, 1e-8 * variances.max() + 1e-300)
    moves = (axes / np.sqrt(variances)).T @ moves
    draws = rng.standard_normal((count // 2, len(moves))) * scale / np.sqrt(len(moves))
    draws = np.concatenate([draws, -draws])
    losses, values = _probe(profile, measure, len(draws), lambda part: theta + draws[part] @ moves)
    slope = tangent @ regress(_differences(losses) @ tangent, _differences(values), increasing=False)
    slope = tangential(slope, weights)
    # ψ also rises away from the frontier, at a rate that is not measured. Take it to be the same.
    return GradientEstimate(slope + np.linalg.norm(slope) * normal, losses, values)


def tangential(gradient: Array, weights: Array) -> Array:
    """Return the part of a gradient along the frontier. A loss without weight cannot be given less."""
    normal = weights / np.linalg.norm(weights)
    allowed = np.where(weights > 0, gradient, np.maximum(gradient, 0))
    return allowed - (allowed @ normal) * normal


def regress(losses: Array, values: Array, increasing: bool) -> Array:
    """Return the slope of ``values`` on ``losses``, whose rows are differences.

    Nearly collinear losses leave a direction undetermined. A ridge in proportion to the unexplained fraction
    of the values keeps the slope there near zero, and vanishes when the fit is exact.
    """
    spread = np.linalg.norm(losses, axis=0)
    if not values.any() or not spread.any():
        return np.zeros(len(spread))
    spread[spread == 0] = 1
    A = losses / spread
    b = values / np.linalg.norm(values)
    unexplained = np.sum((b - A @ np.linalg.lstsq(A, b, rcond=1e-6)[0]) ** 2)
    A = np.vstack([A, np.sqrt(1e-8 + unexplained / len(b)) * np.eye(len(spread))])
    b = np.append(b, np.zeros(len(spread)))
    slope = nnls(A, b)[0] if increasing else np.linalg.lstsq(A, b)[0]
    return slope * np.linalg.norm(values) / spread


def _probe(
    profile: Profile, measure: Measure, count: int, models: Callable[[range], Array]
) -> tuple[Array, Array]:
    """Return the profile and the metric of ``count`` models, of which only some are in memory at a time."""
    losses = np.empty((count, len(profile)))
    values = np.empty(count)
    for part in blocks(count, SCORES_AT_ONCE // max(profile.design.features.matrix.shape)):
        thetas = models(range(count)[part])
        losses[part] = profile(thetas)
        values[part] = measure(thetas)
    return losses, values


def _differences(found: Array) -> Array:
    """Subtract from each perturbation in the first half its opposite, which is in the second."""
    forward, backward = np.split(found, 2)
    return forward - backward
