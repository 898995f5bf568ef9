"""A metric as scikit-learn's ``scoring=``."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.metrics import make_scorer

from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike, resolve, score


def scorer(metric: MetricLike, *, pos_label: Any = None) -> Any:
    """A scikit-learn scorer. As all of them do, it negates a loss.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> scorer("mcc")(LogisticRegression().fit(X, y), X, y)
    1.0
    """
    metric = resolve(metric)
    method = ("decision_function", "predict_proba") if metric.response == "scores" else "predict"
    options = {"metric": metric} | ({} if pos_label is None else {"pos_label": pos_label})
    return make_scorer(
        lfrac_score, response_method=method, greater_is_better=metric.greater_is_better, **options
    )


def lfrac_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    metric: Metric,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    qid: ArrayLike | None = None,
) -> float:
    return score(metric, y_true, y_pred, sample_weight=sample_weight, pos_label=pos_label, qid=qid)
