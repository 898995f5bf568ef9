"""The best threshold for any classifier."""

import warnings
from inspect import signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from lfrac import _checks as checks
from lfrac._arrays import Array, counted
from lfrac._base import LINEAR_INPUT, Classifier
from lfrac._paths import public
from lfrac._threads import one_thread
from lfrac.metrics.base import Metric
from lfrac.metrics.constraints import Constraint, slack, unmet
from lfrac.metrics.names import MetricLike
from lfrac.metrics.thresholds import Sweep, ranking_threshold
from lfrac.tuning.folds import splits

_CALLS = 1000  # of a black box, in one sweep


@public("lfrac")
class PluginClassifier(MetaEstimatorMixin, Classifier):
    """Put the threshold of any classifier where the metric of its pooled out-of-fold scores is best.

    Every cut-off is tried. (A metric that is a Python function is tried at 1,000 at most: a grid of ranks,
    then a finer one.) A ranking metric is cut where it cuts itself, or else at the best F1.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression on standardised features. A ``FrozenEstimator`` is not refitted: its
        threshold is tuned on all the rows given to ``fit``, which it should not have been trained on.
    metric : any metric
    pos_label : the positive class; see the rules for labels in the manual
    constraint : Constraint, optional
        If no threshold meets it, ``fit`` raises a ValueError with the closest value reached.
    cv : int or splitter
        An integer means shuffled, stratified folds. Only rows that some fold tests are pooled.
    random_state : int, generator or None; for the folds
    n_jobs : int, optional; the folds run through joblib

    Attributes
    ----------
    estimator_, classes_, pos_label_
    threshold_ : float
        Rows above it are positive. It is a probability of the positive class if the estimator has
        ``predict_proba``, and otherwise a decision value that rises towards the positive class.
    best_score_ : float
        The pooled out-of-fold metric, in its natural sign.
    curve_ : dict of arrays
        ``threshold``, ``value``, ``tp``, ``fp``, ``fn``, ``tn`` and ``feasible``, for every cut-off.
    fold_thresholds_, threshold_std_
        The best threshold of each fold's test rows alone (NaN if they hold one class), and their spread.

    Examples
    --------
    >>> import lfrac
    >>> model = PluginClassifier(metric="f1").fit(*lfrac.load_dataset("german.numer"))
    >>> model.threshold_ < 0.5
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        metric: MetricLike = "f1",
        *,
        pos_label: Any = None,
        constraint: Constraint | None = None,
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.metric = metric
        self.pos_label = pos_label
        self.constraint = constraint
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the estimator and its threshold. Weights are frequencies, and ``groups`` go to the splitter."""
        metric, X = self._objective(self.constraint), self._input(X, reset=True)
        positive, weight = self._labels(y, sample_weight, X.shape[0] if hasattr(X, "shape") else len(X))
        metric.check(weight)
        base, labels = self.estimator, self.classes_[(positive == (self._orientation > 0)).astype(int)]
        if base is None:
            base = make_pipeline(
                StandardScaler(with_mean=isinstance(X, np.ndarray)), LogisticRegression(max_iter=1000)
            )
        if not (hasattr(base, "predict_proba") or hasattr(base, "decision_function")):
            raise ValueError(
                f"{type(base).__name__} has neither predict_proba nor decision_function to threshold."
            )
        everything = counted(weight, np.arange(len(positive)))[1]
        if isinstance(base, FrozenEstimator):
            if list(base.classes_) != list(self.classes_):
                raise ValueError(
                    f"The frozen estimator knows the classes {base.classes_}, but y has {self.classes_}."
                )
            self.estimator_, tests = base, [everything]
            scores = [_positive_scores(base, X, self._orientation)[everything]]
        else:
            pairs = splits(self.cv, X, positive, weight, groups, self.random_state)
            *scores, self.estimator_ = Parallel(self.n_jobs)(
                delayed(_fit)(clone(base), X, labels, weight, train, test, self._orientation)
                for train, test in [*pairs, (everything, None)]
            )
            tests = [test for _, test in pairs]
        parts = [
            (positive[t], s, None if weight is None else weight[t])
            for t, s in zip(tests, scores, strict=True)
        ]
        rows = np.concatenate(tests)
        pooled = positive[rows], np.concatenate(scores), None if weight is None else weight[rows]
        self._choose(metric, pooled, parts, len(np.unique(rows)) / len(rows))
        return self

    def _choose(
        self, metric: Metric, pooled: tuple[Any, ...], folds: list[tuple[Any, ...]], fresh: float
    ) -> None:
        """Set the threshold. ``fresh`` is the share of the pooled rows that are not repeats of others."""

        def tune(rows: tuple[Any, ...], calls: int, evidence: float = 1) -> tuple[float, Sweep, Array, int]:
            y, scores, weight = rows
            sweep = Sweep(y, scores, weight)
            sweep.counts *= evidence
            if metric.response == "scores":
                values = np.repeat(metric.evaluate(y, scores[None], weight), sweep.counts.shape[1])
                return ranking_threshold(metric, y, scores, weight, None), sweep, values, 0
            values = sweep.values(metric, calls)
            cut = sweep.best(metric, values, self.constraint)
            return float(sweep.threshold(cut)), sweep, values, cut

        threshold, sweep, values, cut = tune(pooled, _CALLS, fresh)
        feasible = (
            np.full(len(values), True)
            if self.constraint is None
            else slack(self.constraint, sweep.counts) >= 0
        )
        if self.constraint is not None and not feasible[cut]:
            raise unmet(self.constraint, sweep.counts)
        self.curve_ = {
            "threshold": sweep.threshold(np.arange(len(values))),
            "value": values,
            "feasible": feasible,
        }
        self.curve_ |= dict(zip(("tp", "fp", "fn", "tn"), sweep.counts, strict=True))
        found = np.array([tune(f, _CALLS // 10)[0] if 0 < f[0].mean() < 1 else np.nan for f in folds])
        known = found[~np.isnan(found)]
        self.fold_thresholds_, self.threshold_std_ = (
            found,
            float(known.std(ddof=1)) if len(known) > 1 else 0.0,
        )
        self.best_score_, self.threshold_ = float(values[cut]), threshold

    def _input(self, X: Any, reset: bool) -> Any:
        """The default estimator takes numbers. Any other gets X as it is: text, gaps and all."""
        if self.estimator is None:
            return validate_data(self, X, reset=reset, **LINEAR_INPUT)
        if getattr(X, "ndim", 2) == 2:
            validate_data(self, X, reset=reset, skip_check_array=True)
        return indexable(X)[0]

    def decision_function(self, X: Any) -> Array:
        """The distance from the threshold; above zero means ``classes_[1]``."""
        check_is_fitted(self)
        excess = (
            _positive_scores(self.estimator_, self._input(X, reset=False), self._orientation)
            - self.threshold_
        )
        # A score on the threshold is negative, whichever class that is.
        return excess if self._orientation > 0 else np.where(excess == 0, np.finfo(float).tiny, -excess)

    @available_if(lambda self: self.estimator is None or hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """The estimator's own probabilities, which the threshold does not change."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(self._input(X, reset=False))


def _positive_scores(model: Any, X: Any, orientation: int) -> Array:
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(X)[:, int(orientation > 0)]
    else:
        scores = orientation * model.decision_function(X)
    return checks.numbers(scores, "The estimator's output").astype(float)


def _fit(
    model: Any, X: Any, y: Array, weight: Array | None, train: Array, test: Array | None, orientation: int
) -> Any:
    """The scores of the test rows or, if there are none, the fitted model."""
    keywords = {} if weight is None else dict.fromkeys(_weight_keywords(model), weight[train])
    with one_thread(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The surrogate has collapsed")  # a tuned threshold is the cure
        model.fit(
            X if len(train) == len(y) and test is None else _safe_indexing(X, train), y[train], **keywords
        )
        return model if test is None else _positive_scores(model, _safe_indexing(X, test), orientation)


def _weight_keywords(model: Any, required: bool = True) -> list[str]:
    """The keywords that take weights to a model, and to each step of a pipeline that can use them."""
    if isinstance(model, Pipeline):
        if get_config()["enable_metadata_routing"]:
            return ["sample_weight"]
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [
            f"{name}__{key}"
            for name, step in steps
            for key in _weight_keywords(step, step is steps[-1][1] and required)
        ]
    if has_fit_parameter(model, "sample_weight") or (required and _takes_any_keyword(model.fit)):
        return ["sample_weight"]
    if required:
        raise ValueError(f"{type(model).__name__} cannot honour sample_weight.")
    return []


def _takes_any_keyword(function: Any) -> bool:
    return any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in signature(function).parameters.values()
    )
