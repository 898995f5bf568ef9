"""What the estimators share: checks of the input, the target, and predictions."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from lfrac import _checks as checks
from lfrac._arrays import Array, Matrix, as_pandas, is_table, with_weight
from lfrac._migrations import migrated
from lfrac.decisions.scoring import score_model
from lfrac.decisions.targets import Target, column_names, training_labels
from lfrac.decisions.thresholds import warn_if_trivial
from lfrac.metrics.base import Immutable, Metric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.ranking import top_rows

LINEAR_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
CLOSE_IN_SIZE = 0.4  # a guessed positive class with this fraction of the rows is a doubtful guess
LARGE_MAJORITY = 0.68  # so is an unnamed 1 with this fraction: a wrapper may have recoded the labels


class Classifier(ClassifierMixin, BaseEstimator):
    metric: MetricLike
    pos_label: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return any(hasattr(self, name) for name in ("coef_", "threshold_", "offsets_"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrated(self, state))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. Those of a list of constraints are numbered: ``constraint__0__at_least``."""
        params = super().get_params(deep)
        if deep and isinstance(listed := params.get("constraint"), list | tuple):
            for place, constraint in enumerate(listed):
                inner = constraint.get_params() if isinstance(constraint, Immutable) else {}
                params |= {f"constraint__{place}__{name}": value for name, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set any of the parameters that ``get_params`` gives. A metric or a constraint is replaced."""
        ours = [key for key in params if key.startswith(("metric__", "constraint__"))]
        nested = {key: params.pop(key) for key in ours}
        super().set_params(**params)
        for name in ("metric", "constraint"):
            if inner := _within(name, nested):
                setattr(self, name, _changed(getattr(self, name, None), inner))
        return self

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)

    def _start_fit(self) -> Metric:
        """Forget any earlier fit, check the options that all estimators share, and return the metric."""
        self._forget()
        for option in ("standardize", "refit", "refine"):
            checks.flag(getattr(self, option, True), option)
        metric = resolve(self.metric)
        if metric.response == "probabilities" and not hasattr(self, "predict_proba"):
            raise ValueError(
                f"{metric.name} judges probabilities, which this {type(self).__name__} does not give. "
                "Use MetricEnsembleClassifier, or a metric of labels or of a ranking."
            )
        return metric

    def _numbers(self, X: Any, reset: bool = False) -> Matrix:
        """Return X as numbers. The error for text, dates or missing values says what does take them."""
        X = as_pandas(X)
        dtypes = X.dtypes.items() if is_table(X) else ()
        if dates := [name for name, dtype in dtypes if dtype.kind in "mM"]:  # They would pass as numbers.
            cause = f"X has dates in {checks.listing(dates)}"
        else:
            try:
                return validate_data(self, X, reset=reset, **LINEAR_INPUT)
            except (TypeError, ValueError) as error:
                if not _has_text_or_missing_values(X):
                    raise
                cause = str(error).partition("\n")[0].rstrip(".")
        advice = ". To keep this model, use make_pipeline(lfrac.TableEncoder(), model)."
        if has_fit_parameter(self, "X_val"):  # which a pipeline would leave as it is
            advice = ", with X_val and y_val too."
        raise ValueError(
            f"{type(self).__name__} takes numbers only. {cause}. "
            "MetricEnsembleClassifier takes a table of text, categories, dates and missing values as it "
            f"is{advice}"
        )

    def _target(self, metric: Metric, y: Any, weight: Array | None, n: int) -> Target:
        """Set ``classes_``, ``pos_label_``, ``multilabel_`` and ``label_names_``."""
        target = Target.to_learn(training_labels(y, n), metric, self.pos_label, weight)
        self.classes_ = target.classes
        self.pos_label_ = None
        self.multilabel_ = target.kind == "labels"
        self.label_names_ = column_names(y)
        if target.kind == "binary":
            checks.both_classes(target.truth[0], weight, "y")
            self.pos_label_ = self.classes_[self.classes_.tolist().index(target.positive)]
            if not metric.symmetric or getattr(self, "constraint", None):
                _warn_if_doubtful(target, weight)
        return target

    def _two_classes(self, X: Any, y: Any, sample_weight: Any) -> tuple[Metric, Matrix, Array, Array | None]:
        """Begin a fit for two classes. Return the bound metric, X, the positive rows and the weights."""
        metric = self._start_fit()
        if metric.priced:
            raise ValueError(
                f"{type(self).__name__} cannot honour the prices of {metric.name}. Use MetricClassifier."
            )
        warn_if_trivial(metric)
        checks.same_rows(X=X, y=y, sample_weight=sample_weight)
        X = self._numbers(X, reset=True)
        weight = checks.weights(sample_weight, X.shape[0])
        target = self._target(metric, y, weight, X.shape[0])
        target.require_two(weight, "y", "MetricClassifier, PluginClassifier and the ensemble take more.")
        return target.bind(metric), X, target.truth[0], weight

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
        """Our scores rise towards the positive class, and scikit-learn's towards ``classes_[1]``."""
        return -1 if self._binary and self.pos_label_ != self.classes_[1] else 1

    def predict(self, X: Any, qid: ArrayLike | None = None, *, at_most: int | None = None) -> Array:
        """Return the class of each row or, for a matrix of labels, a 0/1 matrix.

        With ``qid``, for a metric of the top k, the k highest rows of each query are positive, and no others.
        With ``at_most``, only so many of the positive rows stay positive: those that promise most.
        Of tied rows, the earlier ones are taken.
        """
        decisions = self.decision_function(X)
        if self._binary:
            scores = self._orientation * decisions
            is_flagged = (decisions > 0) == (self._orientation > 0)
        elif at_most is not None or qid is not None:
            raise ValueError(
                "qid and at_most choose among the rows of the positive class, so they need two classes."
            )
        else:
            return 1 * (decisions > 0) if self.multilabel_ else self.classes_[decisions.argmax(axis=1)]
        if qid is not None:
            metric = resolve(self.metric)
            if metric.k is None:
                raise ValueError(
                    f"qid asks for the top k of each query, but {metric.name} has no k. "
                    "Use precision_at_k or recall_at_k, or leave qid out."
                )
            checks.same_rows(X=X, qid=qid)
            is_flagged = top_rows(scores, checks.codes(qid, "qid", len(scores))[1], metric.k)
        if at_most is not None:
            checks.whole(at_most, "at_most", 0)
            is_flagged &= top_rows(scores, is_flagged, at_most)
        return self.classes_[:: self._orientation][1 * is_flagged]

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        *,
        prices: Any = None,
    ) -> float:
        """Return the estimator's own metric, negated if it is a loss. The arguments are as in ``fit``."""
        check_is_fitted(self)
        if self._binary:
            self._check_known(checks.vector(y, "y"), "y")
        value = score_model(
            self.metric, self, X, y, self.pos_label_, sample_weight=sample_weight, qid=qid, prices=prices
        )
        return resolve(self.metric).sign * value


