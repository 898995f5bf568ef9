"""The surrogate utility of Bao and Sugiyama: a quasi-concave lower bound on a linear-fractional metric."""

import numpy as np

from lfrac._arrays import Array
from lfrac._checks import choice
from lfrac.metrics.base import Metric
from lfrac.metrics.counts import CountMetric


class SurrogateUtility:
    """U_φ = N/D as a function of a profile's values (ℓ₊, ℓ₋, ridge term).

    With L₊ = πℓ₊ ≥ FN and L₋ = (1 - π)ℓ₋ ≥ FP,

        N = a₀(π - L₊) + b₀L₋ + c₀ - (α/2)‖w‖²        D = a₁(π ± L₊) + b₁L₋ + c₁,

    with plus for the paper's bound and minus for the tight one. A loss is negated. The ratio bounds the
    metric only where N ≥ 0, so a metric that can be negative is first raised to a least value of 0:
    ``floor`` is that least value, and a *level* is a utility measured from it.
    """

    def __init__(self, metric: Metric, prior: float, bound: str = "paper") -> None:
        choice(bound, "bound", ("paper", "tight"))
        form = metric.coefficients(prior) if isinstance(metric, CountMetric) else None
        if form is None:
            raise ValueError(f"{metric.name} is not linear-fractional. Use MetricClassifier for it.")
        form = form * [[metric.sign], [1]]
        covered = {name: _shifted(form, prior, name) for name in ("paper", "tight")}
        if (shifted := covered[bound]) is None:
            others = [f"bound={name!r}" for name, cover in covered.items() if cover] + ["MetricClassifier"]
            raise ValueError(f"bound={bound!r} does not cover {metric.name}. Use {' or '.join(others)}.")
        self.form, self.floor, self.ceiling = shifted
        self.prior, self.tight = prior, bound == "tight"
        (a0, b0, c0), (a1, b1, c1) = self.form
        self.constants = np.array([a0 * prior + c0, a1 * prior + c1])  # N and D at zero loss
        self.slopes = np.array([[-a0, b0, -1], [-a1 if self.tight else a1, b1, 0]]) * [prior, 1 - prior, 1]

    def fraction(self, values: Array) -> Array:
        """N and D, for one set of values or for each row of ``values``."""
        return (self.constants + values @ self.slopes.T).T

    def __call__(self, values: Array) -> Array:
        """U_φ; minus infinity where D ≤ 0, since it is no bound there."""
        N, D = self.fraction(values)
        return self.floor + np.divide(N, D, out=np.full_like(N, -np.inf), where=D > 0)

    def weights(self, level: float) -> Array:
        """(πA, (1 - π)B, 1): maximising N - level·D is the fit of the values with these weights."""
        return np.maximum(level * self.slopes[1] - self.slopes[0], 0)

    def phase(self, numerator: float) -> int:
        """1 while the numerator is not positive, beyond rounding; then 2."""
        return 2 if numerator > 1e-14 * self.constants[0] else 1

    def link(self, values: Array) -> tuple[float, Array, None]:
        """What to minimise, and its gradient: -N while N ≤ 0, and then -N/D."""
        N, D = self.constants + self.slopes @ values
        if self.phase(N) == 1 or D <= 0:
            return -N / self.constants[1], self.weights(0) / self.constants[1], None
        return -N / D, self.weights(N / D) / D, None


def _shifted(form: Array, prior: float, bound: str) -> tuple[Array, float, float] | None:
    """The coefficients measured from the floor, the floor, and the highest level; None if not covered."""
    (top_worst, top_best), bottoms = form @ [[0, prior], [1 - prior, 0], [1, 1]]
    if bottoms.min() <= 1e-14 * np.abs(form[1]).max():
        return None
    worst, best = top_worst / bottoms[0], top_best / bottoms[1]
    floor = worst if bound == "tight" or worst < -1e-12 * abs(best) else 0.0
    form = np.array([form[0] - floor * form[1], form[1]])
    (a0, b0, _), (a1, b1, _) = form
    ceiling, rounding = best - floor, 1e-12 * np.abs(form).max()
    if bound == "paper":
        signs = [-b0, a1, b1] if a0 > rounding else [-np.inf]
    else:
        signs = [a0, -b0, a0 - ceiling * a1, ceiling * b1 - b0]
    return (form, float(floor), float(ceiling)) if min(signs) >= -rounding and best > worst else None


def slides_tau(metric: Metric) -> float:
    """The talk's τ for F1 and for Jaccard, however they are spelled; otherwise 1, the logistic loss."""
    form = metric.coefficients(0.25) if isinstance(metric, CountMetric) else None
    if form is not None and form[1, 1]:
        for tau, known in ((1 / 3, [[2, 0, 0], [1, 1, 0.25]]), (3 / 4, [[1, 0, 0], [0, 1, 0.25]])):
            if np.abs(form / form[1, 1] - known).max() < 1e-12:
                return tau
    return 1.0
