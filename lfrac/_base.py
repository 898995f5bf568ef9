"""What the estimators share: checks of the input, the positive class, and predictions."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from lfrac import _checks as checks
from lfrac._arrays import Array, Matrix
from lfrac.metrics import targets
from lfrac.metrics.base import Metric
from lfrac.metrics.catalogue import cost
from lfrac.metrics.constraints import Constraint, as_list
from lfrac.metrics.names import MetricLike, resolve, score
from lfrac.metrics.thresholds import warn_if_trivial

LINEAR_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
CLOSE_IN_SIZE = 0.4  # a guessed positive class with this share of the rows is a doubtful guess
LARGE_MAJORITY = 0.68  # so is an unnamed 1 with this share: a wrapper may have recoded the labels
FEWEST_IDS = 20  # with more classes than this, and under two rows a class, y is a column of ids


class Classifier(ClassifierMixin, BaseEstimator):
    metric: MetricLike
    pos_label: Any
    _takes_prices = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") or hasattr(self, "threshold_") or hasattr(self, "offsets_")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. Those of a list of constraints go by its places: ``constraint__0__at_least``."""
        params = super().get_params(deep)
        if deep and isinstance(listed := params.get("constraint"), list | tuple):
            for place, constraint in enumerate(listed):
                inner = constraint.get_params() if isinstance(constraint, Constraint) else {}
                params |= {f"constraint__{place}__{name}": value for name, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set any of the parameters that ``get_params`` gives."""
        listed = {key for key in params if key.removeprefix("constraint__").partition("__")[0].isdecimal()}
        super().set_params(**{key: value for key, value in params.items() if key not in listed})
        for key in listed:
            if key not in self.get_params():
                raise ValueError(f"Invalid parameter {key!r} for estimator {self}.")
            _, place, name = key.split("__", 2)
            self.constraint[int(place)].set_params(**{name: params[key]})
        return self

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)

    def _objective(self, constraint: Any = None) -> Metric:
        """The metric. Whatever an earlier fit left is forgotten, so that a failed fit leaves no model."""
        self._forget()
        for option in ("standardize", "refit", "refine"):
            checks.flag(getattr(self, option, True), option)
        metric = resolve(self.metric)
        if metric.price_columns and not self._takes_prices:
            raise ValueError(
                f"{type(self).__name__} cannot honour the prices of {metric.name}. Use MetricClassifier."
            )
        if metric.needs_probabilities and not hasattr(self, "predict_proba"):
            raise ValueError(
                f"{metric.name} judges probabilities, which this {type(self).__name__} does not give. "
                "Use MetricEnsembleClassifier, or a metric of labels or of a ranking."
            )
        if not as_list(constraint):
            warn_if_trivial(metric)
        return metric

    def _numbers(self, X: Any, reset: bool) -> Matrix:
        """X as numbers. The error for a table of text, dates or gaps says what does take one."""
        advice = (
            "MetricEnsembleClassifier takes a table of text, categories, dates and gaps as it is. "
            "To keep this model, put it in skrub.tabular_pipeline(model)."
        )
        if isinstance(metric := resolve(self.metric), cost) and metric.price_columns and reset:
            metric.prices(X, np.shape(X)[0])  # so that a gap in a price is named as one
        if hasattr(X, "columns") and (
            odd := [n for n, kind in zip(X.columns, X.dtypes, strict=True) if _is_time(kind)]
        ):
            raise ValueError(
                f"{type(self).__name__} takes numbers only, but X has dates in {checks.listing(odd)}. "
                f"{advice}"
            )
        try:
            return validate_data(self, X, reset=reset, **LINEAR_INPUT)
        except (TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            if not any(
                sign in cause for sign in ("contains NaN", "could not convert", "Cannot cast", "NAType")
            ):
                raise
            raise ValueError(f"{type(self).__name__} takes numbers only. {cause}. {advice}") from None

    def _classes(self, y: Any, n: int) -> tuple[Array, list[Any]]:
        """y as one class a row, and its classes in order."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        name = f"y ({y.name!r})" if isinstance(getattr(y, "name", None), str) and y.name else "y"
        y = np.asarray(y)
        y = checks.vector(y if y.ndim == 1 else column_or_1d(y, warn=True), name, n)
        labels = checks.distinct(y)
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"{name} mixes text and numbers: {checks.listing(labels)}.")
        if y.dtype == object and not isinstance(labels[0], str):
            y = np.array(y.tolist())
        if y.dtype.kind in "fc" and type_of_target(np.array(labels[:FEWEST_IDS])) == "continuous":
            raise ValueError(f"Unknown label type: {name} is continuous, with {checks.listing(labels, 3)}.")
        if len(labels) > max(FEWEST_IDS, n / 2):
            raise ValueError(
                f"{name} has {len(labels):,} distinct values in {n:,} rows, so it holds ids or a continuous "
                "measurement, and not classes."
            )
        return y, sorted(labels)

    def _labels(self, y: Any, sample_weight: ArrayLike | None, n: int) -> tuple[Array, Array | None]:
        """Set ``classes_`` and ``pos_label_``; return which rows are positive, and their weights."""
        elsewhere = (
            "MetricClassifier, PluginClassifier and MetricEnsembleClassifier take more classes or labels."
        )
        if is_matrix(y):
            raise ValueError(f"Only binary classification is supported. y is a matrix. {elsewhere}")
        y, labels = self._classes(y, n)
        if len(labels) > 2:
            found = f"Found {len(labels)} classes: {checks.listing(labels)}."
            raise ValueError(f"Only binary classification is supported. {found} {elsewhere}")
        weight = checks.frequencies(sample_weight, n)
        checks.warn_unless_frequencies(weight)
        return self._positives(y, labels, weight), weight

    def _positives(self, y: Array, labels: list[Any], weight: Array | None) -> Array:
        metric, second = resolve(self.metric), y == labels[-1]
        checks.both_classes(second, weight, "y")
        share = float(np.average(second, weights=weight))
        named = targets.named_label(metric, labels, self.pos_label)
        guessed = named is None and not checks.conventional(labels)
        label = checks.positive_label(labels, checks.rarer_label(labels, share) if guessed else named)
        self.classes_ = np.array(labels, dtype=y.dtype)
        self.pos_label_ = self.classes_[labels.index(label)]
        matters = not metric.symmetric or getattr(self, "constraint", None)
        if matters and guessed and min(share, 1 - share) >= CLOSE_IN_SIZE:
            message = f"The classes are close in size, and {label!r} was taken as the positive one."
            warnings.warn(f"{message} Pass pos_label to choose.", stacklevel=4)
        elif matters and named is None and not guessed and share > LARGE_MAJORITY:
            warnings.warn(
                f"The positive class, {labels[1]!r}, is {share:.0%} of the rows. "
                "Pass pos_label to confirm it or to name the other. "
                "A wrapper such as VotingClassifier recodes the labels to 0 and 1 in sorted order.",
                stacklevel=4,
            )
        return second if self._orientation > 0 else ~second

    def _between_classes(self, metric: Metric) -> Metric:
        """The metric, told the names of the two classes."""
        return metric.between(*self.classes_.tolist()[:: self._orientation])

    def _check_known(self, y: Array, name: str) -> None:
        if unknown := [label for label in checks.distinct(y) if label not in self.classes_.tolist()]:
            raise ValueError(
                f"{name} holds labels that are not among the training classes: {checks.listing(unknown)}."
            )

    @property
    def _binary(self) -> bool:
        return self.pos_label_ is not None

    @property
    def _orientation(self) -> int:
        return -1 if self._binary and self.pos_label_ != self.classes_[1] else 1

    def predict(self, X: Any) -> Array:
        """The class of each row or, for a matrix of labels, a 0/1 matrix."""
        decisions = self.decision_function(X)
        if self._binary:
            return self.classes_[1 * (decisions > 0)]
        return 1 * (decisions > 0) if self.multilabel_ else self.classes_[decisions.argmax(axis=1)]

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, qid: ArrayLike | None = None
    ) -> float:
        """The estimator's own metric, negated if it is a loss."""
        metric = resolve(self.metric)
        if metric.response == "labels":
            response = self.predict(X)
        elif metric.needs_probabilities:
            response = self.predict_proba(X)[:, int(self._orientation > 0)]
        else:
            response = self.decision_function(X) * self._orientation
        if self._binary:
            self._check_known(checks.vector(y, "y"), "y")
        options = {"sample_weight": sample_weight, "pos_label": self.pos_label_, "qid": qid, "X": X}
        return metric.sign * score(metric, y, response, **options)


class LinearClassifier(Classifier):
    def _set_model(self, theta: Array) -> None:
        """Store a θ for unscaled X, whose scores rise towards the positive class; or one for each class."""
        if not np.isfinite(theta).all():
            raise ValueError("The fit overflowed: the features are too large. Standardise them.")
        theta = self._orientation * np.atleast_2d(theta)
        self.coef_, self.intercept_ = theta[:, :-1], theta[:, -1]

    def decision_function(self, X: Any) -> Array:
        """``X @ coef_.T + intercept_``. With two classes, above zero means ``classes_[1]``."""
        check_is_fitted(self)
        X = self._numbers(X, reset=False)
        return X @ self.coef_[0] + self.intercept_[0] if self._binary else X @ self.coef_.T + self.intercept_


def is_matrix(y: Any) -> bool:
    """Whether y has a column for each of several labels."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def _is_time(dtype: Any) -> bool:
    """For the column types of pandas and of polars, both of which would pass as numbers."""
    return str(dtype).lower().startswith(("date", "time", "duration"))
