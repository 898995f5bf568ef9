"""What the linear baselines share: a cost-sensitive fit on our Newton engine."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from lfrac._arrays import Array, Matrix
from lfrac._base import LinearClassifier
from lfrac._checks import warn
from lfrac._threads import one_thread
from lfrac.linear.design import Design
from lfrac.linear.losses import LN2, LOSSES
from lfrac.linear.newton import weighted_fit
from lfrac.linear.profile import SurrogateProfile
from lfrac.metrics.base import Metric


def cost_sensitive_fit(
    design: Design, loss: str, alpha: float, cost: float = 0.5, tol: float = 1e-6
) -> Array:
    """Minimise mean(c·φ(y·f(x))) + (α/2)‖w‖², with c = 2(1 - cost) on positives and 2·cost on negatives.

    φ is the hinge, or the logistic loss in natural logarithms. The result is for unscaled rows.
    """
    weights = 2 * np.array([(1 - cost) * design.prior, cost * (1 - design.prior)])
    weights *= LN2 if loss == "logistic" else 1
    profile = SurrogateProfile.on(design, LOSSES[loss], alpha / weights.sum())
    descent = weighted_fit(profile, weights, tol * weights.min())
    if not descent.converged:
        warn(f"A baseline's {loss} fit stopped early.", ConvergenceWarning)
    return design.original(descent.point.theta)


class Baseline(LinearClassifier):
    standardize: bool

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        metric, X, positive, _ = self._two_classes(X, y, None)
        with one_thread():
            self._set_model(self._train(X, positive, metric))
        return self

    def _train(self, X: Matrix, y: Array, metric: Metric) -> Array:
        raise NotImplementedError

    def _design(self, X: Matrix, y: Array) -> Design:
        return Design(X, y, centre=True, scale=self.standardize)  # the intercept is free, so centring is too


def linear_scores(X: Matrix, theta: Array) -> Array:
    return (X @ theta[..., :-1].T + theta[..., -1]).T


def best_option(options: Sequence[float] | Array, values: ArrayLike) -> float:
    """The option of the highest value; of several, the middle one."""
    values = np.nan_to_num(np.asarray(values), nan=-np.inf)
    tied = np.flatnonzero(values >= values.max() - 1e-12)
    return float(options[tied[(len(tied) - 1) // 2]])


def hold_out(y: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Training and test rows, each with both classes however rare one is. A class of one row is in both."""
    train, test = [], []
    for rows in (rng.permutation(np.flatnonzero(y)), rng.permutation(np.flatnonzero(~y))):
        held = max(1, round(share * len(rows)))
        train.append(rows[min(held, len(rows) - 1) :])
        test.append(rows[:held])
    return np.concatenate(train), np.concatenate(test)
