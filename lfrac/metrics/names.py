"""From whatever a user passes as ``metric`` to a metric object, and ``score``."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.metrics import get_scorer, get_scorer_names

from lfrac import _checks as checks
from lfrac._paths import public
from lfrac.metrics import targets
from lfrac.metrics.averages import average
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.catalogue import BINARY
from lfrac.metrics.foreign import from_function, from_scorer
from lfrac.metrics.goals import Goal

MetricLike: TypeAlias = str | Metric | Callable[..., Any]

NAMED: dict[str, Metric] = {metric.name: metric for metric in BINARY}
_ALIASES = {"average_precision": "auc_pr", "matthews_corrcoef": "mcc"}


@public("lfrac.metrics")
def resolve(metric: MetricLike) -> Metric:
    """The metric object for a name, a function(y_true, y_pred), or a scorer of ours or scikit-learn's.

    It has a ``name``, and says whether ``greater_is_better``.
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        if (name := _ALIASES.get(metric, metric)) in NAMED:
            return NAMED[name]
        if metric in get_scorer_names():
            found = from_scorer(get_scorer(metric), negated=metric.startswith("neg_"))
            found.name = metric
            return found
    if hasattr(metric, "_score_func"):
        return _of_scorer(metric)
    if callable(metric):
        return from_function(metric)
    raise ValueError(f"Unknown metric {metric!r}. Choose from: {', '.join(NAMED)}, or scikit-learn's names.")


def _of_scorer(scorer: Any) -> Metric:
    if scorer._score_func.__module__ != "lfrac":
        return from_scorer(scorer)
    inner = resolve(scorer._kwargs["metric"])
    metric = object.__new__(type(inner))  # a copy, since the scorer's positive class must not stick to it
    vars(metric).update(vars(inner), pos_label=scorer._kwargs.get("pos_label", inner.pos_label))
    return metric


NAMED |= {
    f"{name}_{how}": average(name, how)
    for name in ("f1", "jaccard", "precision", "recall")
    for how in ("macro", "micro", "weighted")
}


def score(
    metric: MetricLike,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    qid: ArrayLike | None = None,
    X: Any = None,
) -> float:
    """The value of a metric, in its natural sign.

    Parameters
    ----------
    metric : str, metric object, function(y_true, y_pred) or scorer
    y_true : labels, or a 0/1 matrix of labels
    y_pred : the same, predicted; for a ranking metric, scores that rise towards the positive class
    sample_weight : frequencies: weight 2 is the row twice
    pos_label : the positive class; needed if it matters and the labels are not in {0, 1} or {-1, 1}
    qid : query ids, for a metric that averages over queries
    X : a DataFrame, for a cost whose prices are columns of it

    Examples
    --------
    >>> score("jaccard", [1, 1, 0, 0], [1, 0, 0, 0])
    0.5
    >>> score("prbep", ["a", "a", "b", "b"], [0.9, 0.2, 0.5, 0.1], pos_label="a")
    0.5
    >>> score("recall_macro", ["a", "a", "b", "c"], ["a", "b", "b", "a"])
    0.5
    """
    metric = resolve(metric)
    truth = targets.labels_or_matrix(y_true, "y_true")
    n = len(truth)
    weight = checks.frequencies(sample_weight, n)
    metric.check(weight, qid)
    labels = checks.distinct(truth) if truth.ndim == 1 else []
    if metric.response == "labels":
        response = targets.labels_or_matrix(y_pred, "y_pred", like=truth)
        labels = targets.with_predicted(metric, labels, response)
    elif truth.ndim == 1 and (len(labels) <= 2 and np.shape(y_pred)[1:] in ((), (1,))):
        response = checks.numbers(y_pred, "y_pred", n)
    elif isinstance(metric, BlackBox):
        return metric.apply(truth, np.asarray(y_pred), weight)
    else:
        raise ValueError(f"{metric.name} needs two classes, and one score a row.")

    if truth.ndim == 2 or len(labels) > 2:
        target = targets.Target.of_many(truth, labels)
        flags = targets.Target.of_many(response, labels).truth
        return float(Goal.of(metric, target, weight).of_flags(flags[None])[0])

    positive = targets.positive_label(metric, labels, pos_label)
    metric = metric.between(targets.other_label(labels, positive), positive)
    if metric.response == "labels":
        response = response == positive
    elif metric.needs_probabilities:
        response = logit(response)
    if metric.price_columns:
        target = targets.Target.of_two(truth == positive)
        return float(Goal.of(metric, target, weight, X=X).of_flags(response[None, None])[0])
    queries = None if qid is None else checks.codes(qid, "qid", n)[1]
    return float(metric.evaluate(truth == positive, response[None], weight, queries)[0])
