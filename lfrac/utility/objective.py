"""The surrogate utility as a loss of the scores, for models that are not linear."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac._arrays import Array, ones_if_none
from lfrac.linear.losses import Loss, discrepant
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.utility.bound import SurrogateUtility, paper_tau

# At level 0 the negatives of F1 weigh nothing, and a tree would ignore them. So the level that sets the
# weights is at least this fraction of the metric's range.
LEAST_LEVEL = 0.02


def objective(
    metric: MetricLike, tau: float | None = None, bound: str = "paper"
) -> Callable[..., tuple[Array, Array]]:
    """The surrogate utility as an objective to minimise, for boosting or for a network.

    Parameters
    ----------
    metric : str or metric object
        A linear-fractional metric. Its positive class must be 1, and any prices the same for all rows.
    tau : float in (0, 1], optional
        The τ of the discrepant loss. By default it is 1/3 for F1, 3/4 for Jaccard, and 1 for other metrics.
    bound : {"paper", "tight"}
        The tight bound is higher, and covers more metrics.

    Returns
    -------
    function
        ``function(y_true, scores, sample_weight=None) -> (gradient, curvature)``, with a number for each row
        in both. The labels are 1 for the positives and 0 or -1 for the negatives, and both must occur.
        It may also be called as ``function(scores, dataset)``, as ``lightgbm.train`` and ``xgboost.train``
        do.

    Notes
    -----
    The gradient is that of -n·U_φ by the scores of the n rows; with weights, n is their sum. It is also the
    gradient of a class-weighted loss, whose weights are set by the level that the scores reach. The curvature
    is that loss's second derivative, and so is never negative. While the level is below 2% of the metric's
    range, as it is at the start, the weights are those of 2%.

    Examples
    --------
    >>> from lfrac.utility import objective
    >>> gradient, curvature = objective("f1")([1, 1, 0, 0], [6.0, 3.0, 1.0, -3.0])
    >>> gradient.round(2)
    array([-0.08, -0.18,  0.24,  0.03])
    """
    metric = resolve(metric)
    SurrogateUtility(metric, 0.5, bound)  # a metric that the bound does not cover is refused before training
    if metric.pos_label not in (None, 1):
        raise ValueError(
            f"The objective takes 1 as the positive class, but the metric names {metric.pos_label!r}. "
            "Drop its pos_label, and train on labels that are 1 for that class and 0 for the other."
        )
    return partial(_derivatives, metric, discrepant(paper_tau(metric) if tau is None else tau), bound)


def _derivatives(
    metric: Metric,
    loss: Loss,
    bound: str,
    y_true: ArrayLike,
    scores: Any,
    sample_weight: ArrayLike | None = None,
) -> tuple[Array, Array]:
    if hasattr(scores, "get_label"):  # lightgbm.train and xgboost.train pass (scores, dataset)
        scores, dataset = y_true, scores
        y_true = dataset.get_label()
        # Without weights, LightGBM gives None and XGBoost an empty array.
        sample_weight = dataset.get_weight() if np.size(dataset.get_weight()) else None
    scores = checks.numbers(scores, "scores").astype(float)
    labels = checks.vector(y_true, "y_true", len(scores))
    if set(checks.distinct(labels)) - {1} not in ({0}, {-1}, set()):
        raise ValueError("y_true must be 1 for the positives, and 0 or -1 for the negatives.")
    positive = labels == 1
    weight = checks.weights(sample_weight, len(scores))
    checks.both_classes(positive, weight, "y_true")
    weight = ones_if_none(weight, len(scores))
    sign = np.where(positive, 1.0, -1.0)
    value, slope, curvature = loss.terms(sign * scores)
    utility = SurrogateUtility(metric, np.average(positive, weights=weight), bound)
    risks = [np.average(value, weights=weight * rows) for rows in (positive, ~positive)]
    N, D = utility.fraction(np.array([*risks, 0]))
    if utility.phase(N) == 1:  # the tight bound's D need not be positive here
        D = np.maximum(D, utility.D0)
    A, B = utility.class_weights(max(float(N / D), LEAST_LEVEL * utility.ceiling))
    factor = weight * np.where(positive, A, B) / D
    return factor * sign * slope, factor * curvature
