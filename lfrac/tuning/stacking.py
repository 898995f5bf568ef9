"""The calibrated blend of some models' log-odds that has the least out-of-fold log loss."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from lfrac._arrays import Array
from lfrac.decisions.sample import Sample
from lfrac.tuning.refinement import log_losses

TOWARDS_EQUAL = 10.0  # the ridge, on the summed loss, that pulls the weights towards being equal
TOWARDS_ZERO = 1.0  # and the intercepts towards zero


class Blend(NamedTuple):
    weights: Array  # of the members; none is negative
    intercepts: Array  # of the classes or labels

    def __call__(self, log_odds: Array) -> Array:
        """From the members' scores, of shape (members, K, n)."""
        return np.tensordot(self.weights, log_odds, 1) + self.intercepts[:, None]


def blend(sample: Sample, log_odds: Array) -> Blend:
    """A logistic regression on the members' log-odds, which also calibrates them."""
    members, flags, _ = log_odds.shape
    equal = np.append(np.full(members, 1 / members), np.zeros(flags))
    ridge = np.append(np.full(members, TOWARDS_EQUAL), np.full(flags, TOWARDS_ZERO))
    target, weight = sample.target, sample.normalised_weight
    rows = weight.sum()

    def loss(x: Array) -> tuple[float, Array]:
        scores = Blend(x[:members], x[members:])(log_odds)
        losses, p = log_losses(scores, target.truth, target.exclusive)
        residuals = (p - target.truth) * weight
        gradient = np.append(np.tensordot(log_odds, residuals, 2), residuals.sum(axis=1))
        pull = ridge * (x - equal)
        return ((losses @ weight).sum() + pull @ (x - equal) / 2) / rows, (gradient + pull) / rows

    bounds = [(0, None)] * members + [(None, None)] * flags
    options = {"ftol": 1e-12, "gtol": 1e-7, "maxiter": 200}
    x = minimize(loss, equal, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Blend(x[:members], x[members:])
