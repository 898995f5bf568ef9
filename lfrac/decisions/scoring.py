"""The value of a metric: of predictions, and as scikit-learn's ``scoring=``."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.metrics._scorer import _Scorer
from sklearn.pipeline import Pipeline

from lfrac import _checks as checks
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.targets import Target, column_names, labels_or_matrix, named_label
from lfrac.metrics.names import MetricLike, resolve

METHODS = {
    "labels": ("predict",),
    "scores": ("decision_function", "predict_proba"),
    "probabilities": ("predict_proba",),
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
    prices: Any = None,
) -> float:
    """Return the value of a metric, in its natural sign.

    Parameters
    ----------
    metric : str, metric object, callable or scorer
        The metric. A callable is a ``function(y_true, y_pred)``.
    y_true : array-like
        The true labels, or a 0/1 matrix of labels.
    y_pred : array-like
        The predicted labels, in the same form. For a ranking metric, these are scores that rise towards the
        positive class.
    sample_weight : array-like, optional
        How much each row matters. A weight of 2 counts the row twice.
    pos_label : int, str or bool, optional
        The positive class. It is needed if it matters, and the labels do not tell it as 1, True or "yes" do.
    qid : array-like, optional
        The query of each row, for a metric that averages over queries.
    X, prices : DataFrame, optional
        The tables that hold the columns which a cost or a profit names.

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
    checks.same_rows(y_true=y_true, y_pred=y_pred, sample_weight=sample_weight, qid=qid, X=X, prices=prices)
    y = labels_or_matrix(y_true, "y_true")
    weight = checks.weights(sample_weight, len(y))
    if not metric.ranks:
        predicted = labels_or_matrix(y_pred, "y_pred", like=y, names=column_names(y_true))
        target = Target.of(y, metric, pos_label, predicted=[predicted])
        goal = Goal.of(metric, Sample.of(target, weight, qid=qid), X=X, prices=prices)
        return float(goal.of_flags(target.flags_of(predicted)[None])[0])
    if y.ndim == 1 and len(checks.distinct(y)) <= 2 and np.shape(y_pred)[1:] in ((), (1,)):
        scores = checks.numbers(y_pred, "y_pred", len(y))
        scores = logit(scores) if metric.response == "probabilities" else scores
        goal = Goal.of(metric, Sample.of(Target.of(y, metric, pos_label), weight, qid=qid), prices=prices)
        return float(goal.of_scores(scores[None, None])[0])
    metric.check(weight, qid)
    return metric.apply(y, np.asarray(y_pred), weight)


def score_model(metric: MetricLike, model: Any, X: Any, y: Any, pos_label: Any, **options: Any) -> float:
    """Call `score` on whatever the metric reads from a fitted classifier."""
    last = _final_estimator(model)
    lacks_queries = getattr(last, "n_queries_", 0) and options.get("qid") is None
    if lacks_queries and (metric is last.metric or resolve(metric).per_query):
        raise ValueError(
            f"This model was fitted with qid, so {resolve(metric).name} is a mean over queries: pass the "
            "qid of these rows too. To score them as one list, give them all the same."
        )
    metric = resolve(metric)
    methods = METHODS[metric.response]
    method = next((name for name in methods if hasattr(model, name)), None)
    if method is None:
        raise ValueError(f"{metric.name} needs {' or '.join(methods)} of the estimator.")
    response = getattr(model, method)(X)
    if names := getattr(last, "label_names_", None):
        checks.same_rows(X=X, y=y)
        y = labels_or_matrix(y, "y", names=names)
    if metric.ranks and np.ndim(y) == 1 and len(model.classes_) == 2:
        pos_label = Target.of(model.classes_, metric, pos_label).positive
        place = model.classes_.tolist().index(pos_label)
        response = response[:, place] if method == "predict_proba" else (2 * place - 1) * response
    return score(metric, y, response, pos_label=pos_label, X=X, **options)


def _final_estimator(model: Any) -> Any:
    """Return the estimator that predicts, also from within a pipeline or a search."""
    inner = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return model if inner is None else _final_estimator(inner)


def lfrac_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    metric: MetricLike,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    prices: Any = None,
) -> float:
    """Call `score` as scikit-learn calls a scorer's function. Its keywords are the metadata to route."""
    return score(
        metric, y_true, y_pred, sample_weight=sample_weight, pos_label=pos_label, qid=qid, prices=prices
    )


vars(lfrac_score)["takes_any_metric"] = True  # By this, `resolve` knows a scorer of ours.


class scorer(_Scorer):
    """A scikit-learn scorer. As all of them do, it negates a loss.

    It is a class of its own for two reasons. Prices need X. And scikit-learn shares a model's scores among
    several scorers whatever their positive classes, so this one asks the model itself.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> scorer("mcc")(LogisticRegression().fit(X, y), X, y)
    1.0
    """

    lfrac_score = staticmethod(lfrac_score)  # Saved scorers look for the function here.

    def __init__(self, metric: MetricLike, *, pos_label: Any = None) -> None:
        resolved = resolve(metric)
        pos_label = named_label(resolved, pos_label)
        options = {"metric": metric} | ({} if pos_label is None else {"pos_label": pos_label})
        super().__init__(lfrac_score, int(resolved.sign), options, METHODS[resolved.response])

    def _score(self, shared_responses: Any, estimator: Any, X: Any, y_true: ArrayLike, **given: Any) -> float:
        options = {"pos_label": None} | self._kwargs | given
        return self._sign * score_model(model=estimator, X=X, y=y_true, **options)
