"""Losses φ of the margin m = y·f(x). Each has φ(0) = 1, which takes logarithms to base 2."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from lfrac._arrays import Array
from lfrac._checks import choice, within

LN2 = float(np.log(2))
Terms: TypeAlias = tuple[Array, Array, Array]  # φ, φ′ and φ″


def softplus(m: Array) -> Terms:
    """ln(1 + e^(-m)), with its derivatives, from one exponential."""
    e = np.exp(-m.clip(-36, 60))  # below, the loss is -m to the last digit; above, it is 0 but for rounding
    inverse = 1 / (1 + e)
    p = e * inverse
    return np.maximum(np.log1p(e), -m), -p, p * inverse


def _discrepant(m: Array, tau: float) -> Terms:
    rate = 1.0 if tau == 1 else 1 + (tau - 1) * (m > 0)
    value, slope, curvature = softplus(rate * m)
    factor = rate / LN2
    value /= LN2
    slope *= factor
    curvature *= factor * rate
    return value, slope, curvature


def _hinge(m: Array) -> Terms:
    return np.maximum(1 - m, 0), -1.0 * (m <= 1), np.zeros_like(m)


def _exponential(m: Array) -> Terms:
    clipped = np.clip(m, -100, 600)  # below -100 it continues along its tangent, and so stays finite
    e = np.exp(-clipped)
    return e * (1 + np.maximum(clipped - m, 0)), -e, e * (m > -100)


def _sigmoid(m: Array) -> Terms:
    t = np.tanh(m / 2)
    bell = (1 - t * t) / 2
    return 1 - t, -bell, bell * t


@dataclass(frozen=True)
class Loss:
    """A loss whose slope may jump upwards by ``jump`` at the margin ``kink``; there it has its left slope."""

    name: str
    terms: Callable[[Array], Terms]
    jump: float = 0.0
    kink: float = 0.0
    convex: bool = True
    tau: float = 1.0

    def __call__(self, margins: Array) -> Array:
        return self.terms(np.atleast_1d(np.asarray(margins, float)))[0].reshape(np.shape(margins))

    def smoothed(self, margins: Array, mu: float) -> Terms:
        """The loss with its kink rounded off by a parabola, on the margins within ``mu`` of it.

        It lies above the loss, by at most jump·mu/4. The parabola's own curvature, jump/(2·mu), is left
        out of φ″: the profile estimates it better.
        """
        value, slope, curvature = self.terms(margins)
        if self.jump and mu:
            near = (np.abs(margins - self.kink) < mu).nonzero()[0]
            offset = margins[near] - self.kink
            depth = mu - np.abs(offset)
            value[near] += self.jump / (4 * mu) * depth**2
            slope[near] -= self.jump / (2 * mu) * np.where(offset > 0, depth, -depth)
        return value, slope, curvature


def discrepant(tau: float) -> Loss:
    """max{log₂(1 + e^(-m)), log₂(1 + e^(-τm))}: at zero its slope on the right is τ times that on the left.

    >>> discrepant(1 / 3)(np.array([-1.0, 0.0, 3.0])).round(3)
    array([1.895, 1.   , 0.452])
    """
    within(tau, "tau", 0, 1, "(]")
    name = "logistic" if tau == 1 else "discrepant"
    return Loss(name, partial(_discrepant, tau=float(tau)), jump=(1 - tau) / (2 * LN2), tau=float(tau))


LOSSES = {
    "logistic": discrepant(1),
    "hinge": Loss("hinge", _hinge, jump=1.0, kink=1.0),
    "exponential": Loss("exponential", _exponential),
    "sigmoid": Loss("sigmoid", _sigmoid, convex=False),
    "discrepant": discrepant(1 / 3),
}


def named_loss(name: str, tau: float | None = None) -> Loss:
    choice(name, "loss", LOSSES)
    if tau is not None and name != "discrepant":
        raise ValueError(f"tau belongs to loss='discrepant', not to {name!r}.")
    return LOSSES[name] if tau is None else discrepant(tau)
