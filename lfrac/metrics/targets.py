"""The three kinds of y (two classes, more classes, a matrix of labels), and the metrics that suit each."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score, zero_one_loss

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.metrics.averages import MULTICLASS_FORMS, TableMetric, cost_matrix
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.counts import CountMetric

# With a matrix of labels, a row is right only if all its labels are, which no table of counts can tell.
_OF_WHOLE_ROWS = {
    "accuracy": BlackBox(accuracy_score),
    "error": BlackBox(zero_one_loss, greater_is_better=False),
}


@dataclass
class Target:
    """The true flags, of shape (K, n): a row for each class or label, or one row for the positive class."""

    kind: Literal["binary", "classes", "labels"]
    classes: Array
    truth: Array

    @classmethod
    def of_two(cls, positive: Array) -> "Target":
        return cls("binary", np.array([0, 1]), positive[None])

    @classmethod
    def of_many(cls, y: Array, labels: list[Any]) -> "Target":
        """From a boolean matrix, or from a class for each row and the sorted list of the classes."""
        if y.ndim == 2:
            return cls("labels", np.arange(y.shape[1]), np.ascontiguousarray(y.T))
        classes = np.array(labels, dtype=object if y.dtype == object else None)
        return cls("classes", classes, classes[:, None] == y)

    @property
    def exclusive(self) -> bool:
        """Whether each row has exactly one of the K flags."""
        return self.kind == "classes"

    def flags(self, scores: Array) -> Array:
        """The decisions that scores of shape (..., K, n) make. Of tied classes the first is taken."""
        if not self.exclusive:
            return scores > 0
        return scores.argmax(axis=-2)[..., None, :] == np.arange(scores.shape[-2])[:, None]

    def codes(self, flags: Array | None = None) -> Array:
        """Flags, by default the true ones, as a y whose classes are 0, 1, 2, ..."""
        flags = self.truth if flags is None else flags
        if self.kind == "labels":
            return flags.T.astype(int)
        return flags.argmax(axis=0) if self.exclusive else flags[0].astype(int)

    def labels(self, flags: Array | None = None) -> Array:
        """The same, under the names of the classes."""
        return self.classes[self.codes(flags)] if self.exclusive else self.codes(flags)


def labels_or_matrix(y: Any, name: str, like: Array | None = None) -> Array:
    """One label a row, or a boolean matrix with a column for each label."""
    array = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if array.ndim != 2 or array.shape[1] == 1:
        array = checks.vector(array, name, None if like is None else len(like))
    elif array.size and np.isin(array, (0, 1)).all():
        array = array.astype(bool)
    else:
        raise ValueError(f"{name} has shape {array.shape}, so it must be a matrix of labels, each 0 or 1.")
    if like is not None and array.shape != like.shape:
        raise ValueError(f"{name} has shape {array.shape}, but the true labels have {like.shape}.")
    return array


def with_predicted(metric: Metric, labels: list[Any], predicted: Array) -> list[Any]:
    """The classes that are true or predicted for some row."""
    if predicted.ndim == 2:
        return []
    seen = list(dict.fromkeys(labels + checks.distinct(predicted)))
    fractions = any(isinstance(label, float) and label % 1 for label in seen)
    mixed = len({isinstance(label, str) for label in seen}) > 1
    if len(seen) <= 2 and not mixed:
        return sorted(seen)
    if fractions or mixed:
        raise ValueError(
            f"{metric.name} needs true and predicted labels of the same classes, "
            f"but y_true and y_pred hold {checks.listing(seen)}."
        )
    return sorted(seen)


def named_label(metric: Metric, labels: list[Any], pos_label: Any) -> Any:
    """The positive class that the user or the metric names, or None."""
    if metric.pos_label is not None and pos_label is not None and metric.pos_label != pos_label:
        raise ValueError(
            f"pos_label is {pos_label!r}, but the metric names {metric.pos_label!r} as positive."
        )
    named = pos_label if pos_label is not None else metric.pos_label
    if named is None and metric.usual_label in labels and not checks.conventional(labels):
        return metric.usual_label
    return named


def positive_label(metric: Metric, labels: list[Any], pos_label: Any) -> Any:
    """The positive one of at most two labels. It is never guessed where it matters."""
    named = named_label(metric, labels, pos_label)
    if named is None and metric.symmetric and not checks.conventional(labels):
        return max(labels)
    return checks.positive_label(labels, named)


def other_label(labels: list[Any], positive: Any) -> Any:
    """The negative class. If no row has it, any other value of the same type will do."""
    others = [label for label in labels if label != positive]
    if others:
        return others[0]
    return f"not {positive}" if isinstance(positive, str) else int(not positive)


def suited(metric: Metric, target: Target) -> Metric:
    """The form of the metric for more classes or for labels, or an error that suggests one."""
    if target.kind == "binary" or (isinstance(metric, BlackBox) and metric.response == "labels"):
        return metric
    if target.exclusive and isinstance(metric, cost_matrix):
        return cost_matrix(metric.among(target.classes.tolist()))
    if isinstance(metric, TableMetric) and (target.exclusive or metric.takes_labels):
        return metric
    if form := (MULTICLASS_FORMS if target.exclusive else _OF_WHOLE_ROWS).get(metric.name):
        return form
    if metric.name in ("f1", "jaccard", "precision", "recall"):
        advice = f"Name an average: '{metric.name}_macro', '{metric.name}_micro' or '{metric.name}_weighted'."
    elif metric.name.startswith("cost(") and target.exclusive:
        advice = "Use lfrac.metrics.cost_matrix."
    elif isinstance(metric, CountMetric) and not isinstance(metric, TableMetric):
        advice = "Average it, as in lfrac.metrics.average(metric, 'macro')."
    else:
        advice = "Use a metric of the predicted labels, such as 'f1_macro'."
    found = f"{len(target.classes)} " + ("labels" if target.kind == "labels" else "classes")
    listed = f" ({checks.listing(target.classes.tolist())})" if target.exclusive else ""
    raise ValueError(
        f"y has {found}{listed}, and {metric.name} is for two classes. "
        f"Only binary classification is supported. {advice}"
    )
