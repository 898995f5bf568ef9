"""A metric as scikit-learn's ``scoring=``."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics._scorer import _Scorer

from lfrac._paths import public
from lfrac.metrics import targets
from lfrac.metrics.names import MetricLike, resolve, score


@public("lfrac")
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

    def __init__(self, metric: MetricLike, *, pos_label: Any = None) -> None:
        resolved = resolve(metric)
        methods: tuple[str, ...] = ("predict",)
        if resolved.response == "scores":
            methods = (
                ("predict_proba",) if resolved.needs_probabilities else ("decision_function", "predict_proba")
            )
        pos_label = targets.named_label(resolved, [], pos_label)
        options = {"metric": metric} | ({} if pos_label is None else {"pos_label": pos_label})
        super().__init__(self.lfrac_score, int(resolved.sign), options, methods)

    @staticmethod
    @public("lfrac")
    def lfrac_score(
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        metric: MetricLike,
        pos_label: Any = None,
        sample_weight: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> float:
        return score(metric, y_true, y_pred, sample_weight=sample_weight, pos_label=pos_label, qid=qid)

    def _score(self, shared_responses: Any, estimator: Any, X: Any, y_true: ArrayLike, **given: Any) -> float:
        options = self._kwargs | given
        metric = resolve(options.pop("metric"))
        method = next((name for name in self._response_method if hasattr(estimator, name)), None)
        if method is None:
            raise ValueError(f"{metric.name} needs {' or '.join(self._response_method)} of the estimator.")
        response = getattr(estimator, method)(X)
        if method != "predict" and np.ndim(y_true) == 1 and len(estimator.classes_) == 2:
            classes = estimator.classes_.tolist()
            options["pos_label"] = targets.positive_label(metric, classes, options.get("pos_label"))
            place = classes.index(options["pos_label"])
            response = response[:, place] if method == "predict_proba" else (2 * place - 1) * response
        return self._sign * score(metric, y_true, response, X=X, **options)


lfrac_score = scorer.lfrac_score  # where the scorers of release 0.1.0 look for it
