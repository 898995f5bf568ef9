"""From a model's probabilities to decisions: what `PluginClassifier` and the ensemble share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from lfrac._arrays import Array
from lfrac.metrics.averages import cost_matrix
from lfrac.metrics.catalogue import cost
from lfrac.metrics.goals import Goal
from lfrac.metrics.names import resolve
from lfrac.metrics.targets import Target
from lfrac.metrics.thresholds import Curve
from lfrac.tuning import refinement, rules
from lfrac.tuning.base import TunedClassifier
from lfrac.tuning.batch import Batch
from lfrac.tuning.fitting import log_odds, take
from lfrac.tuning.folds import Folds
from lfrac.tuning.refinement import Refinement

HEAD_SHARPNESS = 4.0  # the correction for groups starts from scores of this deviation
HEAD_PENALTY = Refinement(hessian=0, ridge=1e-4, anchored=True)  # only so that its weights stay finite
COST_SHARPNESS = 4.0  # a typical mistake's cost, on the scale of log-odds


class CutClassifier(TunedClassifier):
    """Two classes are cut at ``threshold_``, on a *strength*. More classes, or labels, get ``offsets_``.

    The strength is the model's response or, with prices, the expected saving of flagging the row. Under a
    constraint on groups it is corrected by each group's probability q(x): the best rule that does not see the
    group is linear in the strength, q and p·q.
    """

    @abstractmethod
    def _response(self, X: Any) -> Array:
        """Of shape (K, n): probabilities or, for two classes, whatever rises with the positive one."""

    @abstractmethod
    def _fit_groups(self, X: Any, groups: Goal, folds: Folds) -> Array:
        """Fit a model of each row's group, and return its out-of-fold probabilities."""

    @abstractmethod
    def _group_probabilities(self, X: Any) -> Array: ...

    @abstractmethod
    def _threshold(self, pool: Goal, response: Array) -> float:
        """The best threshold for responses of two classes."""

    def _input(self, X: Any) -> Any:
        return X

    def _fit_rule(self, X: Any, goal: Goal, folds: Folds, response: Array) -> Array:
        """Choose the rule for the out-of-fold responses, and return their scores."""
        pool = goal.on(folds.tested)
        if not self._binary:
            self.offsets_ = class_offsets(pool, self._preferences(response))
            return self._preferences(response) + self.offsets_[:, None]
        strength = self._strength(take(X, folds.tested) if goal.metric.price_columns else None, response)
        if not goal.grouped:
            self.threshold_ = (
                -self._offset(pool, strength[None]) if self._derived else self._threshold(pool, strength)
            )
            return strength[None] - self.threshold_
        assert goal.amounts is not None
        members = goal.amounts[1 : 1 + len(goal.groups)] > 0
        groups = Goal(resolve("accuracy"), Target("classes", np.arange(len(members)), members), goal.weight)
        terms = _terms(strength, response[0], self._fit_groups(X, groups, folds))
        self.group_weights_, self.threshold_ = _head(pool, terms)
        return (self.group_weights_ @ terms)[None] - self.threshold_

    def _strength(self, X: Any, response: Array) -> Array:
        """Before any correction for groups."""
        metric, p = resolve(self.metric), response[0]
        if not isinstance(metric, cost) or not metric.price_columns:
            return p
        tp, fp, fn, tn = metric.prices(X, len(p))
        return p * (fn - tp) - (1 - p) * (fp - tn)

    @property
    def _derived(self) -> bool:
        """Whether the strength is something else than the model's response."""
        return bool(resolve(self.metric).price_columns) or hasattr(self, "group_weights_")

    def _preferences(self, p: Array) -> Array:
        """Log-odds or, under a cost matrix, how little each class is expected to cost."""
        metric = resolve(self.metric)
        if not isinstance(metric, cost_matrix):
            return log_odds(p, exclusive=not self.multilabel_)
        costs = metric.among(self.classes_.tolist())
        return -COST_SHARPNESS * (costs.T @ p) / (np.ptp(costs, axis=1).mean() or 1.0)

    def _offset(self, goal: Goal, scores: Array) -> float:
        """With prices, every row that promises a saving is flagged, as far as the constraints allow."""
        curve = Curve(goal, scores[0], rules.MOST_CALLS)
        if not goal.metric.price_columns:
            return -float(curve.thresholds[curve.choose()])
        cut = curve.choose(-np.abs(np.arange(len(curve.thresholds)) - curve.cut(0.0)))
        return 0.0 if cut == curve.cut(0.0) else -float(curve.thresholds[cut])

    def _move(self, offset: float) -> None:
        self.threshold_ -= offset

    def _scores(self, X: Any) -> Array:
        response = self._response(X)
        if not self._binary:
            return self._preferences(response) + self.offsets_[:, None]
        strength = self._strength(X, response)
        if hasattr(self, "group_weights_"):
            strength = self.group_weights_ @ _terms(strength, response[0], self._group_probabilities(X))
        return strength[None] - self.threshold_

    def _value(self, pool: Goal, scores: Array) -> float:
        if pool.metric.needs_probabilities:
            scores = logit(np.clip(scores + self.threshold_, 0, 1))
        return super()._value(pool, scores)

    def decision_function(self, X: Any) -> Array:
        """Above zero means ``classes_[1]``. With more classes, or labels, each has a column."""
        check_is_fitted(self)
        scores = self._scores(self._input(X))
        if not self._binary:
            return scores.T
        # A score on the threshold is negative, whichever class that is.
        return (
            scores[0] if self._orientation > 0 else np.where(scores[0] == 0, np.finfo(float).tiny, -scores[0])
        )


def class_offsets(pool: Goal, preferences: Array) -> Array:
    """Under a cost matrix the least expected cost stands, unless offsets do better on the crisp counts.

    One scale cannot suit cheap and dear mistakes alike, so the smoothed counts blur the cheap ones.
    """
    tuned = rules.choose(pool, preferences).offsets
    if not isinstance(pool.metric, cost_matrix):
        return tuned
    untuned_cost, tuned_cost = pool.evaluate(np.array([preferences, preferences + tuned[:, None]]))
    return tuned if tuned_cost < untuned_cost else np.zeros_like(tuned)


def _terms(strength: Array, p: Array, q: Array) -> Array:
    return np.vstack([strength, q[1:], p * q[1:]])


def _head(pool: Goal, terms: Array) -> tuple[Array, float]:
    """Weights of the terms, and a threshold: trained on the smoothed goal, from the unconstrained rule."""
    free = Curve(replace(pool.smoothable(), constraints=[]), terms[0])
    batch = Batch(terms.T, pool.smoothable(), Folds(np.arange(len(pool.y)), []), True, None)
    plain = np.zeros(len(terms) + 1)
    plain[[0, -1]] = 1, -free.thresholds[free.choose()]
    plain *= HEAD_SHARPNESS / rules.spread(pool, terms[0])
    curvature = batch.basis.variance / HEAD_SHARPNESS**2
    ((model, _),) = refinement.refine(batch, batch.scaled(plain[None, None]), curvature, [HEAD_PENALTY], 200)
    trained = batch.design.original(model[0, 0].astype(float))
    origin, scores = ((theta[:-1] @ terms + theta[-1])[None] for theta in (plain, trained))
    rule = rules.choose(pool, scores, origin)
    theta = plain + rule.stretch * (trained - plain)
    return theta[:-1], -float(theta[-1] + rule.offsets[0])