class LinearClassifier(Classifier):
    def _set_model(self, theta: Array) -> None:
        """Store a θ for unscaled X, whose scores rise towards the positive class; or one for each class."""
        if not np.isfinite(theta).all():
            raise ValueError("The fit overflowed: the features are too large. Standardise them.")
        theta = self._orientation * np.atleast_2d(theta)
        self.coef_, self.intercept_ = theta[:, :-1], theta[:, -1]

    def decision_function(self, X: Any) -> Array:
        """Return ``X @ coef_.T + intercept_``. With two classes, above zero means ``classes_[1]``."""
        check_is_fitted(self)
        X = self._numbers(X)
        return X @ self.coef_[0] + self.intercept_[0] if self._binary else X @ self.coef_.T + self.intercept_


def _within(name: str, params: dict[str, Any]) -> dict[str, Any]:
    return {key.partition("__")[2]: value for key, value in params.items() if key.startswith(f"{name}__")}


def _changed(part: Any, params: dict[str, Any]) -> Any:
    """Return a metric, a constraint or a list of them, with other parameters."""
    if isinstance(part, Immutable):
        return part.set_params(**params)
    places = list(map(str, range(len(part)))) if isinstance(part, list | tuple) else []
    if unknown := [key for key in params if key.partition("__")[0] not in places or "__" not in key]:
        raise ValueError(f"Invalid parameter {unknown[0]!r} for {part!r}.")
    return [_changed(one, _within(place, params)) for place, one in zip(places, part, strict=True)]


def _warn_if_doubtful(target: Target, weight: Array | None) -> None:
    _, is_positive = with_weight(weight, target.truth[0])
    fraction = float(is_positive.mean())
    is_word = isinstance(target.positive, str)
    if target.reason == "rarity" and fraction >= CLOSE_IN_SIZE:
        message = f"The classes are close in size, and {target.positive!r} was taken as the positive one."
        checks.warn(f"{message} Pass pos_label to choose.")
    elif target.reason == "convention" and fraction > (0.5 if is_word else LARGE_MAJORITY):
        recoding = " A wrapper such as VotingClassifier recodes the labels to 0 and 1 in sorted order."
        checks.warn(
            f"The positive class, {target.positive!r}, is {fraction:.0%} of the rows. "
            f"Pass pos_label to confirm it or to name the other.{'' if is_word else recoding}"
        )


def _has_text_or_missing_values(X: Any) -> bool:
    cells = np.asarray(X.tocsr().data if sparse.issparse(X) else X)
    has_text = cells.dtype.kind in "OUST" and any(isinstance(cell, str | bytes) for cell in cells.flat)
    return has_text or bool(np.any(pd.isna(cells)))
