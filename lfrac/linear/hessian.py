"""The Hessian that every objective here has, and how to solve a system with it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg

from lfrac._arrays import Array
from lfrac.linear.features import Features

MAX_CG_STEPS = 250
# Rounding can make a singular matrix indefinite, so these dampings are tried in turn.
DAMPINGS = (0, 1e-10, 1e-7, 1e-4, 1)
# These keep the step finite in a direction that has no curvature.
RELATIVE_DAMPING, ABSOLUTE_DAMPING = 1e-13, 1e-30
INTERCEPT_RIDGE = 1e-6  # the intercept is damped by this fraction of the weights' ridge,
INTERCEPT_DAMPING = 1e-2  # but by no more than this fraction of its own curvature


@dataclass
class Hessian:
    """H = Zᵀdiag(h)Z + ridge·I + UᵀCU, where the ridge spares the intercept and U has few rows."""

    features: Features
    h: Array
    ridge: float
    U: Array | None = None
    C: Array | None = None

    def solve(self, right: Array, accuracy: float = 0.01) -> Array:
        """H⁻¹b for each b in ``right``: by Cholesky if Z is narrow, or else by conjugate gradients."""
        if self.features.narrow:
            return self._factorised(right)
        if right.ndim == 2:
            return np.array([self.solve(row, accuracy) for row in right])
        diagonal = self.features.gram_diagonal(self.h)
        shift = self._shift(diagonal)
        shape = (len(right), len(right))

        def product(v: Array) -> Array:
            result = self.features.adjoint(self.h * self.features.scores(v)) + shift * v
            return result if self.U is None else result + (self.U @ v) @ self.C @ self.U

        jacobi = LinearOperator(shape, lambda v: v / (diagonal + shift), dtype=float)
        operator = LinearOperator(shape, product, dtype=float)
        solution, _ = cg(operator, right, rtol=accuracy, maxiter=MAX_CG_STEPS, M=jacobi)
        return solution

    def _shift(self, diagonal: Array) -> Array:
        """What is added to the diagonal: the ridge, and a little damping."""
        shift = self.ridge + RELATIVE_DAMPING * diagonal + ABSOLUTE_DAMPING
        shift[-1] += (INTERCEPT_RIDGE - 1) * self.ridge
        limit = INTERCEPT_DAMPING * diagonal[-1]
        if 0 < limit < INTERCEPT_RIDGE * self.ridge:
            shift[-1] = limit
        return shift

    def _factorised(self, right: Array) -> Array:
        # If a term is subtracted, an estimated Gram matrix could leave the sum indefinite.
        subtracts = self.C is not None and bool((np.diag(self.C) < 0).any())
        matrix = self.features.gram(self.h, exact=subtracts)
        shift = self._shift(matrix.diagonal())
        if self.U is not None:
            matrix += self.U.T @ self.C @ self.U
        for damping in DAMPINGS:
            damped = matrix + np.diag(shift + damping * np.abs(matrix.diagonal()))
            _, solution, failed = dposv(damped, right.T)
            if not failed:
                return solution.T
        raise ValueError("The Hessian is not finite: the features are too large. Standardise them.")
