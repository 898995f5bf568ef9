"""The baselines of Bao and Sugiyama as we infer that they were run: on scikit-learn's estimators.

Stochastic gradient descent stops far from the SVM's optimum, and that gives the published means and their
large standard errors. Each function takes labels of 0 and 1, and returns θ: the weights, then the intercept.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import logit
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, SGDClassifier

from lfrac._arrays import Array, Matrix
from lfrac.linear.scikit import inverse_ridge
from lfrac.metrics.names import resolve
from lfrac.studies.baselines.erm import ALPHAS, LEVELS
from lfrac.studies.baselines.fits import best_option, hold_out, linear_scores


def erm(X: Matrix, y: Array, seed: int) -> Array:
    """ERM: ``SGDClassifier`` with its defaults, which are the hinge loss and a ridge of 0.0001."""
    return _theta(SGDClassifier(random_state=seed).fit(X, y))


def weighted_erm(X: Matrix, y: Array, seed: int) -> Array:
    """W-ERM: ``SGDClassifier`` with a tuned ridge, and a tuned cost of a false positive."""
    return _tuned(partial(_weighted_svms, seed=seed), X, y, seed)


def plug_in(X: Matrix, y: Array, seed: int) -> Array:
    """Plug-in: ``LogisticRegression`` with a tuned ridge, and a tuned threshold of probability."""
    return _tuned(_cut_logistic, X, y, seed)


def _weighted_svms(X: Matrix, y: Array, alpha: float, costs: Array, seed: int) -> Array:
    svm = partial(SGDClassifier, alpha=alpha, random_state=seed)
    return np.array([_theta(svm(class_weight={1: 2 * (1 - c), 0: 2 * c}).fit(X, y)) for c in costs])


def _cut_logistic(X: Matrix, y: Array, alpha: float, thresholds: Array) -> Array:
    model = LogisticRegression(**inverse_ridge(1 / (alpha * len(y))), max_iter=1000).fit(X, y)
    thetas = np.tile(_theta(model), (len(thresholds), 1))
    thetas[:, -1] -= logit(thresholds)
    return thetas


@config_context(assume_finite=True, skip_parameter_validation=True)  # the checks would outweigh the 61 fits
def _tuned(models: Callable[[Matrix, Array, float, Array], Array], X: Matrix, y: Array, seed: int) -> Array:
    """Choose the ridge on a fifth of the rows, each ridge with its level from a tenth of the rest; refit.

    The choice is by F1. The Jaccard index is F1/(2 - F1), so it would choose the same.
    """
    rng = np.random.default_rng(seed)
    rest, fifth = hold_out(y == 1, 1 / 5, rng)
    fitted, tenth = (rest[rows] for rows in hold_out(y[rest] == 1, 1 / 10, rng))

    def f1(thetas: Array, rows: Array) -> Array:
        return resolve("f1").evaluate(y[rows] == 1, linear_scores(X[rows], thetas))

    levels, values = {}, []
    for alpha in ALPHAS:
        thetas = models(X[fitted], y[fitted], alpha, LEVELS)
        levels[alpha] = best_option(LEVELS, f1(thetas, tenth))
        values.append(f1(thetas[levels[alpha] == LEVELS], fifth).item())
    alpha = best_option(ALPHAS, values)
    return models(X, y, alpha, np.array([levels[alpha]]))[0]


def _theta(model: SGDClassifier | LogisticRegression) -> Array:
    return np.append(model.coef_, model.intercept_)
