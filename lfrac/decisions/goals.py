"""What a rule is chosen for: a metric and any constraints, on a sample."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac._arrays import Array, on_rows, ones_if_none
from lfrac.decisions.constraints import Constraint, as_list
from lfrac.decisions.sample import Sample
from lfrac.decisions.targets import Target
from lfrac.metrics.base import Metric
from lfrac.metrics.names import NAMED
from lfrac.metrics.tables import Tables

MAX_GROUPS = 100
IMPOSSIBLE = -30.0  # as log-odds


@dataclass(frozen=True)
class Goal:
    """The metric and the constraints are functions of one stack of confusion matrices, here called tables.

    The metric's own tables come first, and one for each ``sensitive`` group after them. With two classes the
    very first table counts all rows alike.
    """

    metric: Metric
    sample: Sample
    constraints: tuple[Constraint, ...] = ()
    amounts: Array | None = None  # what each row adds to each table, if that is not 1
    sensitive: tuple[Any, ...] = ()  # the names of the groups of sensitive_features
    first_tested: float | None = None  # the flagged fraction at which a confidence level is first tested
    is_learnt: Array | None = None  # of held-out rows, whether each one's model had learnt its class

    @classmethod
    def of(
        cls,
        metric: Metric,
        sample: Sample,
        constraint: Any = None,
        *,
        X: Any = None,
        prices: Any = None,
        sensitive_features: ArrayLike | None = None,
    ) -> "Goal":
        """Check a user's arguments. The prices that the metric names are columns of X or of ``prices``."""
        target, given = sample.target, as_list(constraint)
        metric = target.bind(metric)
        metric.check(sample.weight, sample.qid)
        if target.kind != "binary" and (given or sensitive_features is not None):
            raise ValueError(f"Constraints need two classes, but y has {len(target.classes)} {target.kind}.")
        if given and metric.ranks:
            raise ValueError(
                f"The ranking metric {metric.name} has no threshold, so it cannot honour a constraint."
            )
        constraints = tuple(one.set_params(metric=target.bind(one.metric)) for one in given)
        amounts = metric.amounts(target.truth, metric.price_columns(X, prices, len(sample)))
        names = ()
        if sensitive_features is not None:
            names, members = _memberships(sensitive_features, sample)
            amounts = np.vstack([ones_if_none(amounts, len(sample)), members])
        goal = cls(metric, sample, constraints, amounts, names)
        _check_groups(goal)
        return goal

    @classmethod
    def of_labels(cls, sample: Sample) -> "Goal":
        """Return a goal for a model that only has to learn the sample's labels, by the log loss."""
        return cls(sample.target.bind(NAMED["accuracy"]), sample)

    def on(self, rows: Array) -> "Goal":
        """Return the goal on some of its rows, which may repeat."""
        amounts, is_learnt = on_rows(self.amounts, rows), on_rows(self.is_learnt, rows)
        return replace(self, sample=self.sample.on(rows), amounts=amounts, is_learnt=is_learnt)

    def on_learnt_rows(self, scores: Array) -> tuple["Goal", Array]:
        """Return the goal and the scores without the rows of a class that their model had hardly seen.

        Its mistakes there say nothing of the returned model, which learns from all rows.
        """
        if self.is_learnt is None:
            return self, scores
        goal = self.on(np.flatnonzero(self.is_learnt))
        # A class that has no row left is ruled out, or else a fit to these rows would learn to suppress it.
        is_present = goal.target.truth.any(axis=1, keepdims=True)
        return goal, np.where(is_present, scores[..., self.is_learnt], IMPOSSIBLE)

    @property
    def target(self) -> Target:
        return self.sample.target

    @property
    def y(self) -> Array:
        """With two classes, this marks the positive rows."""
        return self.target.truth[0]

    @property
    def bounds_groups(self) -> bool:
        """Whether some constraint speaks of the sensitive groups."""
        return any(constraint.grouped for constraint in self.constraints)

    @property
    def confident(self) -> bool:
        """Whether some constraint has a confidence level."""
        return any(constraint.confidence for constraint in self.constraints)

    @cached_property
    def tables(self) -> Tables:
        return Tables.of(self.target.truth, self.amounts)

    @cached_property
    def totals(self) -> Array:
        """These are the positives and the negatives of each table."""
        return self.tables.sides @ self.sample.normalised_weight

    @property
    def metric_tables(self) -> slice:
        """These tables are the metric's."""
        return slice(-len(self.sensitive) if self.sensitive else None)

    @property
    def constraint_tables(self) -> list[int]:
        """These tables are the constraints': that of all rows, and then each group's."""
        return [0, *range(-len(self.sensitive), 0)]

    def strata(self) -> Array:
        """Number the rows so that those which add the same to every table get the same number."""
        return self.target.label_codes(self.amounts if self.target.kind == "binary" else None)

    def counts(self, flags: Array) -> Array:
        """Count the outcomes of these decisions in each table."""
        return self.tables.counts(flags, self.sample.normalised_weight)

    def of_counts(self, counts: Array) -> Array:
        """Return the metric of counts of shape (4, ..., T)."""
        return self.metric.of_tables(counts[..., self.metric_tables])

    def with_slopes(self, counts: Array) -> tuple[Array, Array]:
        """Return the metric of counts of shape (4, m, T), none of them zero, and its slope by each."""
        slopes = np.zeros(counts.shape)
        value, slopes[..., self.metric_tables] = self.metric.with_slopes(counts[..., self.metric_tables])
        return value, slopes

    def of_flags(self, flags: Array) -> Array:
        """Return the metric of each model's decisions, which have the shape (models, K, n)."""
        weight = self.sample.weight
        values: list[Any]
        if self.metric.uses_counts:
            values = [self.of_counts(self.tables.counts(one, weight)) for one in flags]
        elif self.target.kind == "binary":
            values = [self.metric.call(self.y, one[0], weight, self.sample.qid) for one in flags]
        else:
            values = [
                self.metric.apply(self.target.labels(), self.target.labels(one), weight) for one in flags
            ]
        return self.metric.reported(np.array(values))

    def of_scores(self, scores: Array) -> Array:
        """Return the metric of each model's scores, which have the shape (models, K, n)."""
        if self.metric.ranks:
            return self.metric.evaluate(self.y, scores[:, 0], self.sample.weight, self.sample.qid)
        return self.of_flags(self.target.flags(scores))


