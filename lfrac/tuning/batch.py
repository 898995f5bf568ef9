"""Fits of many linear models at once: each has its own fold, start and penalty."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from lfrac._arrays import Array, blocks
from lfrac.linear.features import Features
from lfrac.linear.losses import Loss
from lfrac.tuning.lbfgs import lbfgs


class Basis:
    """Coordinates u in which Zᵀdiag(h)Z and the ridge are both diagonal; the intercept comes last.

    Centring by h parts the intercept from the weights, and eigenvectors do the rest. For a wide Z the
    axes stay as they are, and the diagonal stands in for the matrix.
    """

    def __init__(self, Z: Features, h: Array) -> None:
        total = h.sum()
        self.axes = None
        if Z.narrow:
            gram = Z.gram(h.astype(np.float32)).astype(float)
            self.centre = gram[-1, :-1] / gram[-1, -1]
            spread, axes = np.linalg.eigh(gram[:-1, :-1] - np.outer(self.centre, gram[-1, :-1]))
            self.axes = axes.astype(np.float32)
        else:
            self.centre = Z.adjoint(h)[:-1] / total
            spread = Z.gram_diagonal(h)[:-1] - total * self.centre**2
        self.centre = self.centre.astype(np.float32)
        self.curvature = (np.append(np.maximum(spread, 0), total) + 1e-12).astype(np.float32)
        self.ridge = np.append(np.ones(len(spread), np.float32), np.float32(0))

    def theta(self, u: Array) -> Array:
        w = u[:, :-1] if self.axes is None else u[:, :-1] @ self.axes.T
        return np.concatenate([w, u[:, -1:] - (w @ self.centre)[:, None]], axis=1)

    def coordinates(self, theta: Array) -> Array:
        w = theta[:, :-1]
        return np.concatenate(
            [w if self.axes is None else w @ self.axes, theta[:, -1:] + (w @ self.centre)[:, None]], axis=1
        )

    def gradient(self, by_theta: Array) -> Array:
        w = by_theta[:, :-1] - by_theta[:, -1:] * self.centre
        return np.concatenate([w if self.axes is None else w @ self.axes, by_theta[:, -1:]], axis=1)


class Folds:
    """Rows in single precision, positives first, and each fold's training weights, which sum to one."""

    def __init__(self, Z: Features, y: Array, train: Array, n_jobs: int | None) -> None:
        self.Z, self.n_jobs, train = Z, n_jobs, (train / train.sum(axis=1, keepdims=True)).astype(np.float32)
        (n, d), top = Z.matrix.shape, int(y.sum())
        self.masses = np.array([part.sum(axis=1, dtype=float) for part in np.split(train, [top], axis=1)])
        # Blocks of one class, small enough to stay in the cache, unless θ would outweigh them.
        size = (
            max(2048, 16 * n * d // Z.matrix.size)
            if sparse.issparse(Z.matrix)
            else max(512, 2**18 // (d + 50))
        )
        spans = [(0, slice(b.start, min(b.stop, top))) for b in blocks(top, size)]
        spans += [(1, slice(top + b.start, top + b.stop)) for b in blocks(n - top, size)]
        parts = [(side, Z.rows(span), train[:, span].copy()) for side, span in spans]
        self.jobs = [parts[job] for job in blocks(len(parts), 48)]

    def map(self, function: Callable[..., Any], jobs: Sequence[Any]) -> list[Any]:
        """Run jobs in threads. The data alone decide what they are, so ``n_jobs`` changes no number."""
        if len(jobs) == 1:
            return [function(jobs[0])]
        return Parallel(self.n_jobs, require="sharedmem")(delayed(function)(job) for job in jobs)

    def risks(self, loss: Loss, theta: Array, fold: Array) -> tuple[Array, Array]:
        """L₊ and L₋ of each row of ``theta`` on its fold, and their gradients."""
        signed = theta, -theta

        def sums(job: list[tuple[int, Features, Array]]) -> tuple[Array, Array]:
            values, gradients = np.zeros((2, len(theta))), np.zeros((2, *theta.shape), np.float32)
            for side, Z, train in job:
                weight = train[fold]
                value, slope, _ = loss.terms(Z.scores(signed[side]))
                slope *= weight
                values[side] += np.vecdot(value, weight)
                gradients[side] += Z.adjoint(slope)
            gradients[1] *= -1
            return values, gradients

        values, gradients = zip(*self.map(sums, self.jobs), strict=True)
        return reduce(np.add, values), reduce(np.add, gradients)


@dataclass
class Batch:
    """Problems min link(L₊, L₋) + ½ Σ penalty·(u - anchor)², one for each start, fold and penalty.

    ``link(risks, class masses)`` gives its value and its slope by each risk; ``curvature`` is a guess at
    its diagonal Hessian in the basis.
    """

    folds: Folds
    basis: Basis
    loss: Loss
    link: Callable[[Array, Array], tuple[Array, Array]]
    curvature: Array
    tol: float
    max_iter: int

    def solve(self, start: Array, penalties: Array, anchored: Array) -> tuple[Array, Array]:
        """θ for each penalty and fold, from each fold's ``start``; and whether the last fold's converged.

        A penalty pulls towards the start if it is ``anchored``, and otherwise towards zero. Very wide
        problems go a few at a time, to bound the memory of L-BFGS.
        """
        start, shape = self.basis.coordinates(start), (len(start), len(penalties))
        fold, kind = np.divmod(np.arange(math.prod(shape)), len(penalties))
        found = self.folds.map(
            lambda part: self._solve(start, penalties, anchored, fold[part], kind[part]),
            blocks(len(fold), 2**22 // start.shape[1]),
        )
        theta, converged = (np.concatenate(pieces) for pieces in zip(*found, strict=True))
        return theta.reshape(*shape, -1).swapaxes(0, 1), converged[-len(penalties) :]

    def _solve(
        self, start: Array, penalties: Array, anchored: Array, fold: Array, kind: Array
    ) -> tuple[Array, Array]:
        start, penalty, basis = start[fold], penalties[kind], self.basis
        anchor, stride = start * anchored[kind, None], 1 / np.sqrt(self.curvature + penalty)

        def objective(x: Array, which: Array) -> tuple[Array, Array]:
            u = x * stride[which]
            risks, gradients = self.folds.risks(self.loss, basis.theta(u), fold[which])
            value, slopes = self.link(risks, self.folds.masses[:, fold[which]])
            gradients *= slopes[..., None].astype(np.float32)
            u -= anchor[which]
            pull = penalty[which] * u
            gradient = basis.gradient(gradients[0] + gradients[1]) + pull
            return value + np.vecdot(pull, u) / 2, gradient * stride[which]

        x, converged = lbfgs(objective, start / stride, self.tol, self.max_iter)
        return basis.theta(x * stride), converged
