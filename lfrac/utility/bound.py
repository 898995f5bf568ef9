"""The surrogate utility: a quasi-concave lower bound on a linear-fractional metric."""

from typing import NamedTuple, cast

import numpy as np

from lfrac._arrays import Array
from lfrac._checks import choice, within
from lfrac.metrics.base import Metric
from lfrac.metrics.counts import CountMetric, LinearFractional
from lfrac.metrics.names import MetricLike, resolve

BOUNDS = ("paper", "tight")
PAPER_TAUS = {"f1": 1 / 3, "jaccard": 3 / 4}
ROUNDING = 1e-12  # the relative error that arithmetic on a metric's coefficients can cause
ZERO = 1e-14  # the relative error of a single sum


class Form(NamedTuple):
    """U = floor + (a₀TP + b₀FP + c₀)/(a₁TP + b₁FP + c₁), where the fraction is at most ``ceiling``."""

    numerator: Array
    denominator: Array
    floor: float
    ceiling: float


class SurrogateUtility:
    """U_φ = N/D, as a function of a profile's values: the mean losses ℓ₊ and ℓ₋, and the ridge term.

    The ratio bounds the metric only where N ≥ 0. So a loss is negated, and a metric that can be negative is
    raised by its least value, ``floor``. A *level* is a utility measured from there, up to ``ceiling``.

    References
    ----------
    H. Bao and M. Sugiyama, "Calibrated Surrogate Maximization of Linear-fractional Utility in Binary
    Classification", AISTATS 2020; the slide "Surrogate Utility". The ridge and the tight bound are additions.
    """

    def __init__(self, metric: MetricLike, prior: float, bound: str = "paper") -> None:
        choice(bound, "bound", BOUNDS)
        within(prior, "prior", 0, 1, "[]")
        self.form = _covered_form(resolve(metric), prior, bound)
        self.floor, self.ceiling = self.form.floor, self.form.ceiling
        self.prior = prior
        self.tight = bound == "tight"
        a0, b0, _ = self.form.numerator
        a1, b1, _ = self.form.denominator
        self.N0, self.D0 = self.fraction(np.zeros(3))
        # The derivatives of N, and of D, by each of the three values.
        self.slopes = np.array([[-a0, b0, -1], [-a1 if self.tight else a1, b1, 0]]) * [prior, 1 - prior, 1]

    def fraction(self, values: Array) -> tuple[Array, Array]:
        """N and D, for one set of values or for each row of ``values``."""
        a0, b0, c0 = self.form.numerator
        a1, b1, c1 = self.form.denominator
        loss_positive, loss_negative, ridge = np.transpose(values)
        pi = self.prior
        L_positive = pi * loss_positive  # at least FN
        L_negative = (1 - pi) * loss_negative  # at least FP
        TP_below = pi - L_positive
        TP_above = pi + L_positive
        N = a0 * TP_below + b0 * L_negative + c0 - ridge
        D = a1 * (TP_below if self.tight else TP_above) + b1 * L_negative + c1
        return N, D

    def __call__(self, values: Array) -> Array:
        return self.of_fraction(*self.fraction(values))

    def of_fraction(self, N: Array, D: Array) -> Array:
        """U_φ; minus infinity where D ≤ 0, since it is no bound there."""
        return self.floor + np.divide(N, D, out=np.full_like(N, -np.inf), where=D > 0)

    def weights(self, level: float) -> Array:
        """(πA, (1 - π)B, 1): to maximise N - level·D, minimise the values with these weights."""
        slope_N, slope_D = self.slopes
        return np.maximum(level * slope_D - slope_N, 0)

    def class_weights(self, level: float) -> Array:
        """A and B, the weights of L₊ and L₋ in that fit."""
        return self.weights(level)[:2] / [self.prior, 1 - self.prior]

    def phase(self, N: Array) -> int:
        """The phase is 1 while N ≤ 0 within rounding, and then 2. There D > 0, since N ≤ ceiling·D."""
        return 2 if N > ZERO * self.N0 else 1

    def link(self, values: Array) -> tuple[float, Array, None]:
        """What to minimise, and its gradient: -N in phase 1, on the scale of a utility, and then -N/D."""
        N, D = self.fraction(values)
        if self.phase(N) == 1:
            return float(-N / self.D0), self.weights(0) / self.D0, None
        level = float(N / D)
        return -level, self.weights(level) / D, None


def _covered_form(metric: Metric, prior: float, bound: str) -> Form:
    if metric.priced:
        raise ValueError(
            f"The surrogate utility cannot honour the prices of {metric.name}, which differ by row. "
            "Use MetricClassifier or PluginClassifier."
        )
    coefficients = metric.coefficients(prior) if isinstance(metric, CountMetric) else None
    if coefficients is None:
        raise ValueError(f"{metric.name} is not linear-fractional. Use MetricClassifier for it.")
    top, bottom = coefficients
    forms = {name: _form(metric.sign * top, bottom, prior, name) for name in BOUNDS}
    if (form := forms[bound]) is None:
        others = [f"bound={name!r}" for name in BOUNDS if forms[name]] + ["MetricClassifier"]
        raise ValueError(f"bound={bound!r} does not cover {metric.name}. Use {' or '.join(others)}.")
    return form


def _form(top: Array, bottom: Array, prior: float, bound: str) -> Form | None:
    """The metric measured from its floor, or None if its coefficients lack the signs that the bound needs."""
    extremes = np.array([[0, 1 - prior, 1], [prior, 0, 1]])  # (TP, FP, 1) with every row wrong, and right
    if (extremes @ bottom).min() <= ZERO * np.abs(bottom).max():
        return None
    worst, best = (extremes @ top) / (extremes @ bottom)
    floor = worst if bound == "tight" or worst < -ROUNDING * abs(best) else 0.0
    form = Form(top - floor * bottom, bottom, float(floor), float(best - floor))
    a0, b0, _ = form.numerator
    a1, b1, _ = form.denominator
    slack = ROUNDING * np.abs([form.numerator, form.denominator]).max()
    if bound == "paper":
        covered = a0 > slack and min(-b0, a1, b1) >= -slack
    else:  # A and B must not be negative at the lowest level, nor at the highest
        covered = min(a0, -b0, a0 - form.ceiling * a1, form.ceiling * b1 - b0) >= -slack
    return form if covered and best > worst else None


def paper_tau(metric: Metric) -> float:
    """The paper's τ for F1 and for Jaccard, under whatever name; otherwise 1, for the logistic loss."""
    for name, tau in PAPER_TAUS.items():
        if isinstance(metric, LinearFractional) and metric.equals(cast(CountMetric, resolve(name))):
            return tau
    return 1.0
