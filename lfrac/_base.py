"""What the estimators share: checks of the input, the positive class, and predictions."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.metrics.base import Metric
from lfrac.metrics.constraints import Constraint
from lfrac.metrics.names import MetricLike, resolve, score
from lfrac.metrics.thresholds import warn_if_trivial

LINEAR_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Classifier(ClassifierMixin, BaseEstimator):
    metric: MetricLike
    pos_label: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") or hasattr(self, "threshold_")

    def _objective(self, constraint: Any = None) -> Metric:
        """The metric. Whatever an earlier fit left is forgotten, so that a failed fit leaves no model."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        metric = resolve(self.metric)
        if constraint is None:
            warn_if_trivial(metric)
        elif not isinstance(constraint, Constraint):
            raise ValueError(f"constraint must be an lfrac.Constraint, not {constraint!r}.")
        elif metric.response == "scores":
            raise ValueError(
                f"The ranking metric {metric.name} has no threshold, so it cannot honour a constraint."
            )
        return metric

    def _labels(self, y: Any, sample_weight: ArrayLike | None, n: int) -> tuple[Array, Array | None]:
        """Set ``classes_`` and ``pos_label_``; return which rows are positive, and their weights."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = np.asarray(y)
        y = checks.vector(y if y.ndim == 1 else column_or_1d(y, warn=True), "y", n)
        weight, labels = checks.frequencies(sample_weight, n), checks.distinct(y)
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"y mixes text and numbers: {checks.listing(labels)}.")
        if y.dtype.kind in "fc" and not checks.conventional(labels):
            check_classification_targets(y)
        labels.sort()
        second = y == labels[-1]
        if len(labels) <= 2:
            checks.both_classes(second, weight, "y")
        share, label = float(np.average(second, weights=weight)), self.pos_label
        guessed = label is None and not checks.conventional(labels)
        label = checks.positive_label(labels, checks.rarer_label(labels, share) if guessed else label)
        self.classes_ = np.array(labels, dtype=y.dtype)
        self.pos_label_ = self.classes_[labels.index(label)]
        if guessed and 0.4 <= share <= 0.6:
            message = f"The classes are close in size, and {label!r} was taken as the positive one."
            warnings.warn(f"{message} Pass pos_label to choose.", stacklevel=3)
        elif self.pos_label is None and not guessed and share > 0.8:
            message = f"The positive class, {labels[1]!r}, is {share:.0%} of the rows."
            warnings.warn(f"{message} Pass pos_label to confirm it or to name the other.", stacklevel=3)
        return (second if self._orientation > 0 else ~second), weight

    def _check_known(self, y: Array, name: str) -> None:
        if unknown := [label for label in checks.distinct(y) if label not in self.classes_.tolist()]:
            raise ValueError(
                f"{name} holds labels that are not among the training classes: {checks.listing(unknown)}."
            )

    @property
    def _orientation(self) -> int:
        return 1 if self.pos_label_ == self.classes_[1] else -1

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, qid: ArrayLike | None = None
    ) -> float:
        """The estimator's own metric, negated if it is a loss."""
        metric = resolve(self.metric)
        response = (
            self.decision_function(X) * self._orientation if metric.response == "scores" else self.predict(X)
        )
        self._check_known(checks.vector(y, "y"), "y")
        return metric.sign * score(
            metric, y, response, sample_weight=sample_weight, pos_label=self.pos_label_, qid=qid
        )


class LinearClassifier(Classifier):
    def _set_model(self, theta: Array) -> None:
        """Store a θ for unscaled X, whose scores rise towards the positive class."""
        if not np.isfinite(theta).all():
            raise ValueError("The fit overflowed: the features are too large. Standardise them.")
        self.coef_, self.intercept_ = self._orientation * theta[None, :-1], self._orientation * theta[-1:]

    def decision_function(self, X: Any) -> Array:
        """``X @ coef_.T + intercept_``; above zero means ``classes_[1]``."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **LINEAR_INPUT) @ self.coef_[0] + self.intercept_[0]
