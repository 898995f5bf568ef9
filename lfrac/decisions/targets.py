"""What y is (two classes, more classes, or a matrix of labels), and a metric bound to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, zero_one_loss
from sklearn.utils.validation import column_or_1d

from lfrac import _checks as checks
from lfrac._arrays import Array, as_dense, as_pandas, is_table, with_weight
from lfrac._messages import option
from lfrac.metrics.averages import MULTICLASS_FORMS
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.catalogue import BINARY
from lfrac.metrics.names import NAMED

MIN_IDS = 20  # with more classes than this, and under two rows a class, y is a column of ids
# With a matrix of labels, a row is right only if all its labels are, which no table of counts can tell.
OF_WHOLE_ROWS = {
    "accuracy": BlackBox(accuracy_score),
    "error": BlackBox(zero_one_loss, greater_is_better=False),
}


@dataclass(frozen=True)
class Target:
    """The true labels. ``truth`` has a row for each class or label, or one row for the positive class."""

    kind: Literal["binary", "classes", "labels"]
    classes: Array  # in order
    truth: Array
    positive: Any = None  # of two classes
    reason: str = "convention"  # why it is positive; or "user", "metric" or "rarity"

    @classmethod
    def of(
        cls,
        y: Array,
        metric: Metric,
        pos_label: Any = None,
        *,
        weight: Array | None = None,
        guess: bool = False,
        predicted: Sequence[Array] = (),
    ) -> "Target":
        """Describe a y that `labels_or_matrix` has checked. Classes that are only ``predicted`` count too.

        The positive class is the one that is named; else 1, true or yes; else, with ``guess``, the rarer.
        """
        if y.ndim == 2:
            return cls("labels", np.arange(y.shape[1]), np.ascontiguousarray(y.T))
        labels = sorted_classes(y, *predicted)
        _, counted = with_weight(weight, y)
        if len(labels) > 2 and weight is not None:
            labels = sorted_classes(counted)
        classes = np.array(labels, dtype=None if predicted and y.dtype != object else y.dtype)
        if len(labels) > 2:
            return cls("classes", classes, classes[:, None] == y)
        positive = named_label(metric, pos_label)
        if positive is not None:
            _check_named(positive, labels)
            reason = "metric" if pos_label is None else "user"
        elif (positive := _conventional_label(labels, metric)) is not None:
            reason = "convention"
        elif guess or metric.symmetric:
            # Rows are counted, and not weighed, since a rare class is often given large weights.
            positive = labels[0] if guess and np.mean(counted == labels[-1]) > 0.5 else labels[-1]
            reason = "rarity"
        else:
            raise ValueError(f"Pass pos_label to say which label is positive: {checks.listing(labels)}.")
        return cls("binary", classes, y[None] == positive, positive, reason)

    @classmethod
    def to_learn(cls, y: Array, metric: Metric, pos_label: Any, weight: Array | None) -> "Target":
        """Describe the labels of a fit, whose positive class may be guessed."""
        target = cls.of(y, metric, pos_label, weight=weight, guess=True)
        if target.kind != "binary" and pos_label is not None:
            found = f"{len(target.classes)} {target.kind}"
            raise ValueError(f"{option('pos_label').rstrip('=')} is for two classes, but y has {found}.")
        return target

    @classmethod
    def of_two(cls, positive: Array) -> "Target":
        return cls("binary", np.array([0, 1]), positive[None], 1)

    def having(self, truth: Array) -> "Target":
        """Return the same classes with other true flags."""
        return replace(self, truth=truth)

    @property
    def exclusive(self) -> bool:
        """This tells whether each row has exactly one of the K flags."""
        return self.kind == "classes"

    @property
    def negative(self) -> Any:
        others = (label for label in self.classes.tolist() if label != self.positive)
        return next(others, _other(self.positive))

    def require_two(self, weight: Array | None, name: str, advice: str = "") -> None:
        if self.kind != "binary":
            found = f"{name} has {len(self.classes)} {self.kind}: {checks.listing(self.classes.tolist())}."
            raise ValueError(f"Only binary classification is supported. {found} {advice}".rstrip())
        checks.both_classes(self.truth[0], weight, name)

    def positive_for(self, metric: Metric) -> Any:
        """Return the class that a metric speaks of, which for a constraint may be the negative one."""
        if metric.pos_label is not None:
            return metric.pos_label
        is_usual = self.reason != "user" and metric.usual_label in self.classes.tolist()
        return metric.usual_label if is_usual else self.positive

    def flags(self, scores: Array) -> Array:
        """Return the decisions that scores of shape (..., K, n) make. Of tied classes the first is taken."""
        if not self.exclusive:
            return scores > 0
        return scores.argmax(axis=-2)[..., None, :] == np.arange(scores.shape[-2])[:, None]

    def flags_of(self, y: Array) -> Array:
        """Return the flags of predicted labels."""
        if self.kind == "labels":
            return y.T
        return self.classes[:, None] == y if self.exclusive else y[None] == self.positive

    def codes(self, flags: Array | None = None) -> Array:
        """Return flags, by default the true ones, as a y whose classes are 0, 1, 2, ..."""
        flags = self.truth if flags is None else flags
        if self.kind == "labels":
            return flags.T.astype(int)
        return flags.argmax(axis=0) if self.exclusive else flags[0].astype(int)

    def label_codes(self, amounts: Array | None = None) -> Array:
        """Give each row a number for its class or its set of labels, and for any ``amounts`` that it has.

        The numbers follow the sorted order, so they do not depend on the order of the rows.
        """
        if self.kind != "labels" and amounts is None:
            return self.codes()
        traits = np.packbits(self.truth, axis=0) if amounts is None else np.vstack([self.truth, amounts])
        return pd.DataFrame(traits.T).groupby(list(range(len(traits)))).ngroup().to_numpy(copy=True)

    def labels(self, flags: Array | None = None) -> Array:
        """Return flags, by default the true ones, as a y with the names of the classes."""
        if self.kind == "labels":
            return self.codes(flags)
        in_order = self.exclusive or self.classes[-1] == self.positive
        return (self.classes if in_order else self.classes[::-1])[self.codes(flags)]

    def bind(self, metric: Metric) -> Metric:
        """Return the form of a metric that suits these classes, or raise an error that suggests one."""
        if self.kind == "binary":
            return self._bind_to_two(metric)
        if own := metric.for_classes(self.classes.tolist(), self.exclusive):
            return own
        name = known_as(metric)
        forms = {one.name: one for one in MULTICLASS_FORMS} if self.exclusive else OF_WHOLE_ROWS
        if name in forms:
            return forms[name]
        advice = metric.advice_for_classes
        if f"{name}_macro" in NAMED:
            advice = f"Name an average: '{name}_macro', '{name}_micro' or '{name}_weighted'."
        listed = f" ({checks.listing(self.classes.tolist())})" if self.exclusive else ""
        raise ValueError(
            f"y has {len(self.classes)} {self.kind}{listed}, and {metric.name} is for two classes. "
            f"Only binary classification is supported. {advice}"
        )

    def _bind_to_two(self, metric: Metric) -> Metric:
        own = self.positive_for(metric)
        bound = metric.between(self.negative, self.positive)
        if own == self.positive:
            return bound
        _check_named(own, self.classes.tolist())
        return bound.mirrored(f"{metric.name} of {own!r}")  # Only a constraint can speak of the other class.


def known_as(metric: Metric) -> str:
    """Return the name of the metric of two classes that has the same formula, if there is one."""
    return next((one.name for one in BINARY if metric.equals(one)), "")


def named_label(metric: Metric, pos_label: Any) -> Any:
    """Return the positive class that the user or the metric names, or None."""
    if metric.pos_label is not None and pos_label is not None and metric.pos_label != pos_label:
        raise ValueError(
            f"pos_label is {pos_label!r}, but the metric names {metric.pos_label!r} as positive."
        )
    return metric.pos_label if pos_label is None else pos_label


def _check_named(label: Any, labels: list[Any]) -> None:
    """Refuse an unknown positive class. A few rows may lack it, but then they have only one other."""
    if label not in labels and (len(labels) == 2 or isinstance(label, str) != isinstance(labels[0], str)):
        raise ValueError(f"pos_label={label!r} is not one of the labels: {checks.listing(labels)}.")


def _conventional_label(labels: list[Any], metric: Metric) -> Any:
    """Return the positive class if the labels say by themselves which it is, and otherwise None."""
    if metric.usual_label in labels or set(labels) <= {0, 1} or set(labels) <= {-1, 1}:
        return labels[labels.index(1)] if 1 in labels else 1  # True stays True
    meanings = [checks.truth_of(label) for label in labels]
    if None in meanings or len(set(meanings)) < len(labels):
        return None
    return labels[meanings.index(True)] if True in meanings else _other(labels[0])


def _other(label: Any) -> Any:
    """Return a stand-in for a second class that no row has."""
    return f"not {label}" if isinstance(label, str) else int(not label)


def sorted_classes(y: Array, *predicted: Array) -> list[Any]:
    """Return the classes that are true or predicted for some row."""
    labels = list(dict.fromkeys(label for one in (y, *predicted) for label in checks.distinct(one)))
    is_mixed = len({isinstance(label, str) for label in labels}) > 1
    is_continuous = len(labels) > 2 and _has_fractions(labels)
    if predicted and (is_mixed or is_continuous):
        raise ValueError(
            "The metric needs true and predicted labels of the same classes, "
            f"but y_true and y_pred hold {checks.listing(labels)}."
        )
    if is_mixed:
        raise ValueError(f"y mixes text and numbers: {checks.listing(labels)}.")
    return sorted(labels)


def _has_fractions(labels: list[Any]) -> bool:
    return any(isinstance(label, float) and label % 1 for label in labels)


def column_names(y: Any) -> list[Any] | None:
    """Return the column names of a table of labels, unless they merely number the columns."""
    names = list(as_pandas(y).columns) if is_table(y) else []
    return names if len(names) > 1 and names != list(range(len(names))) else None


def labels_or_matrix(y: Any, name: str, like: Array | None = None, names: list[Any] | None = None) -> Array:
    """Return one label for each row, or a boolean matrix whose columns are in the order of any ``names``."""
    own: Any = column_names(y)
    if names and own not in (None, names):
        if set(own) != set(names):
            raise ValueError(f"{name} has the labels {checks.listing(own)}, not {checks.listing(names)}.")
        y = as_pandas(y)[names]
    array = as_dense(y)
    if array.ndim != 2 or array.shape[1] == 1:
        array = checks.vector(array, name, None if like is None else len(like))
    elif array.size and np.isin(array, (0, 1)).all():
        array = array.astype(bool)
    else:
        raise ValueError(f"{name} has shape {array.shape}, so it must be a matrix of labels, each 0 or 1.")
    if like is not None and array.shape != like.shape:
        raise ValueError(f"{name} has shape {array.shape}, but the true labels have {like.shape}.")
    return array


def training_labels(y: Any, n: int) -> Array:
    """Return y as `labels_or_matrix` does, provided that it has n rows and classes that can be learnt."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    name = f"y ({y.name!r})" if isinstance(getattr(y, "name", None), str) and y.name else "y"
    y = as_dense(y)
    y = labels_or_matrix(column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y, name)
    if len(y) != n:
        raise ValueError(f"Inconsistent lengths: {name} has {len(y)} values for {n} rows.")
    if y.ndim == 2:
        return y
    labels = sorted_classes(y)
    if _has_fractions(labels):
        found = f"{name} is continuous, with {checks.listing(labels, 3)}"
        raise ValueError(f"Unknown label type: {found}. It needs two classes or more.")
    if len(labels) > max(MIN_IDS, n / 2):
        raise ValueError(
            f"{name} has {len(labels):,} distinct values in {n:,} rows, so it holds ids or a continuous "
            "measurement, and not classes."
        )
    return np.array(y.tolist()) if y.dtype == object and not isinstance(labels[0], str) else y
