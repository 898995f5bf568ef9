"""What our own estimators share: the goal that they fit, its constraints, and what they report."""

import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac._base import Classifier, is_matrix
from lfrac.metrics import targets
from lfrac.metrics.base import Metric
from lfrac.metrics.constraints import Constraint
from lfrac.metrics.goals import Goal
from lfrac.metrics.names import resolve
from lfrac.metrics.targets import Target
from lfrac.metrics.thresholds import Curve
from lfrac.tuning.folds import Folds

# The returned model is like the folds' models if they flag the same rows, within so many standard errors.
ALIKE_FOR_CONFIDENCE = 1.0
ALIKE_FOR_A_BOUND = 3.0
GAP_AIMED_AT = 0.25  # of the bound, by a model that rows set aside must then confirm


class TunedClassifier(Classifier, ABC):
    """An estimator that chooses its rule from out-of-fold scores.

    Its *scores* have the shape (K, n) and include the rule: above zero is positive, or the highest class
    wins.
    """

    constraint: Constraint | list[Constraint] | None
    random_state: Any
    _takes_prices = True
    _checks_own_rows = False  # whether a bound without a confidence level is met on the training rows too

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._suits(Target.of_many(np.arange(3), [0, 1, 2]))
        tags.classifier_tags.multi_label = self._suits(Target.of_many(np.eye(3, dtype=bool), []))
        return tags

    def _suits(self, target: Target) -> bool:
        with suppress(ValueError):
            return not self.constraint and bool(targets.suited(resolve(self.metric), target))
        return False

    @abstractmethod
    def _train(self, X: Any, goal: Goal, folds: Folds) -> Array:
        """Fit the model and its rule on the folds' rows, and return the out-of-fold scores."""

    @abstractmethod
    def _scores(self, X: Any) -> Array:
        """The fitted model's scores."""

    @abstractmethod
    def _offset(self, goal: Goal, scores: Array) -> float:
        """What to add to these scores of two classes, for the best rule that meets the constraints."""

    @abstractmethod
    def _move(self, offset: float) -> None:
        """Add to every score."""

    def _goal(self, metric: Metric, n: int, y: Any, sample_weight: ArrayLike | None, **columns: Any) -> Goal:
        """Set ``classes_``, ``pos_label_`` and ``multilabel_``. ``columns`` go to `Goal.of`."""
        weight = checks.frequencies(sample_weight, n)
        checks.warn_unless_frequencies(weight)
        self.multilabel_ = y is not None and is_matrix(y)
        y, labels = (targets.labels_or_matrix(y, "y"), []) if self.multilabel_ else self._classes(y, n)
        if len(y) != n:
            raise ValueError(f"Inconsistent lengths: y has {len(y)} values for {n} rows.")
        if len(labels) > 2 and weight is not None:
            labels = sorted(checks.distinct(y[weight > 0]))
        if not self.multilabel_ and len(labels) <= 2:
            target = Target.of_two(self._positives(y, labels, weight))
            return Goal.of(self._between_classes(metric), target, weight, self.constraint, **columns)
        goal = Goal.of(metric, Target.of_many(y, labels), weight, self.constraint, **columns)
        if self.pos_label is not None:
            raise ValueError(
                f"pos_label is for two classes, but y has {len(goal.priors)} {goal.target.kind}."
            )
        self.classes_, self.pos_label_ = goal.target.classes, None
        return goal

    def _fit(self, X: Any, goal: Goal, folds: Folds, frozen: bool = False) -> None:
        """Train, make sure of the constraints, and report. A ``frozen`` model never saw the tested rows."""
        try:
            pool, scores = goal.on(folds.tested), self._train(X, goal, folds)
            honest = frozen or folds.held_out
            if goal.constraints:
                Curve(pool, scores[0]).require_feasible()
            if goal.constraints and not frozen:
                pool, scores = self._carry_over(X, goal, folds, scores)
            self.best_score_ = self._value(pool, scores) if honest else np.nan
            self.constraints_ = pool.report(scores > 0, honest) if goal.constraints else []
        except BaseException:
            self._forget()
            raise
        if goal.constraints and not 0 < np.count_nonzero(scores > 0) < scores.size:
            warnings.warn("The best rule that meets the constraints flags every row, or none.", stacklevel=3)

    def _value(self, pool: Goal, scores: Array) -> float:
        return float(pool.evaluate(scores[None])[0])

    def _carry_over(self, X: Any, goal: Goal, folds: Folds, scores: Array) -> tuple[Goal, Array]:
        """The constraints were met by the folds' models. Carry them over to the model that is returned.

        If it treats each class of its own rows as the folds' models do, the out-of-fold rows speak for it. If
        not, as on wide data or with trees, a confidence level is tested on rows that no fit has seen.
        """
        pool = goal.on(folds.tested)
        confident = any(constraint.confidence for constraint in goal.constraints)
        if not confident and not self._checks_own_rows:
            return pool, scores
        own = self._scores(X)[:, folds.tested]
        tolerance = ALIKE_FOR_CONFIDENCE if confident else ALIKE_FOR_A_BOUND
        if folds.held_out and _unlikeness(pool, own, scores) <= tolerance:
            offset = 0.0 if goal.grouped else _nearest_feasible(pool, own[0], scores[0])
        elif confident:
            rest, aside = folds.set_aside(goal, self.random_state)
            inner = self._train(X, replace(goal, constraints=list(map(_aim, goal.constraints))), rest)
            pool = replace(goal.on(aside), start=_safest_share(goal.on(rest.tested), inner[0]))
            scores = self._scores(X)[:, aside]
            Curve(pool, scores[0]).require_feasible()
            offset = self._offset(pool, scores)
        else:
            return pool, scores
        self._move(offset)
        return pool, scores + offset


def _unlikeness(pool: Goal, own: Array, out_of_fold: Array) -> float:
    """By how many standard errors the two differ in the share that they flag of either class."""
    totals = pool.totals[:, 0]
    flagged, flagged_out_of_fold = (pool.counts(scores > 0)[:2, 0] for scores in (own, out_of_fold))
    share = (flagged_out_of_fold + 1) / (totals + 2)
    return float(np.max(np.abs(flagged - flagged_out_of_fold) / np.sqrt(totals * share * (1 - share))))


def _nearest_feasible(pool: Goal, own: Array, out_of_fold: Array) -> float:
    """The least offset with which the model's own scores and the out-of-fold ones meet the constraints."""
    curves = [Curve(pool, scores) for scores in (own, out_of_fold)]
    thresholds = np.concatenate([[0.0], *(curve.thresholds for curve in curves)])
    allowed = np.logical_and(*(curve.feasible[curve.cut(thresholds)] for curve in curves))
    return -float(thresholds[np.where(allowed, np.abs(thresholds), np.inf).argmin()])


def _safest_share(pool: Goal, scores: Array) -> float:
    """Where the constraints have most room, from a third to all of the share that ``scores > 0`` flags."""
    curve = Curve(pool, scores)
    shares = curve.counts[:2].sum(axis=0) / pool.mass.sum()
    chosen = shares[curve.cut(0.0)]
    near = (shares >= chosen / 3) & (shares <= chosen)
    return float(shares[near][curve.slack(curve.evidence)[near].argmax()])


def _aim(constraint: Constraint) -> Constraint:
    """What to train for, before rows set aside decide. A threshold can mend any bound but one on a gap."""
    if not constraint.confidence:
        return constraint
    gap = None if constraint.max_gap is None else GAP_AIMED_AT * constraint.max_gap
    return clone(constraint).set_params(confidence=None, max_gap=gap)
