"""The baseline of Jiang et al. for PRBEP."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from lfrac._arrays import Array
from lfrac.decisions.sample import Sample
from lfrac.decisions.splits import split
from lfrac.decisions.targets import Target
from lfrac.decisions.thresholds import ranking_threshold
from lfrac.linear.design import Design
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike
from lfrac.studies.baselines.fits import Baseline, best_option, cost_sensitive_fit, linear_scores


@dataclass(eq=False, repr=False)
class KarPRBEP(Baseline):
    """The convex PRBEP surrogate of Kar, Narasimhan and Jain (2015), with ``alpha_`` cross-validated:

        Σᵢ max(0, 1 + i-th highest negative score - i-th lowest positive score) / n₊ + (α/2)‖w‖².

    By duality the sum is the least, over b, of Σ max(0, 1/2 - y(s + b)) on all rows. So it is solved exactly,
    as an SVM in 2w.
    """

    metric: MetricLike = "prbep"
    _: KW_ONLY
    alphas: Sequence[float] = (10, 1, 1e-1, 1e-2, 1e-3, 1e-4)
    cv: Any = 3
    standardize: bool = True
    pos_label: Any = None
    random_state: Any = 0

    def _train(self, X: Any, y: Array, metric: Metric) -> Array:
        def solve(design: Design, alpha: float, tol: float) -> Array:
            return cost_sensitive_fit(design, "hinge", alpha * design.prior / 2, tol=tol) / 2

        values = np.zeros(len(self.alphas))
        folds = split(Sample(Target.of_two(y)), self.cv, self.random_state, X) if len(values) > 1 else ()
        for train, test in folds:
            design = self._design(X[train], y[train])
            models = np.array([solve(design, alpha, 1e-4) for alpha in self.alphas])
            values += metric.sign * metric.evaluate(y[test], linear_scores(X[test], models))
        self.alpha_ = best_option(self.alphas, values)
        theta = solve(self._design(X, y), self.alpha_, 1e-6)
        theta[-1] -= ranking_threshold(metric, y, linear_scores(X, theta), None, None)
        return theta
