"""A distribution on which the F1 of any line is known exactly, so that regret can be measured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import norm

from lfrac._arrays import Array

DIRECTIONS = 12  # F1 has local optima, so the best line is sought from several starts


class Mixture(NamedTuple):
    """Clusters in the plane, each a Gaussian of unit variance. The first ``positive`` hold the positives."""

    shares: Sequence[float]
    centres: Sequence[tuple[float, float]]
    positive: int = 1

    def sample(self, rows: int, seed: int) -> tuple[Array, Array]:
        """X and y, in which each cluster has its share of the rows."""
        sizes = np.rint(np.multiply(self.shares, rows)).astype(int)
        cluster = np.repeat(np.arange(len(sizes)), sizes)
        X = np.random.default_rng(seed).normal(np.array(self.centres)[cluster])
        return X, (cluster < self.positive).astype(int)

    def f1(self, theta: Array) -> float:
        """The population's F1 for the rule w·x + b > 0, where θ = (w₁, w₂, b)."""
        w, b = theta[:2], theta[2]
        flagged = self.shares * norm.cdf((self.centres @ w + b) / (np.hypot(*w) or 1e-300))
        TP = flagged[: self.positive].sum()
        return float(2 * TP / (flagged.sum() + sum(self.shares[: self.positive])))

    def best_line(self) -> Array:
        """The θ with the highest F1."""
        angles = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False)
        runs = [minimize(lambda theta: -self.f1(theta), [np.cos(a), np.sin(a), 0]) for a in angles]
        return min(runs, key=lambda run: run.fun).x
