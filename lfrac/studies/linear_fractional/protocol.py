"""How each method of the tables is trained.

The slides name the model, the losses and the algorithm. The rest is assumed, or inferred from the published
figures: features in [0, 1], 80/20 splits, and for U-GD and U-BFGS no ridge, 300 steps, and a start at ERM.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

from lfrac._arrays import Array, Matrix
from lfrac.decisions.scoring import score
from lfrac.linear import SurrogateProfile
from lfrac.linear.design import Design
from lfrac.studies.baselines import ERM, HoldOutThreshold, TunedThreshold, WeightedERM, inferred
from lfrac.studies.baselines.fits import cost_sensitive_fit
from lfrac.tuning.linear import MetricClassifier
from lfrac.tuning.plugin import PluginClassifier
from lfrac.utility import ConstantStep, SurrogateUtility, hybrid_ascent, quasi_newton_ascent
from lfrac.utility.ascent import Ascent
from lfrac.utility.bound import PAPER_TAUS
from lfrac.utility.classifier import SurrogateUtilityClassifier

STEPS = 300
RATES = (10, 1e-1, 1e-3, 1e-5)
SPARSE_SIZE, SPARSE_DENSITY = 1e6, 0.15  # a set so large and so sparse is trained faster in sparse form
INFERRED = {"ERM": inferred.erm, "W-ERM": inferred.weighted_erm, "Plug-in": inferred.plug_in}


class TrainTest(NamedTuple):
    X: Matrix
    X_test: Matrix
    y: Array
    y_test: Array


def split(X: Array, y: Array, seed: int, train_size: float = 0.8) -> TrainTest:
    """A stratified split, scaled to [0, 1] by its training rows."""
    X, X_test, y, y_test = train_test_split(X, y, train_size=train_size, stratify=y, random_state=seed)
    scaler = MinMaxScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    if X.size > SPARSE_SIZE and np.count_nonzero(X) < SPARSE_DENSITY * X.size:
        return TrainTest(sparse.csr_array(X), sparse.csr_array(X_test), y, y_test)
    return TrainTest(X, X_test, y, y_test)


def flags(theta: Array, X: Matrix) -> Array:
    return (X @ theta[:-1] + theta[-1] > 0).astype(int)


def converged_svm(X: Matrix, y: Array, alpha: float = 1e-2) -> Array:
    return cost_sensitive_fit(Design(X, y == 1), "hinge", alpha, tol=1e-4)


class Hybrid:
    """The paper's two ways up the surrogate utility of some rows. An ascent's ``theta`` is its best model."""

    def __init__(
        self, X: Matrix, y: Array, metric: str, utility: type[SurrogateUtility] = SurrogateUtility
    ) -> None:
        self.profile = SurrogateProfile(X, y, loss="discrepant", tau=PAPER_TAUS[metric], alpha=0)
        self.utility = utility(metric, self.profile.design.prior)

    def gd(self, start: Array, rate: float) -> Ascent:
        return hybrid_ascent(self.profile, self.utility, start, ConstantStep(rate, STEPS))

    def bfgs(self, start: Array, steps: int = STEPS) -> Ascent:
        return quasi_newton_ascent(self.profile, self.utility, start, steps, normalise=True)


def estimator(method: str, metric: str, seed: int) -> BaseEstimator:
    """The methods that are estimators. Of the paper's baselines, these are the converged forms."""
    return {
        "ERM": ERM(metric),
        "W-ERM": WeightedERM(metric, random_state=seed),
        "Plug-in": HoldOutThreshold(metric, random_state=seed),
        "tuned SVM": WeightedERM(metric, random_state=seed),
        "exact": SurrogateUtilityClassifier(metric),
        "exact, tight": SurrogateUtilityClassifier(metric, bound="tight"),
        "exact, tuned cut": PluginClassifier(SurrogateUtilityClassifier(metric), metric, random_state=seed),
        "MetricClassifier": MetricClassifier(metric, random_state=seed),
        "tuner": TunedThreshold(metric, lean=True, random_state=seed),
    }[method]


def predictions(
    method: str, rows: TrainTest, metrics: Sequence[str], seed: int, converged: bool = False
) -> Iterator[Array]:
    """On the test rows, of the method trained for each metric in turn.

    With ``converged``, the other protocol: every SVM is solved to its optimum, and ERM has a ridge of 0.01.
    """
    X, X_test, y, _ = rows
    erm = converged_svm if converged else partial(inferred.erm, seed=seed)
    if method == "U-GD, converged start":
        yield from predictions("U-GD", rows, metrics, seed, converged=True)
    elif method == "U-GD":
        X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
        inner_start, start = erm(X_fit, y_fit), erm(X, y)
        for metric in metrics:
            inner = Hybrid(X_fit, y_fit, metric)
            held = [score(metric, y_held, flags(inner.gd(inner_start, rate).theta, X_held)) for rate in RATES]
            yield flags(Hybrid(X, y, metric).gd(start, RATES[np.argmax(held)]).theta, X_test)
    elif method == "U-BFGS":
        start = erm(X, y)
        yield from (flags(Hybrid(X, y, metric).bfgs(start).theta, X_test) for metric in metrics)
    elif method in INFERRED and not converged:  # J = F/(2 - F), so a baseline chooses one model for both
        yield from [flags(INFERRED[method](X, y, seed), X_test)] * len(metrics)
    elif method in (*INFERRED, "tuned SVM"):
        yield from [estimator(method, "f1", seed).fit(X, y).predict(X_test)] * len(metrics)
    else:
        yield from (estimator(method, metric, seed).fit(X, y).predict(X_test) for metric in metrics)
