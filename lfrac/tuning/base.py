"""The one fit of our own estimators: the goal, the folds, the rule, its confirmation, and the report."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils.validation import _num_samples, check_is_fitted

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac._base import Classifier
from lfrac._threads import one_thread
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import Goal, noting_copies
from lfrac.decisions.targets import Target
from lfrac.decisions.thresholds import Curve
from lfrac.decisions.uncertainty import report, warn_of_unshown_bounds
from lfrac.metrics.names import resolve
from lfrac.tuning.folds import Folds, dealt
from lfrac.tuning.rules import MOST_CALLS, Response, Rule, Scale, choose

# The returned model is like the folds' models if they flag the same rows, within so many standard errors.
ALIKE_FOR_CONFIDENCE = 1.0
ALIKE_FOR_A_BOUND = 3.0
GAP_AIMED_AT = 0.25  # of the bound, by a model that rows set aside must then confirm
SCALES_AFTER_A_RULE: dict[Scale, Scale] = {"margins": "log-odds", "gains": "gains"}  # or else "any"


class HeldOut(NamedTuple):
    """Rows that the model which responded to them never saw, and their scores under the rule."""

    goal: Goal
    response: Response
    scores: Array

    @property
    def value(self) -> float:
        reads_probabilities = self.goal.metric.response == "probabilities"
        scores = logit(np.clip(self.response.scores, 0, 1)) if reads_probabilities else self.scores
        return float(self.goal.of_scores(scores[None])[0])

    def cross_fitted(self) -> "HeldOut | None":
        """The same, with each part of the rows under the rule that the others choose; None if they cannot."""
        goal, chosen_by = self.goal, self.response.chosen_by or (lambda rows: self.response)
        if goal.metric.ranks and self.response.chosen_by is None:
            return self
        parts = dealt(goal)
        if len(parts) < 2 or not all(np.ptp(goal.target.codes()[rest], axis=0).any() for rest, _ in parts):
            return None
        response = chosen_by(np.arange(len(goal.y)))
        scores = self.scores - choose(goal, response, MOST_CALLS // 2)(response)  # what else has moved them
        for rest, part in parts:
            response = chosen_by(rest)
            scores[:, part] += choose(goal.on(rest), response.on(rest), MOST_CALLS // 2)(response.on(part))
        return self._replace(scores=scores)


class TunedClassifier(Classifier, ABC):
    """An estimator that chooses its rule from out-of-fold scores."""

    constraint: Constraint | list[Constraint] | None
    cv: Any
    random_state: Any

    @abstractmethod
    def _input(self, X: Any, reset: bool = False) -> Any:
        """X, checked, in the form that the model takes."""

    @abstractmethod
    def _train(self, X: Any, folds: Folds) -> Response:
        """Fit the model on the folds' rows, and return the out-of-fold response."""

    @abstractmethod
    def _response(self, X: Any) -> Response:
        """The fitted model's."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._takes(np.arange(3))
        tags.classifier_tags.multi_label = self._takes(np.eye(3, dtype=bool))
        return tags

    def _takes(self, y: Array) -> bool:
        with suppress(ValueError):
            metric = resolve(self.metric)
            return not self.constraint and bool(Target.of(y, metric).bind(metric))
        return False

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        qid: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> Self:
        """Fit the model and its rule. ``groups`` go to the splitter, or else the queries do.

        ``sensitive_features`` names each row's group for the constraints; ``predict`` does not need it.
        """
        return self._fit(X, y, sample_weight, groups=groups, qid=qid, sensitive_features=sensitive_features)

    def _fit(self, X: Any, y: Any, sample_weight: Any, routed: Any = None, **per_row: Any) -> Self:
        """``per_row`` goes to `Goal.of`. ``routed`` has further keywords for `_folds` and for `_train`."""
        metric, (to_folds, to_train) = self._begin(), routed or ({}, {})
        try:
            checks.same_rows(X=X, y=y, sample_weight=sample_weight, **per_row)
            if metric.priced:  # a gap in a price is named as one
                metric.between(0, 1).gains(np.zeros((1, _num_samples(X))), X)
            checked = self._input(X, reset=True)
            weight = checks.weights(sample_weight, _num_samples(checked))
            target = self._target(metric, y, weight, _num_samples(checked))
            goal = Goal.of(metric, target, weight, self.constraint, X=X, **per_row)
            if target.kind != "binary" and self.pos_label is not None:
                raise ValueError(f"pos_label is for two classes, but y has {len(goal.priors)} {target.kind}.")
            goal = noting_copies(goal, checked)
            self.n_copies_ = len(goal.y) - int(np.count_nonzero(np.bincount(goal.observations)))
            self.n_queries_ = 0 if goal.qid is None else int(goal.qid.max()) + 1
            with one_thread():
                folds = self._folds(checked, goal, **to_folds)
                held_out = self._tune(checked, folds, **to_train)
                if goal.constraints and not folds.final:
                    held_out = self._carry_over(checked, folds, held_out, to_train)
                self._report(held_out, folds.honest)
        except BaseException:
            self._forget()
            raise
        return self

    def _folds(self, X: Any, goal: Goal, **split_params: Any) -> Folds:
        return Folds.of(goal, self.cv, X, self.random_state, **split_params)

    def _tune(self, X: Any, folds: Folds, **params: Any) -> HeldOut:
        goal, response = folds.held_out, self._train(X, folds, **params)
        self._rule = rule = choose(goal, response)
        if goal.constraints:
            Curve(goal, rule(response)[0]).require_sound()
        if not rule.feasible:
            raise ValueError("No model meets the constraints at the given thresholds, though others would.")
        return HeldOut(goal, response, rule(response))

    def _carry_over(self, X: Any, folds: Folds, held_out: HeldOut, params: dict[str, Any]) -> HeldOut:
        """The constraints were met by the folds' models. Carry them over to the model that is returned.

        If it treats each class of its own rows as the folds' models do, the out-of-fold rows speak for it. If
        not, as on wide data or with trees, a confidence level is tested on rows that no fit has seen.
        """
        goal, response, scores = held_out
        if not goal.confident and response.scale != "margins":  # only a linear model is held to its own rows
            return held_out
        own = self._scores(X)[:, folds.tested]
        tolerance = ALIKE_FOR_CONFIDENCE if goal.confident else ALIKE_FOR_A_BOUND
        if folds.honest and _unlikeness(goal, own, scores) <= tolerance:
            offset = 0.0 if goal.grouped else _nearest_feasible(goal, own[0], scores[0])
        elif goal.confident:
            rest, aside = folds.set_aside(self.random_state)
            aim = replace(folds.goal, constraints=tuple(map(_aim, goal.constraints)))
            inner = self._tune(X, replace(rest, goal=aim), **params)
            goal = replace(folds.goal.on(aside), start=_safest_share(rest.held_out, inner.scores[0]))
            scores = self._scores(X)[:, aside]
            Curve(goal, scores[0]).require_sound()
            response = Response(scores, SCALES_AFTER_A_RULE.get(response.scale, "any"))
            offset = choose(goal, response).offsets[0]
        else:
            return held_out
        self._rule = self._rule.moved(offset)
        return HeldOut(goal, response, scores + offset)

    def _report(self, held_out: HeldOut, honest: bool) -> None:
        goal, flags = held_out.goal, held_out.scores > 0
        unseen = held_out.cross_fitted() if honest else None
        self.best_score_ = np.nan if unseen is None else unseen.value
        self.constraints_ = report(goal, (unseen or held_out).scores > 0, flags) if goal.constraints else []
        if unseen is None:
            unknown = dict.fromkeys(["value", "standard_error", "gap", "gap_error"], np.nan)
            self.constraints_ = [
                {key: unknown.get(key, one[key]) for key in one} for one in self.constraints_
            ]
        warn_of_unshown_bounds(goal, self.constraints_)
        if goal.constraints and (flags.all() or not flags.any()):
            checks.warn("The best rule that meets the constraints flags every row, or none.")

    @property
    def _rule(self) -> Rule:
        """It is stored as ``threshold_`` and ``group_weights_`` for two classes, or else as ``offsets_``."""
        if self._binary:
            return Rule(np.array([-self.threshold_]), self.group_weights_)
        return Rule(self.offsets_)

    @_rule.setter
    def _rule(self, rule: Rule) -> None:
        if self._binary:
            self.threshold_: float = 0.0 - float(rule.offsets[0])
            self.group_weights_: Array | None = rule.weights
        else:
            self.offsets_: Array = rule.offsets

    def _scores(self, X: Any) -> Array:
        return self._rule(self._response(X))

    def _response_to(self, X: Any, p: Array, q: Array | None = None) -> Response:
        """The response for the rows of X, from their probabilities. See `Response.of`."""
        kind: Any = "binary" if self._binary else "labels" if self.multilabel_ else "classes"
        target = Target(kind, self.classes_, p[:, :0], self.pos_label_, "user")
        return Response.of(resolve(self.metric), target, X, p, q)

    def decision_function(self, X: Any) -> Array:
        """Above zero means ``classes_[1]``. With more classes, or labels, each has a column."""
        check_is_fitted(self)
        scores = self._scores(self._input(X))
        if not self._binary:
            return scores.T
        if self._orientation > 0:
            return scores[0]
        return np.where(scores[0] == 0, np.finfo(float).tiny, -scores[0])  # the threshold itself is negative


def _unlikeness(goal: Goal, own: Array, out_of_fold: Array) -> float:
    """By how many standard errors the two differ in the share that they flag of either class."""
    grains = goal.grains[:, 0]
    totals = goal.totals[:, 0] / grains
    flagged, flagged_out_of_fold = (goal.counts(scores > 0)[:2, 0] / grains for scores in (own, out_of_fold))
    share = (flagged_out_of_fold + 1) / (totals + 2)
    return float(np.max(np.abs(flagged - flagged_out_of_fold) / np.sqrt(totals * share * (1 - share))))


def _nearest_feasible(goal: Goal, own: Array, out_of_fold: Array) -> float:
    """The least offset with which the model's own scores and the out-of-fold ones meet the constraints."""
    curves = [Curve(goal, scores) for scores in (own, out_of_fold)]
    thresholds = np.concatenate([[0.0], *(curve.thresholds for curve in curves)])
    allowed = np.logical_and(*(curve.feasible[curve.cut(thresholds)] for curve in curves))
    return -float(thresholds[np.where(allowed, np.abs(thresholds), np.inf).argmin()])


def _safest_share(goal: Goal, scores: Array) -> float:
    """Where the constraints have most room, from a third to all of the share that ``scores > 0`` flags."""
    curve = Curve(goal, scores)
    shares = curve.evidence.flagged / curve.evidence.flagged[-1]
    chosen = shares[curve.cut(0.0)]
    near = (shares >= chosen / 3) & (shares <= chosen)
    return float(shares[near][curve.slack(curve.evidence)[near].argmax()])


def _aim(constraint: Constraint) -> Constraint:
    """What to train for, before rows set aside decide. A threshold can mend any bound but one on a gap."""
    if not constraint.confidence:
        return constraint
    gap = None if constraint.max_gap is None else GAP_AIMED_AT * constraint.max_gap
    return constraint.set_params(confidence=None, max_gap=gap)
