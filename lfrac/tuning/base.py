"""The one fit of our three estimators.

It describes the rows, splits them, and has the estimator train a model on each fold. Every tested row then
has an out-of-fold score. Those scores choose the *rule* that turns scores into decisions, which is usually a
threshold, and they estimate how well that rule will do on new rows.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from lfrac import _checks as checks
from lfrac._arrays import Array, count_codes, count_rows, is_table
from lfrac._base import Classifier
from lfrac._threads import one_thread
from lfrac.decisions.constraints import Constraint, Infeasible, relaxed_by
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.table_warnings import TableWarning, features, warnings_about
from lfrac.decisions.targets import Target
from lfrac.decisions.thresholds import warn_if_trivial
from lfrac.decisions.uncertainty import report, warn_of_small_groups, without_figures
from lfrac.metrics.base import Metric
from lfrac.metrics.names import NAMED, resolve
from lfrac.schema import Schema
from lfrac.tuning import confirming
from lfrac.tuning.folds import Folds
from lfrac.tuning.held_out import HeldOut
from lfrac.tuning.rules import Response, Rule, feasible_rule

MOST_COLUMNS = 300  # To examine more columns one by one would take far longer than a linear fit.
MOST_FITS = 7  # A refusal takes at most so many fits to find bounds that do succeed.


class RowArguments(NamedTuple):
    """The arguments of ``fit`` that have a value for each row, as the user gave them."""

    sample_weight: Any = None
    groups: Any = None
    time: Any = None
    qid: Any = None
    prices: Any = None
    sensitive_features: Any = None

    def goal(
        self, metric: Metric, target: Target, weight: Array | None, constraint: Any, X: Any, table: Any
    ) -> Goal:
        """Describe these rows, given their checked weights. X may hold prices, and ``table`` the features."""
        sample = Sample.of(target, weight, X=table, groups=self.groups, qid=self.qid, time=self.time)
        return Goal.of(
            metric, sample, constraint, X=X, prices=self.prices, sensitive_features=self.sensitive_features
        )


class TunedClassifier(Classifier, ABC):
    """An estimator that chooses its rule from out-of-fold scores. A subclass supplies the model."""

    constraint: Constraint | list[Constraint] | None
    cv: Any
    random_state: Any
    _has_late_prices = False  # whether it was fitted with prices that it is not given when it predicts

    @abstractmethod
    def _input(self, X: Any, reset: bool = False) -> Any:
        """Check X, and return it in the form that the model takes. ``reset`` records its columns."""

    @abstractmethod
    def _train(self, X: Any, folds: Folds) -> Response:
        """Store the model that will predict, and return the out-of-fold scores."""

    @abstractmethod
    def _response(self, X: Any) -> Response:
        """Return the stored model's scores of any rows."""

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
    ) -> Self:
        """Fit the model and its rule. Each further argument has one value for each row.

        Parameters
        ----------
        sample_weight : array, optional
            How much each row matters. The scale of the weights changes nothing.
        groups : array, optional
            The rows of one group, such as a patient's visits, never both train and test a fold. A splitter of
            your own is given the groups, and has to see to that itself.
        time : array of dates or numbers, optional
            Each fold is then tested on rows that are later than its training rows. The rows may come in any
            order.
        qid : array, optional
            Each row's query, for a ranking metric that is a mean over queries. Without ``groups``, the
            queries take their place.
        prices : table, optional
            The columns that a cost or a profit names, if they are known only afterwards. They are no
            features.
        sensitive_features : array, optional
            Each row's group for the constraints, such as its sex. ``predict`` does not need it.
        """
        return self._fit(X, y, RowArguments(sample_weight, groups, time, qid, prices, sensitive_features))

    def _fit(self, X: Any, y: Any, rows: RowArguments, split_params: Any = None, **train_params: Any) -> Self:
        """Do the whole fit. ``split_params`` go to the splitter, and ``train_params`` to `_train`."""
        self._has_late_prices = rows.prices is not None
        metric = self._start_fit()
        try:
            checks.same_rows(X=X, y=y, **rows._asdict())
            checked, goal = self._describe(X, y, metric, rows, train_params)
            with one_thread():
                folds = self._folds(checked, goal, **(split_params or {}))
                held_out = self._fit_or_refuse(checked, folds, train_params)
                self._report(held_out, folds)
        except BaseException:
            self._forget()  # A failed fit leaves no model.
            raise
        return self

    def _describe(self, X: Any, y: Any, metric: Metric, rows: RowArguments, params: dict) -> tuple[Any, Goal]:
        """Check the arguments, and warn of what would mislead. Return the checked X, and the goal."""
        # A missing price is named as one, before the check of X can call it a missing feature.
        if metric.priced:
            metric.between(0, 1).price_columns(X, rows.prices, count_rows(X))
        checked = self._input(X, reset=True)
        weight = checks.weights(rows.sample_weight, count_rows(checked))
        target = self._target(metric, y, weight, count_rows(checked))

        table = X if is_table(X) else checked
        schema = self._schema(table, target, **params)
        table = features(table if schema else checked, schema)
        goal = rows.goal(metric, target, weight, self.constraint, X, table)
        warn_if_trivial(goal.metric, goal.amounts, is_constrained=bool(goal.constraints))
        for message in warnings_about(table, schema, goal.sample, self._shuffles):
            checks.warn(message, TableWarning)
        self.n_copies_ = goal.sample.n_copies
        self.n_queries_ = count_codes(goal.sample.qid)
        return checked, goal

    def _schema(self, X: Any, target: Target, **train_params: Any) -> Schema | None:
        """Tell what a table's columns are, if we can. A user's own model may read more than we do."""
        with suppress(TypeError, ValueError):
            return Schema.of(X, target.codes()) if is_table(X) and X.shape[1] <= MOST_COLUMNS else None
        return None

    @property
    def _shuffles(self) -> bool:
        """Whether lfrac makes the folds, and not a splitter of the user's."""
        return isinstance(self.cv, Real | None)

    def _folds(self, X: Any, goal: Goal, **split_params: Any) -> Folds:
        return Folds.of(goal, self.cv, self.random_state, X, **split_params)

    def _fit_or_refuse(self, X: Any, folds: Folds, params: dict[str, Any]) -> HeldOut:
        """Fit the model and the rule. If the constraints cannot be met, name the best bounds that can.

        Other bounds can give another model, so they are only named once a fit has met them.
        """
        constraints, refusals = folds.goal.constraints, []
        steps = np.zeros(len(constraints), int)  # how far each constraint is relaxed, in its fourth digit
        for _ in range(MOST_FITS):
            try:
                held_out = self._fit_and_confirm(X, folds, params)
            except Infeasible as refusal:
                refusals.append(refusal)
                if refusal.steps is None:
                    break
                steps = steps + refusal.steps
                folds = folds.having(replace(folds.goal, constraints=relaxed_by(constraints, steps)))
            else:
                if refusals:
                    raise Infeasible(constraints, refusals[0].is_conflicting, steps)
                return held_out
        raise Infeasible(constraints, refusals[0].is_conflicting, None)

    def _fit_and_confirm(self, X: Any, folds: Folds, params: dict[str, Any]) -> HeldOut:
        """Train the model and choose its rule, so that the constraints hold for the model that is returned.

        Out-of-fold scores come from the folds' models, which the returned one need not resemble. If it flags
        as many rows of each class as they do, their scores speak for it too. If it does not, as with trees or
        wide data, a confidence level has to be tested on rows that it has never seen.
        """
        held_out = self._tune(X, folds, **params)
        goal = held_out.goal
        # Without a confidence level, only a linear model is checked on its own rows, since trees overfit
        # them.
        is_linear = held_out.response.scale == "margins"
        if folds.is_final or not (goal.confident or (goal.constraints and is_linear)):
            return held_out
        own_scores = self._scores(X)[:, folds.tested]
        if folds.tests_new_rows and confirming.are_alike(goal, own_scores, held_out.scores):
            offset = confirming.offset_that_suits_both(goal, own_scores[0], held_out.scores[0])
            return self._shift(held_out, offset)
        return self._fit_with_rows_aside(X, folds, params) if goal.confident else held_out

    def _fit_with_rows_aside(self, X: Any, folds: Folds, params: dict[str, Any]) -> HeldOut:
        """Replace the model by one of fewer rows, and let the other rows place its threshold."""
        rest, aside = folds.set_aside(self.random_state)
        training = self._tune(X, rest.having(confirming.without_confidence(folds.goal)), **params)
        new_scores = self._scores(X)[:, aside]
        return self._shift(*confirming.tested_aside(folds.goal.on(aside), new_scores, training))

    def _shift(self, held_out: HeldOut, offset: float) -> HeldOut:
        """Add an offset to the model's rule, and to the scores of the held-out rows."""
        self._apply_rule(replace(self._rule, offsets=self._rule.offsets + offset))
        return held_out._replace(scores=held_out.scores + offset)

    def _tune(self, X: Any, folds: Folds, **params: Any) -> HeldOut:
        """Train the model, and give it the rule that does best on the out-of-fold scores."""
        response = self._train(X, folds, **params)
        rule = feasible_rule(folds.held_out, response)
        self._apply_rule(rule)
        return HeldOut(folds.held_out, response, rule(response))

    def _report(self, held_out: HeldOut, folds: Folds) -> None:
        """Set ``best_score_`` and ``constraints_``, from rows that chose neither model nor rule."""
        goal, flags = held_out.goal, held_out.scores > 0
        cross_fitted = held_out.cross_fitted() if folds.tests_new_rows else None
        if cross_fitted is None:  # The rows are too few to estimate anything.
            self.best_score_ = np.nan
            self.constraints_ = [without_figures(record) for record in report(goal, flags, chosen=flags)]
        else:
            self.best_score_ = cross_fitted.value
            self.constraints_ = report(goal, cross_fitted.scores > 0, chosen=flags)
        warn_of_small_groups(goal, self.constraints_)
        if goal.constraints and (flags.all() or not flags.any()):
            checks.warn("The best rule that meets the constraints flags every row, or none.")

    @property
    def _rule(self) -> Rule:
        """This is the rule that is still to be applied to the scores of `_response`."""
        if self._binary:
            return Rule(np.array([-self.threshold_]), self.group_weights_)
        return Rule(self.offsets_)

    def _apply_rule(self, rule: Rule) -> None:
        """Apply this rule to the scores of `_response` from now on."""
        if self._binary:
            # The subtraction avoids a threshold of -0.0.
            self.threshold_: float = 0.0 - float(rule.offsets[0])
            self.group_weights_: Array | None = rule.weights
        else:
            self.offsets_: Array = rule.offsets

    def _scores(self, X: Any) -> Array:
        """Return the scores under the rule, in which above zero is positive, or the highest class wins."""
        return self._rule(self._response(X))

    def _response_to(self, prices: Any, p: Array, q: Array | None = None) -> Response:
        """Turn probabilities into a response, as `Response.of` does. ``prices`` holds any price columns."""
        kind: Any = "binary" if self._binary else "labels" if self.multilabel_ else "classes"
        target = Target(kind, self.classes_, p[:, :0], self.pos_label_, "user")
        # Late prices are not at hand here. The model itself accounts for them.
        metric = NAMED["accuracy"] if self._has_late_prices else resolve(self.metric)
        return Response.of(metric, target, prices, p, q)

    def decision_function(self, X: Any) -> Array:
        """Return scores, of which those above zero mean ``classes_[1]``. More classes get a column each."""
        check_is_fitted(self)
        scores = self._scores(self._input(X))
        if not self._binary:
            return scores.T
        if self._orientation > 0:
            return scores[0]
        # A row right on the threshold is negative, which here is ``classes_[1]``.
        return np.where(scores[0] == 0, np.finfo(float).tiny, -scores[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._takes(np.arange(3))
        tags.classifier_tags.multi_label = self._takes(np.eye(3, dtype=bool))
        return tags

    def _takes(self, y: Array) -> bool:
        """Tell whether the metric and the constraints suit a y of this kind."""
        with suppress(ValueError):
            metric = resolve(self.metric)
            return not self.constraint and bool(Target.of(y, metric).bind(metric))
        return False
