"""The profile of a linear model: its K surrogate losses, with their derivatives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from lfrac import _checks as checks
from lfrac._arrays import Array, Matrix, blocks, with_weight
from lfrac.decisions.targets import Target
from lfrac.linear.design import Design
from lfrac.linear.features import Features
from lfrac.linear.hessian import Hessian
from lfrac.linear.losses import Loss, named_loss
from lfrac.metrics.catalogue import F1

MAX_GROUPS = 100
SCORES_AT_ONCE = 2**18  # so that the losses of many models stay in the cache


class Kink(NamedTuple):
    """The state that a Newton step passes on: the slope of the smoothed |m|, and the rows at the kink."""

    slope: Array
    rows: Array
    margins: Array
    bend: Array


@dataclass
class Point:
    """A model, with its scores, its losses and their derivatives."""

    theta: Array
    scores: Array
    mu: float  # the width over which kinks are smoothed
    values: Array  # the K risks, and then the ridge term
    slope: Array  # the derivative of the risks by each score
    curvature: Array
    kink: Kink | None = None

    @property
    def losses(self) -> Array:
        return self.values[:-1] + self.values[-1]


class Profile(ABC):
    """ℓ_k(θ) = risk_k(Zθ) + (α/2)‖w‖², for k = 1, ..., K. The intercept is not penalised."""

    design: Design
    alpha: float
    names: list[str]
    kind: str
    convex = True

    def __len__(self) -> int:
        return len(self.names)

    def __call__(self, theta: ArrayLike) -> Array:
        """The K losses of one model, or of each row of ``theta``."""
        models = self.checked(theta, "theta")
        rows = np.atleast_2d(models)
        parts = blocks(len(rows), SCORES_AT_ONCE // len(self.design.y))
        risks = np.concatenate([self.risks(self.design.features.scores(rows[part])) for part in parts])
        return (risks + self.ridge(rows)[:, None]).reshape(*models.shape[:-1], len(self))

    def checked(self, theta: ArrayLike, name: str) -> Array:
        models = np.asarray(theta, float)
        size = len(self.design.mean) + 1
        if models.ndim not in (1, 2) or models.shape[-1] != size or not np.isfinite(models).all():
            raise ValueError(
                f"{name} must hold {size} finite numbers, the weights and then the intercept, "
                f"but has shape {models.shape}."
            )
        return models

    def require_convex(self) -> None:
        if not self.convex:
            raise ValueError(f"The surrogate {self.kind} is not convex, so cvxpy cannot solve for it.")

    def ridge(self, theta: Array) -> Array:
        return self.alpha / 2 * np.einsum("...j,...j", theta[..., :-1], theta[..., :-1])

    @abstractmethod
    def risks(self, scores: Array) -> Array:
        """The K risks for each row of ``scores``."""


class SmoothProfile(Profile):
    """A profile with derivatives, once its kinks are smoothed: one that Newton's method can work on."""

    kinked = False

    def at(
        self, theta: Array, mu: float = 0.0, scores: Array | None = None, last: Point | None = None
    ) -> Point:
        """Compute value, slope and curvature in one pass. ``last`` is the previous iterate."""
        scores = self.design.features.scores(theta) if scores is None else scores
        risks, slope, curvature = self._terms(scores, mu)
        kink = None if last is None else last.kink
        return Point(theta, scores, mu, np.concatenate([risks, [self.ridge(theta)]]), slope, curvature, kink)

    def jacobian(self, point: Point) -> Array:
        """The gradient of each of ``point.values``."""
        jacobian = np.concatenate([self._risk_gradients(point), self.alpha * point.theta[None]])
        jacobian[-1, -1] = 0
        return jacobian

    def gradient(self, point: Point, weights: Array) -> Array:
        """The gradient of ``weights @ point.values``."""
        return weights @ self.jacobian(point)

    @abstractmethod
    def hessian(self, point: Point, weights: Array) -> Hessian:
        """The Hessian of ``weights @ point.values``, or a convex approximation. No weight is negative."""

    @abstractmethod
    def _terms(self, scores: Array, mu: float) -> tuple[Array, Array, Array]: ...

    @abstractmethod
    def _risk_gradients(self, point: Point) -> Array: ...


