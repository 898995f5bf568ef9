"""The best threshold for any classifier."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn import config_context, get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from lfrac import _checks as checks
from lfrac._arrays import Array, is_table
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import Goal, cost_sensitive_goal, group_membership_goal
from lfrac.decisions.splits import FOLDS, Split
from lfrac.decisions.thresholds import Curve
from lfrac.linear.features import TINY_WIDTH
from lfrac.metrics.counts import CELLS
from lfrac.metrics.names import MetricLike, resolve
from lfrac.schema.encoding import TableEncoder, column_types
from lfrac.tuning import fitting
from lfrac.tuning.base import RowArguments, TunedClassifier
from lfrac.tuning.fitting import Model, fit_each, take
from lfrac.tuning.folds import Folds
from lfrac.tuning.held_out import HeldOut
from lfrac.tuning.rules import MOST_CALLS, Response, choose
from lfrac.tuning.stacking import blend

METHODS = ("predict_proba", "decision_function")


def _estimator_has(method: str) -> Any:
    def check(self: "PluginClassifier") -> bool:
        if self._has_late_prices and not self._frozen:
            raise AttributeError(
                "With prices=, the estimator has learnt where flagging pays, and not the probability of y. "
                "Use decision_function to rank the rows."
            )
        return self.estimator is None or hasattr(self.estimator, method)

    return available_if(check)


@dataclass(eq=False, repr=False)
class PluginClassifier(MetaEstimatorMixin, TunedClassifier):
    """Put the threshold of any classifier where the metric of its out-of-fold scores is best.

    Every cut-off is tried. (A metric that is a Python function is tried at 1,000 at most: a grid of ranks,
    then a finer one.) A ranking metric gets its own threshold, such as that of the top k, or else that of the
    best F1. With prices, a row is flagged if that promises a saving. More classes, or a matrix of labels, get
    an offset each.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression on scaled features. A ``FrozenEstimator`` is not refitted: its
        threshold is tuned on all the rows given to ``fit``, which it should not have been trained on.
    metric : str, metric object, function or scorer
    pos_label : label, optional
        The positive class. By default it is 1, True or "yes", or else the rarer class.
    constraint : Constraint or list of them, optional
        For two classes. If no threshold meets them, ``fit`` raises a ValueError with bounds that it can meet.
    cv : int, fraction, splitter or "prefit"
        An integer means so many stratified folds, and a fraction one such split. They are shuffled or, with
        ``time``, go forward. "prefit" treats the estimator as frozen.
    random_state : int, generator or None
        For the folds alone. An estimator that is random needs a seed of its own.
    n_jobs : int, optional
        The folds run through joblib.
    response_method : {"auto", "predict_proba", "decision_function"}
        "auto" takes probabilities, unless there are none, or both classes have some that round to 0 or 1.
    thresholds : int or array, optional
        Try only these, or so many at equal steps.
    refit : bool
        If False, ``cv`` must be a single split, and the model of its training rows is kept.

    Attributes
    ----------
    estimator_, classes_, pos_label_, multilabel_, response_method_
        For a matrix of labels that the estimator cannot take, ``estimator_`` is a list with one for each.
    threshold_ : float
        Rows above it are positive. It is a probability of the positive class, or a decision value that rises
        towards it; with prices, an expected saving. Under a constraint on groups it applies to a weighted sum
        of that and of each group's probability, by ``group_weights_`` and ``group_estimator_``.
    calibration_ : array or None
        With a price for each row: the slope and the intercept that calibrate the estimator's log-odds.
    offsets_ : array
        For more classes, or labels: what is added to the logarithm of each one's probability, or to its
        odds'.
    best_score_ : float
        The metric on held-out rows that did not choose the rule, in its natural sign; NaN without any.
    constraints_ : list of dict
        Likewise each ``constraint``'s ``value``, ``standard_error`` and confidence ``limit``, on all
        ``rows`` and in each ``group``; for a ``max_gap``, also the ``gap`` and its ``gap_error``.
    n_copies_ : int
        How many rows were taken for copies of others.
    curve_ : dict of arrays
        ``threshold``, ``value``, ``tp``, ``fp``, ``fn``, ``tn`` and ``feasible``, for every cut-off.
    fold_thresholds_, threshold_std_
        The best threshold of each fold's test rows alone (NaN if they hold one class), and their spread
        (NaN without two).

    Examples
    --------
    >>> import lfrac
    >>> model = PluginClassifier(metric="f1").fit(*lfrac.load_dataset("german.numer"))
    >>> model.threshold_ < 0.5
    True
    """

    __metadata_request__fit = dict.fromkeys(
        ["sample_weight", "groups", "time", "qid", "prices", "sensitive_features"], True
    )

    estimator: Any = None
    metric: MetricLike = "f1"
    _: KW_ONLY
    pos_label: Any = None
    constraint: Constraint | list[Constraint] | None = None
    cv: Any = 5
    random_state: Any = 0
    n_jobs: int | None = None
    response_method: str = "auto"
    thresholds: int | ArrayLike | None = None
    refit: bool = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata goes to the estimator's ``fit``, the splitter, and a scorer that is the metric."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self.estimator is not None and not self._frozen:
            router.add(
                estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit")
            )
        if hasattr(self.cv, "get_n_splits"):
            router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if hasattr(self.metric, "set_score_request"):
            router.add(scorer=self.metric, method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router

    @property
    def _frozen(self) -> bool:
        is_prefit = isinstance(self.cv, str) and self.cv == "prefit"
        return is_prefit or isinstance(self.estimator, FrozenEstimator)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        prices: Any = None,
        sensitive_features: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator and its threshold. The arguments are those of ``MetricClassifier.fit``.

        ``qid`` also goes to an estimator that takes it. Further ``params`` go to the estimator's ``fit`` or,
        with metadata routing, to whoever requests them.
        """
        rows = RowArguments(sample_weight, groups, time, qid, prices, sensitive_features)
        split_params: dict[str, Any] = {}
        if self.estimator is not None:
            fitting.require_classifier(self.estimator)
        if get_config()["enable_metadata_routing"]:
            params |= {name: value for name, value in rows._asdict().items() if value is not None}
            routed = process_routing(self, "fit", **params)
            params = routed["estimator"]["fit"] if "estimator" in routed else {}
            split_params = routed["splitter"]["split"] if "splitter" in routed else {}
            rows = rows._replace(groups=split_params.get("groups", groups))
            if "scorer" in routed:
                rows = rows._replace(sample_weight=self._scorer_weight(routed["scorer"]["score"]))
        elif qid is not None and has_fit_parameter(self.estimator, "qid"):
            params["qid"] = qid
        if "qid" in params and not resolve(self.metric).per_query:  # Only the estimator ranks by query.
            rows = rows._replace(qid=None, groups=qid if groups is None else groups)
        return self._fit(X, y, rows, split_params, params=params)

    def _folds(self, X: Any, goal: Goal, **split_params: Any) -> Folds:
        if self._frozen:  # The model has seen none of these rows, so all of them are held out.
            rows = goal.sample.rows
            return Folds(goal, rows, [Split(train=rows[:0], test=rows)], is_final=True)
        folds = super()._folds(X, goal, **split_params)
        if not self.refit and len(folds.splits) > 1:
            raise ValueError(
                "refit=False needs a single split, such as cv=0.3: with more there is no one model."
            )
        return replace(folds, is_final=not self.refit)

    @property
    def _shuffles(self) -> bool:
        return super()._shuffles and not self._frozen

    def _scorer_weight(self, routed: dict[str, Any]) -> ArrayLike | None:
        if others := [name for name in routed if name not in ("sample_weight", "qid", "prices")]:
            raise ValueError(
                f"The metric asks for {others[0]}. A price for each row belongs in lfrac.metrics.cost."
            )
        return routed.get("sample_weight")

    def _fit_each(self, base: Any, X: Any, goal: Goal, parts: list[Array], params: dict) -> list[Model]:
        """Fit a clone of the base estimator to each part of the rows, for the goal's labels and weights."""
        is_routed = get_config()["enable_metadata_routing"] and base is self.estimator
        weight = goal.sample.weight_in_rows
        # Our own default estimator gets weights of a fixed scale, so that its ridge does not depend on
        # theirs.
        if self.estimator is None and (weight is not None or goal.sample.n_copies):
            weight = goal.sample.normalised_weight
        if self._has_late_prices:  # Then the weights are the stakes, and already include the user's.
            params, is_routed = params | fitting.weight_params(base, weight), False
        elif not is_routed:
            params = fitting.weight_params(base, weight) | params
        with config_context(enable_metadata_routing=is_routed):
            return fit_each(base, X, goal.target.labels(), parts, params, self.n_jobs)

    def _train(self, X: Any, folds: Folds, params: Any = None) -> Response:
        base = _logistic(X) if self.estimator is None else self.estimator
        goal = cost_sensitive_goal(folds.goal) if self._has_late_prices else folds.goal
        needs_probabilities = goal.metric.priced or goal.metric.response == "probabilities"
        self.response_method_ = self._method(base, goal, needs_probabilities)
        if self._frozen:
            check_is_fitted(base)
            if not self.multilabel_ and list(base.classes_) != list(self.classes_):
                raise ValueError(
                    f"The frozen estimator knows the classes {base.classes_}, but y has {self.classes_}."
                )
            models = [base]
        else:
            models = self._fit_each(base, X, goal, folds.training_rows[: None if self.refit else -1], params)
        self.estimator_ = models[-1]

        def out_of_fold() -> Array:
            return folds.out_of_fold(lambda fold, rows: self._output(models[fold], take(X, rows)))

        p = out_of_fold()
        if not needs_probabilities and self._saturated(folds.held_out, p[0]):
            self.response_method_ = "decision_function"
            p = out_of_fold()
        self.calibration_ = None
        if goal.metric.priced and folds.tests_new_rows:
            self.calibration_ = np.concatenate(blend(folds.held_out.sample, fitting.log_odds(p, False)[None]))
        q = self._fit_groups(X, folds) if folds.goal.bounds_groups else None
        prices = take(X, folds.tested) if goal.metric.priced else None
        response = self._response_to(prices, self._calibrated(p), q)
        if response.scale == "probabilities":  # An estimator's own need not be calibrated.
            return replace(response, scale="any", thresholds=self.thresholds)
        return response

    def _response(self, X: Any) -> Response:
        q = None if self._rule.weights is None else _of_groups(self.group_estimator_, X, self._group_count)
        return self._response_to(X, self._calibrated(self._output(self.estimator_, X)), q)

    def _calibrated(self, p: Array) -> Array:
        if self.calibration_ is None:
            return p
        slope, intercept = self.calibration_
        return expit(slope * fitting.log_odds(p, exclusive=False) + intercept)

    def _method(self, base: Any, goal: Goal, needs_probabilities: bool) -> str:
        checks.choice(self.response_method, "response_method", ("auto", *METHODS))
        wanted = METHODS if self.response_method == "auto" else (self.response_method,)
        method = next((name for name in wanted if hasattr(base, name)), None)
        if method is None:
            lacks = "neither predict_proba nor decision_function" if len(wanted) > 1 else f"no {wanted[0]}"
            raise ValueError(f"{type(base).__name__} has {lacks} to threshold.")
        if method != "predict_proba" and needs_probabilities:
            raise ValueError(
                f"{goal.metric.name} needs probabilities: wrap the estimator in CalibratedClassifierCV."
            )
        return method

    def _saturated(self, goal: Goal, p: Array) -> bool:
        """Whether rounding has tied probabilities of both classes, which decision values might part."""
        if not self._binary or self.response_method != "auto" or self.thresholds is not None:
            return False
        both = all(hasattr(self.estimator_, name) for name in METHODS)
        return both and any(0 < goal.y[p == end].sum() < np.count_nonzero(p == end) for end in (0, 1))

    def _output(self, model: Model, X: Any) -> Array:
        """Of shape (K, n): probabilities or, for two classes, whatever rises with the positive one."""
        if not self._binary:
            return fitting.probabilities(model, X, self.classes_, self.multilabel_, self.response_method_)
        found = getattr(model, self.response_method_)(X)
        found = found[:, int(self._orientation > 0)] if found.ndim == 2 else self._orientation * found
        return checks.numbers(found, "The estimator's output").astype(float)[None]

    def _tune(self, X: Any, folds: Folds, **params: Any) -> HeldOut:
        """For two classes, also set the curve, and how much the threshold varies among the folds."""
        goal, response, _ = held_out = super()._tune(X, folds, **params)
        if not self._binary:
            return held_out
        uncut = Response(replace(self._rule, offsets=np.zeros(1))(response), "any", None, response.thresholds)
        curve = Curve(goal, uncut.scores[0], MOST_CALLS)
        value = np.full(len(curve.thresholds), held_out.value) if goal.metric.ranks else curve.value
        self.curve_ = {"threshold": curve.thresholds, "value": value, "feasible": curve.feasible}
        self.curve_ |= dict(zip(CELLS, curve.counts / folds.repeats, strict=True))
        self.fold_thresholds_ = np.full(len(folds.splits), np.nan)
        for fold in range(len(folds.splits)):
            rows = np.flatnonzero(folds.fold == fold)
            if 0 < goal.y[rows].mean() < 1:
                rule = choose(goal.on(rows), uncut.on(rows), MOST_CALLS // 10)
                self.fold_thresholds_[fold] = -rule.offsets[0]
        known = self.fold_thresholds_[~np.isnan(self.fold_thresholds_)]
        self.threshold_std_ = float(known.std(ddof=1)) if len(known) > 1 else np.nan
        return held_out

    def _fit_groups(self, X: Any, folds: Folds) -> Array:
        """Fit a model of each row's group, and return its out-of-fold probabilities.

        It is a clone of the estimator or, for a frozen one, logistic regression in folds of its own.
        """
        goal = group_membership_goal(folds.goal)
        if self._frozen:
            base = make_pipeline(TableEncoder(), _logistic(X)) if is_table(X) else _logistic(X)
            # Every row needs a score, so these folds are shuffled whatever the time.
            own = Folds.of(replace(goal, sample=replace(goal.sample, time=None)), FOLDS, self.random_state)
        else:
            base = _logistic(X) if self.estimator is None else clone(self.estimator)
            own = folds
        models = self._fit_each(base, X, goal, own.training_rows, {})
        self.group_estimator_, self._group_count = models[-1], len(goal.sample.priors)
        q = own.out_of_fold(lambda fold, rows: _of_groups(models[fold], take(X, rows), self._group_count))
        return q[:, own.tested.argsort()] if self._frozen else q

    def _input(self, X: Any, reset: bool = False) -> Any:
        """The default estimator takes numbers. Any other gets X as it is: with any text or missing values."""
        if self.estimator is None:
            numbers = self._numbers(X, reset)
            return X if is_table(X) and resolve(self.metric).priced else numbers
        if reset:  # By these, `read_data` gives a later file the types that the estimator knows.
            self._column_types = column_types(X)
        if getattr(X, "ndim", 2) == 2:
            validate_data(self, X, reset=reset, skip_check_array=True)
        return indexable(X)[0]

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """The estimator's own probabilities, which only a price for each row has calibrated."""
        check_is_fitted(self)
        X = self._input(X)
        if self.calibration_ is not None:
            (p,) = self._calibrated(self._output(self.estimator_, X))
            return np.column_stack([1 - p, p])[:, :: self._orientation]
        if self._binary:
            return self.estimator_.predict_proba(X)
        return fitting.probabilities(self.estimator_, X, self.classes_, self.multilabel_).T

    @_estimator_has("predict_proba")
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of ``predict_proba``."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


def _of_groups(model: Model, X: Any, count: int) -> Array:
    return fitting.probabilities(model, X, np.arange(count), False)


class SparseScaler(StandardScaler):
    """It scales the mostly empty columns of a matrix to their range, and the others to unit variance.

    Unit variance would give a rare word as much say as a common one.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Array | None = None) -> Self:
        super().fit(X, y, sample_weight)
        is_mostly_empty = np.bincount(X.nonzero()[1], minlength=X.shape[1]) < X.shape[0] / 2
        self.scale_: Array = np.where(is_mostly_empty, MaxAbsScaler().fit(X).scale_, self.scale_)
        return self


def _logistic(X: Any) -> Any:
    """Return the default estimator for such an X."""
    is_text_like = sparse.issparse(X) and X.shape[1] > TINY_WIDTH
    scaler = (SparseScaler if is_text_like else StandardScaler)(with_mean=not sparse.issparse(X))
    return make_pipeline(scaler, LogisticRegression(max_iter=1000))