def group_membership_goal(goal: Goal) -> Goal:
    """Return the goal of predicting each row's sensitive group."""
    assert goal.amounts is not None
    members = goal.amounts[goal.constraint_tables[1:]] > 0
    return Goal.of_labels(replace(goal.sample, target=Target("classes", np.arange(len(members)), members)))


def cost_sensitive_goal(goal: Goal) -> Goal:
    """Turn a goal with a price for each row into a weighted classification that has the same best rule.

    A row is positive if flagging it would have paid, and weighs as much as the wrong decision would have
    cost. So a classifier learns from prices that it will not be given when it predicts (Zadrozny et al.
    2003).
    """
    stakes = goal.metric.stakes(goal.amounts)
    pays = stakes > 0
    truth = pays if np.ptp(1 * pays[goal.sample.rows]) else goal.y  # No model can learn from one class.
    sizes = np.abs(stakes) / (np.abs(stakes).mean() or 1.0)
    weight = goal.sample.normalised_weight * (sizes + 1e-9)  # Each row of a fold must keep some weight.
    return Goal.of_labels(replace(goal.sample, target=goal.target.having(truth[None]), weight=weight))


def _memberships(sensitive_features: ArrayLike, sample: Sample) -> tuple[Any, Array]:
    """Return the groups' names, and which rows are in each. Several columns make combined groups."""
    columns = np.asarray(sensitive_features)
    if columns.ndim == 2 and columns.shape[1] > 1:
        texts = [checks.vector(column, "sensitive_features").astype(str) for column in columns.T]
        columns = np.array([", ".join(row) for row in zip(*texts, strict=True)])
    names, group = checks.codes(columns, "sensitive_features", len(sample))
    present = np.unique(group[sample.rows])
    if not 2 <= len(present) <= MAX_GROUPS:
        raise ValueError(
            f"sensitive_features must name from 2 to {MAX_GROUPS} groups, but has {len(present):,} "
            "distinct values. Merge an id or a measurement into a few groups."
        )
    return tuple(names[present].tolist()), present[:, None] == group


def _check_groups(goal: Goal) -> None:
    """Refuse a constraint on groups if there are none, or if its metric is undefined in one."""
    for constraint in (constraint for constraint in goal.constraints if constraint.grouped):
        if not goal.sensitive:
            raise ValueError(f"{constraint!r} needs each row's group: pass sensitive_features.")
        sizes = goal.totals[:, goal.constraint_tables[1:]]
        is_undefined = np.isnan(constraint.metric.of_counts(np.concatenate([sizes, sizes])))
        for place in np.flatnonzero(is_undefined):
            lacking = "negatives" if sizes[0, place] else "positives"
            raise ValueError(
                f"The group {goal.sensitive[place]!r} has no {lacking}, so its {constraint.metric.name} is "
                f"undefined, and {constraint!r} cannot be judged. Merge that group with another."
            )
