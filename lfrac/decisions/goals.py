"""What a rule is chosen for: a metric and any constraints, bound to some rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac._arrays import Array, first_places
from lfrac.decisions.constraints import Constraint, as_list
from lfrac.decisions.dependence import find_copies, is_series
from lfrac.decisions.targets import Target
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.names import NAMED
from lfrac.metrics.tables import Tables

MAX_GROUPS = 100
MANY_COPIES = 0.1  # of a class, from which the user is told
PADDING = 0.5  # observations added to each count, so that an empty cell has a slope and an uncertainty


@dataclass(frozen=True)
class Goal:
    """Its metrics are bound to the target, and are functions of one stack of tables.

    The objective's own tables come first, and those of the ``sensitive`` groups after them. With two classes
    the very first is that of all the rows.
    """

    metric: Metric
    target: Target
    weight: Array | None = None
    constraints: tuple[Constraint, ...] = ()
    amounts: Array | None = None  # each row's, in each table
    sensitive: tuple[Any, ...] = ()  # the names of the groups of sensitive_features
    qid: Array | None = None
    units: Array | None = None  # the user's groups or queries, within which rows are not independent
    observation: Array | None = None  # the same number for a row, its copies, and its repeats in other folds
    start: float | None = None  # the flagged share from which a confidence level is best tested

    @classmethod
    def of(
        cls,
        metric: Metric,
        target: Target,
        weight: Array | None = None,
        constraint: Any = None,
        *,
        X: Any = None,
        sensitive_features: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> "Goal":
        """From a user's arguments. ``groups`` are the units of a splitter, and X holds any prices."""
        n, metric, given = target.truth.shape[1], target.bind(metric), as_list(constraint)
        metric.check(weight, qid)
        if target.kind != "binary" and (given or sensitive_features is not None):
            raise ValueError(f"Constraints need two classes, but y has {len(target.classes)} {target.kind}.")
        if given and metric.ranks:
            raise ValueError(
                f"The ranking metric {metric.name} has no threshold, so it cannot honour a constraint."
            )
        constraints = tuple(one.set_params(metric=target.bind(one.metric)) for one in given)
        amounts, names = metric.amounts(target.truth, X), ()
        if sensitive_features is not None:
            names, members = _memberships(sensitive_features, weight, n)
            amounts = np.vstack([np.ones(n) if amounts is None else amounts, members])
        queries = None if qid is None else checks.codes(qid, "qid", n)[1]
        units = queries if groups is None else checks.codes(groups, "groups", n)[1]
        goal = cls(metric, target, weight, constraints, amounts, names, queries, units)
        _check_groups(goal)
        return goal

    def with_copies(self, X: Any) -> "Goal":
        """The goal, told which of its rows are copies in X. The user's units have the last word."""
        return self if self.units is not None else replace(self, observation=find_copies(X, self.kinds()))

    def is_series(self, X: Any) -> bool:
        """Whether neighbouring observations are alike, although nobody said that they belong together."""
        kinds = replace(self, amounts=None).kinds()
        return self.units is None and is_series(X, kinds, np.flatnonzero(self.merged_mass))

    def on(self, rows: Array) -> "Goal":
        """The goal on some of its rows, which may repeat."""
        return replace(
            self,
            target=replace(self.target, truth=self.target.truth.take(rows, axis=1)),
            weight=None if self.weight is None else self.weight[rows],
            amounts=None if self.amounts is None else self.amounts[:, rows],
            qid=None if self.qid is None else self.qid[rows],
            units=None if self.units is None else self.units[rows],
            observation=self.observations[rows],
        )

    def of_groups(self) -> "Goal":
        """The goal of telling each row's sensitive group, on the same rows."""
        assert self.amounts is not None
        members = self.amounts[self.bounded_tables[1:]] > 0
        target = Target("classes", np.arange(len(members)), members)
        return Goal(
            target.bind(NAMED["accuracy"]),
            target,
            self.weight,
            units=self.units,
            observation=self.observation,
        )

    @property
    def y(self) -> Array:
        """Which rows are positive, of two classes."""
        return self.target.truth[0]

    @cached_property
    def observations(self) -> Array:
        return np.arange(len(self.y)) if self.observation is None else self.observation

    @cached_property
    def scale(self) -> float:
        """The mean weight of an observation."""
        totals = np.bincount(self.observations, self.weight)
        return float(totals.sum() / np.count_nonzero(totals))

    @cached_property
    def mass(self) -> Array:
        """The weights, scaled to sum to the number of observations: they add no evidence."""
        return (np.ones(len(self.y)) if self.weight is None else self.weight) / self.scale

    @cached_property
    def heft(self) -> Array:
        """The mass of each row's whole observation. A sum of masses has the variance Σ mass·heft."""
        return np.bincount(self.observations, self.mass)[self.observations]

    @cached_property
    def merged_mass(self) -> Array:
        """The mass, with all that of a row's copies moved to the first of them."""
        kept, merged = np.flatnonzero(self.mass), np.zeros(len(self.y))
        first = kept[first_places(self.observations[kept])]
        merged[first] = self.heft[first]
        return merged

    @cached_property
    def grains(self) -> Array:
        """The mass of one observation among each flag's positives and negatives, of shape (2, K)."""
        sides = np.array([self.target.truth, ~self.target.truth])
        masses, variances = (np.vecdot(sides, one) for one in (self.mass, self.mass * self.heft))
        return np.divide(variances, masses, out=np.ones(masses.shape), where=masses > 0)

    @cached_property
    def priors(self) -> Array:
        """The share of the rows that have each flag, kept a little off 0 and 1."""
        padding = PADDING * self.grains
        return (self.target.truth @ self.mass + padding[0]) / (self.mass.sum() + padding.sum(axis=0))

    @cached_property
    def tables(self) -> Tables:
        return Tables.of(self.target.truth, self.amounts)

    @cached_property
    def totals(self) -> Array:
        """The positives and the negatives of each table."""
        return self.tables.sides @ self.mass

    @property
    def own_tables(self) -> slice:
        """The objective's."""
        return slice(-len(self.sensitive) or None)

    @property
    def bounded_tables(self) -> list[int]:
        """The constraints': that of all the rows, and then each group's."""
        return [0, *range(-len(self.sensitive), 0)]

    @property
    def counted(self) -> bool:
        """Whether the metric is a function of the counts."""
        return isinstance(self.metric, CountMetric)

    @property
    def grouped(self) -> bool:
        return any(constraint.grouped for constraint in self.constraints)

    @property
    def confident(self) -> bool:
        return any(constraint.confidence for constraint in self.constraints)

    def kinds(self) -> Array:
        """A number for each combination of true flags and of amounts, which depends on nothing else."""
        if self.target.kind == "labels":
            traits = np.packbits(self.target.truth, axis=0)
        elif self.target.kind == "binary" and self.amounts is not None:
            traits = np.vstack([self.y, self.amounts])
        else:
            return self.target.codes()
        order, kinds = np.lexsort(traits[::-1]), np.empty(len(self.y), int)
        kinds[order] = np.cumsum(np.append(False, np.diff(traits[:, order]).any(axis=0)))
        return kinds

    def counts(self, flags: Array) -> Array:
        return self.tables.counts(flags, self.mass)

    def of_counts(self, counts: Array) -> Array:
        """The metric of counts of shape (4, ..., T)."""
        assert isinstance(self.metric, CountMetric)
        return self.metric.of_tables(counts[..., self.own_tables])

    def with_slopes(self, counts: Array) -> tuple[Array, Array]:
        """The metric of counts of shape (4, m, T), none of them zero, and its slope by each."""
        assert isinstance(self.metric, CountMetric)
        slopes = np.zeros(counts.shape)
        value, slopes[..., self.own_tables] = self.metric.with_slopes(counts[..., self.own_tables])
        return value, slopes

    def of_flags(self, flags: Array) -> Array:
        """The metric of each model's decisions."""
        if isinstance(self.metric, CountMetric):
            values = [self.of_counts(self.tables.counts(one, self.weight)) for one in flags]
            return self.metric.reported(np.array(values))
        if self.target.kind == "binary":
            return self.metric.evaluate(self.y, flags[:, 0], self.weight, self.qid)
        assert isinstance(self.metric, BlackBox)
        truth = self.target.labels()
        calls = [self.metric.apply(truth, self.target.labels(one), self.weight) for one in flags]
        return self.metric.finite(np.array(calls))

    def of_scores(self, scores: Array) -> Array:
        """The metric of each model, from scores of shape (models, K, n)."""
        if self.metric.ranks:
            return self.metric.evaluate(self.y, scores[:, 0], self.weight, self.qid)
        return self.of_flags(self.target.flags(scores))