class SurrogateProfile(SmoothProfile):
    """One loss for each class and group: the mean of φ(y·f(x)) over its rows, plus (α/2)‖w‖².

    ``profile(theta)`` gives the K losses of the model f(x) = w·x + b, where ``theta`` is w and then b.
    Groups come in sorted order, each with its positives first; a class that a group lacks has no loss.

    Parameters
    ----------
    X : array or sparse matrix
        It is used as it is, without scaling.
    y : array
        The labels, of two classes.
    groups : array, optional
        A group for each row. There may be at most 100 groups.
    loss : {"logistic", "hinge", "exponential", "discrepant", "sigmoid"}
        Each has φ(0) = 1. All but the sigmoid are convex.
    alpha : float
        The strength α of the ridge.
    tau : float, optional
        The τ of the discrepant loss, which is 1/3 by default.
    sample_weight : array, optional
        A row of weight 2 counts as two rows.
    pos_label : label, optional
        The positive class. It is needed unless the labels are in {0, 1} or {-1, 1}.

    Attributes
    ----------
    names : list of str
        The name of each loss.
    convex : bool
        Whether the losses are convex in θ.

    Examples
    --------
    >>> profile = SurrogateProfile([[2.0], [0.0], [-1.0]], [1, 1, 0], loss="hinge", alpha=0)
    >>> profile.names, profile([1.0, 0.0])
    (['positives', 'negatives'], array([0.5, 0. ]))
    """

    def __init__(
        self,
        X: Matrix,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        loss: str = "logistic",
        alpha: float = 1e-3,
        tau: float | None = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Any = None,
    ) -> None:
        checks.same_rows(X=X, y=y, groups=groups, sample_weight=sample_weight)
        X = check_array(X, accept_sparse="csr", dtype=float, input_name="X")
        checks.within(alpha, "alpha", 0, ends="[)")
        target = Target.of(checks.vector(y, "y", X.shape[0]), F1, pos_label)
        weight = checks.weights(sample_weight, X.shape[0])
        target.require_two(weight, "y")
        labels, group = group_codes(groups, "groups", X.shape[0])
        weight, X, positive, group = with_weight(weight, X, target.truth[0], group)
        self._set_up(Design(X, positive, weight, group), named_loss(loss, tau), alpha, labels)

    @classmethod
    def on(cls, design: Design, loss: Loss, alpha: float, labels: Array | None = None) -> Self:
        """The profile of rows that are already checked and scaled; ``labels`` name the groups."""
        profile = cls.__new__(cls)
        profile._set_up(design, loss, alpha, labels)
        return profile

    def _set_up(self, design: Design, loss: Loss, alpha: float, labels: Array | None) -> None:
        self.design, self.loss, self.alpha = design, loss, alpha
        self.kind, self.convex, self.kinked = loss.name, loss.convex, loss.jump > 0
        sizes = np.bincount(design.cell)
        cells = np.flatnonzero(sizes)
        self.sizes = sizes[cells]
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.masses = np.add.reduceat(design.share, self.starts)  # each cell's fraction of the total weight
        self.unit = design.share / self.spread(self.masses)  # each row's weight within its cell
        self.sign = 2.0 * design.y - 1
        self._signed_unit = self.sign * self.unit
        self.names = [
            ("positives", "negatives")[cell % 2] + ("" if labels is None else f" of {labels[cell // 2]}")
            for cell in cells
        ]

    def spread(self, values: Array) -> Array:
        """Repeat each cell's value for each of its rows."""
        return values.repeat(self.sizes)

    def risks(self, scores: Array) -> Array:
        return np.add.reduceat(self.loss(self.sign * scores) * self.unit, self.starts, axis=-1)

    def _terms(self, scores: Array, mu: float) -> tuple[Array, Array, Array]:
        value, slope, curvature = self.loss.smoothed(self.sign * scores, mu)
        value *= self.unit
        slope *= self._signed_unit
        return np.add.reduceat(value, self.starts), slope, curvature

    @cached_property
    def cells(self) -> list[slice]:
        return [slice(start, start + size) for start, size in zip(self.starts, self.sizes, strict=True)]

    @cached_property
    def _parts(self) -> list[Features]:
        return [self.design.features.rows(cell) for cell in self.cells]

    def _risk_gradients(self, point: Point) -> Array:
        return np.array(
            [Z.adjoint(point.slope[cell]) for Z, cell in zip(self._parts, self.cells, strict=True)]
        )

    def hessian(self, point: Point, weights: Array) -> Hessian:
        h = np.abs(point.curvature)
        if self.kinked and point.mu:
            rows, bend = self._kink_curvature(point)
            h[rows] += self.loss.jump / 2 * bend
        h *= self.unit
        h *= self.spread(weights[:-1])
        return Hessian(self.design.features, h, self.alpha * weights[-1])

    def _kink_curvature(self, point: Point) -> tuple[Array, Array]:
        """The rows at the kink, and the curvature of the smoothed |m| there, by a primal-dual Newton method.

        The slope of |m| is carried along as a variable of its own (Hintermüller and Stadler, 2006). A row
        that has just crossed the kink, or left it, then keeps some curvature. Plain Newton would give it
        none, and overshoot. At the solution the two agree.
        """
        m = self.sign * point.scores - self.loss.kink
        slope = carried = (m / point.mu).clip(-1, 1)
        if point.kink is not None:
            last = point.kink
            carried = last.slope.copy()
            predicted = carried[last.rows] + last.bend * (m[last.rows] - last.margins)
            carried[last.rows] = predicted.clip(-1, 1)
        rows = (carried * slope < 1).nonzero()[0]
        distance = np.maximum(np.abs(m[rows]), point.mu)
        bend = (1 - carried[rows] * slope[rows] * (distance > point.mu)) / distance
        point.kink = Kink(slope, rows, m[rows], bend)
        return rows, bend


def group_codes(groups: ArrayLike | None, name: str, length: int) -> tuple[Array | None, Array]:
    """The names of the surrogate groups, and each row's group."""
    if groups is None:
        return None, np.zeros(length, int)
    labels, group = checks.codes(groups, name, length)
    if len(labels) > MAX_GROUPS:
        raise ValueError(
            f"{name} has {len(labels)} distinct values, and at most {MAX_GROUPS} groups are supported: "
            "each adds two losses whose effect must be estimated. Is it an id? Merge it into a few groups."
        )
    return labels, group
