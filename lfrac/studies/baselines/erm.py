"""The baselines of Bao and Sugiyama, each solved to its optimum. Compare `inferred.py`.

They take X as it is unless told to standardise. Their fits run on our Newton engine, which is much faster
than scikit-learn's exact SVM, and which the tests check against it.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from lfrac._arrays import Array, Matrix, generator
from lfrac.decisions.sweep import Sweep
from lfrac.linear.design import Design
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike
from lfrac.studies.baselines.fits import Baseline, best_option, cost_sensitive_fit, hold_out, linear_scores

ALPHAS = (1e-1, 1e-3, 1e-5)
LEVELS = np.linspace(1e-3, 1 - 1e-3, 20)  # the costs of W-ERM, and the thresholds of Plug-in


@dataclass(eq=False, repr=False)
class ERM(Baseline):
    """A linear SVM. Its default ridge suits standardised features. The metric serves only ``score``."""

    metric: MetricLike = "f1"
    _: KW_ONLY
    alpha: float = 1e-2
    standardize: bool = False
    pos_label: Any = None

    def _train(self, X: Matrix, y: Array, metric: Metric) -> Array:
        return cost_sensitive_fit(self._design(X, y), "hinge", self.alpha)


@dataclass(eq=False, repr=False)
class _HeldOut(Baseline):
    """Choose ``alpha_`` on a 4:1 split, then ``level_`` among 20 on a 9:1 split, then fit all rows.

    The Jaccard index rises with F1, so the two select the same model, and one fit serves both tables.
    """

    metric: MetricLike = "f1"
    _: KW_ONLY
    standardize: bool = False
    pos_label: Any = None
    random_state: Any = 0

    def _train(self, X: Matrix, y: Array, metric: Metric) -> Array:
        rng = generator(self.random_state)
        train, test = hold_out(y, 1 / 5, rng)
        design = self._design(X[train], y[train])
        # A penalty is judged by the best cut-off of its ranking, since the level is still to be chosen.
        sweeps = (Sweep(y[test], linear_scores(X[test], self._ranker(design, alpha))) for alpha in ALPHAS)
        self.alpha_ = best_option(ALPHAS, [np.nanmax(metric.sign * sweep.values(metric)) for sweep in sweeps])
        train, test = hold_out(y, 1 / 10, rng)
        scores = linear_scores(X[test], self._models(self._design(X[train], y[train]), LEVELS))
        self.level_ = best_option(LEVELS, metric.sign * metric.evaluate(y[test], scores))
        return self._models(self._design(X, y), np.array([self.level_]))[0]

    def _ranker(self, design: Design, alpha: float) -> Array:
        raise NotImplementedError

    def _models(self, design: Design, levels: Array) -> Array:
        raise NotImplementedError


class WeightedERM(_HeldOut):
    """W-ERM: a linear SVM whose cost of a false positive, ``level_``, is tuned."""

    def _ranker(self, design: Design, alpha: float) -> Array:
        return cost_sensitive_fit(design, "hinge", alpha, design.prior, tol=1e-3)  # classes weigh the same

    def _models(self, design: Design, levels: Array) -> Array:
        tol = 1e-3 if len(levels) > 1 else 1e-5  # candidates need only be ranked
        return np.array([cost_sensitive_fit(design, "hinge", self.alpha_, cost, tol) for cost in levels])


class HoldOutThreshold(_HeldOut):
    """Plug-in: logistic regression whose threshold of probability, ``level_``, is tuned."""

    def _ranker(self, design: Design, alpha: float) -> Array:
        return cost_sensitive_fit(design, "logistic", alpha)

    def _models(self, design: Design, levels: Array) -> Array:
        models = np.tile(self._ranker(design, self.alpha_), (len(levels), 1))
        models[:, -1] -= logit(levels)
        return models