def noting_copies(goal: Goal, X: Any) -> Goal:
    """`Goal.with_copies`, with a warning if they are many."""
    goal = goal.with_copies(X)
    if note := copies_in_words(goal):
        checks.warn(f"{note}. If the rows are independent all the same, give each its own value of groups.")
    return goal


def copies_in_words(goal: Goal) -> str:
    """Nothing, unless they are a sizeable share of some class."""
    is_copy, truth = goal.observations != np.arange(len(goal.y)), goal.target.truth
    if not is_copy.any() or not (np.vstack([truth, ~truth]) @ (is_copy - MANY_COPIES) > 0).any():
        return ""
    text = f"{is_copy.sum():,} of the {len(is_copy):,} rows are copies: they add weight, but no evidence"
    shares = truth[:, ~is_copy].mean(axis=1), truth.mean(axis=1)
    before, after = (share[np.abs(shares[1] - shares[0]).argmax()] for share in shares)
    if abs(after - before) > MANY_COPIES * before:
        return f"{text}. They take a class from {before:.1%} to the {after:.1%} that all figures assume"
    return text


def _memberships(sensitive_features: ArrayLike, weight: Array | None, n: int) -> tuple[Any, Array]:
    """The groups' names, and which rows are in each. Several columns make combined groups."""
    columns = np.asarray(sensitive_features)
    if columns.ndim == 2 and columns.shape[1] > 1:
        texts = [checks.vector(column, "sensitive_features").astype(str) for column in columns.T]
        columns = np.array([", ".join(row) for row in zip(*texts, strict=True)])
    names, group = checks.codes(columns, "sensitive_features", n)
    present = np.flatnonzero(np.bincount(group, weight))
    if not 2 <= len(present) <= MAX_GROUPS:
        raise ValueError(
            f"sensitive_features must name from 2 to {MAX_GROUPS} groups, but has {len(present):,} "
            "distinct values. Merge an id or a measurement into a few groups."
        )
    return tuple(names[present].tolist()), present[:, None] == group


def _check_groups(goal: Goal) -> None:
    for constraint in (constraint for constraint in goal.constraints if constraint.grouped):
        if not goal.sensitive:
            raise ValueError(f"{constraint!r} needs each row's group: pass sensitive_features.")
        sizes = goal.totals[:, goal.bounded_tables[1:]]
        for place in np.flatnonzero(np.isnan(constraint.metric.of_counts(np.concatenate([sizes, sizes])))):
            lacking = "negatives" if sizes[0, place] else "positives"
            raise ValueError(
                f"The group {goal.sensitive[place]!r} has no {lacking}, so its {constraint.metric.name} is "
                f"undefined, and {constraint!r} cannot be judged. Merge that group with another."
            )
