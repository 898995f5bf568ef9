"""The Hessian that every objective here has, and how to solve a system with it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg

from lfrac._arrays import Array
from lfrac.linear.features import Features


@dataclass
class Hessian:
    """H = Zᵀdiag(h)Z + ridge·I + UᵀCU, where the ridge spares the intercept and U has few rows."""

    features: Features
    h: Array
    ridge: float
    U: Array | None = None
    C: Array | None = None

    def solve(self, right: Array, accuracy: float = 0.01) -> Array:
        """H⁻¹b for one b, or each row of ``right``: by Cholesky if Z is narrow, else by CG."""
        if self.features.narrow:
            return self._factorised(right)
        if right.ndim == 2:
            return np.array([self.solve(row, accuracy) for row in right])
        shift = self._shift(diagonal := self.features.gram_diagonal(self.h))
        shape = (len(right), len(right))

        def product(v: Array) -> Array:
            result = self.features.adjoint(self.h * self.features.scores(v)) + shift * v
            return result if self.U is None else result + (self.U @ v) @ self.C @ self.U

        jacobi = LinearOperator(shape, lambda v: v / (diagonal + shift), dtype=float)
        return cg(LinearOperator(shape, product, dtype=float), right, rtol=accuracy, maxiter=250, M=jacobi)[0]

    def _shift(self, diagonal: Array) -> Array:
        """The ridge, and a trace of damping for directions without curvature."""
        shift = self.ridge + 1e-13 * diagonal + 1e-30
        shift[-1] += (1e-6 - 1) * self.ridge
        if 0 < diagonal[-1] < 1e-4 * self.ridge:  # never so much as to swamp the intercept's own curvature
            shift[-1] = 1e-2 * diagonal[-1]
        return shift

    def _factorised(self, right: Array) -> Array:
        matrix = self.features.gram(self.h, exact=self.C is not None and bool((np.diag(self.C) < 0).any()))
        shift = self._shift(matrix.diagonal())
        if self.U is not None:
            matrix += self.U.T @ self.C @ self.U
        for damping in (0, 1e-10, 1e-7, 1e-4, 1):  # rounding can make a singular matrix indefinite
            _, solution, failed = dposv(
                matrix + np.diag(shift + damping * np.abs(matrix.diagonal())), right.T
            )
            if not failed:
                return solution.T
        raise ValueError("The Hessian is not finite: the features are too large. Standardise them.")
