"""What a rule is chosen for: a metric and any constraints, on some rows, as functions of their tables."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.metrics.averages import TableMetric, cost_matrix
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.catalogue import F1, cost
from lfrac.metrics.constraints import Constraint, as_list
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.tables import Tables, differentiate
from lfrac.metrics.targets import Target, suited

MAX_GROUPS = 100
PADDING = 0.5  # rows added to each count, so that an empty cell has a slope and an uncertainty


@dataclass
class Goal:
    """With two classes the tables are: all rows; each of ``groups``; and, with prices, two more.

    The first of those weighs a row by its price if it is flagged, and the second by its price if it is not.
    With more classes, or labels, there is one table for each.
    """

    metric: Metric
    target: Target
    weight: Array | None = None
    constraints: list[Constraint] = field(default_factory=list)
    amounts: Array | None = None  # each row's, in each table
    groups: list[Any] = field(default_factory=list)  # of sensitive_features
    qid: Array | None = None
    units: Array | None = None  # rows of one unit are not independent
    clustered: bool = False  # whether a unit is a group of rows, and not one row that may be repeated
    start: float | None = None  # the flagged share from which a confidence level is best tested
    repeats: float = 1.0  # how often a row stands here on average: repeated folds add no evidence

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
        n = target.truth.shape[1]
        goal = cls(suited(metric, target), target, weight, as_list(constraint))
        goal.metric.check(weight, qid)
        if qid is not None:
            goal.qid = goal.units = checks.codes(qid, "qid", n)[1]
        if groups is not None:
            goal.units = checks.codes(groups, "groups", n)[1]
        goal.clustered = goal.units is not None
        if target.kind != "binary":
            if goal.constraints or sensitive_features is not None:
                raise ValueError(
                    f"Constraints need two classes, but y has {len(target.classes)} {target.kind}."
                )
            goal.amounts = goal.metric.amounts(target.truth) if isinstance(goal.metric, cost_matrix) else None
            return goal
        if goal.constraints and metric.response == "scores":
            raise ValueError(
                f"The ranking metric {metric.name} has no threshold, so it cannot honour a constraint."
            )
        amounts = [np.ones(n), *goal._memberships(sensitive_features)]
        if isinstance(metric, cost) and metric.price_columns:
            tp, fp, fn, tn = metric.prices(X, n)
            amounts += [np.where(goal.y, tp, fp), np.where(goal.y, fn, tn)]
        goal.amounts = np.array(amounts) if len(amounts) > 1 else None
        goal._check_groups()
        return goal

    def _memberships(self, sensitive_features: ArrayLike | None) -> list[Array]:
        """Set ``groups``, and return which rows are in each. Several columns make combined groups."""
        if sensitive_features is None:
            if grouped := [constraint for constraint in self.constraints if constraint.grouped]:
                raise ValueError(f"{grouped[0]!r} needs each row's group: pass sensitive_features.")
            return []
        columns = np.asarray(sensitive_features)
        if columns.ndim == 2 and columns.shape[1] > 1:
            texts = [checks.vector(column, "sensitive_features").astype(str) for column in columns.T]
            columns = np.array([", ".join(row) for row in zip(*texts, strict=True)])
        names, group = checks.codes(columns, "sensitive_features", len(self.y))
        present = np.flatnonzero(np.bincount(group, self.weight))
        if not 2 <= len(present) <= MAX_GROUPS:
            raise ValueError(
                f"sensitive_features must name from 2 to {MAX_GROUPS} groups, but has {len(present):,} "
                "distinct values. Merge an id or a measurement into a few groups."
            )
        self.groups = names[present].tolist()
        return [group == place for place in present]

    def _check_groups(self) -> None:
        for constraint in (constraint for constraint in self.constraints if constraint.grouped):
            sizes = self.totals[:, 1 : 1 + len(self.groups)]
            undefined = np.isnan(constraint.metric.of_counts(np.concatenate([sizes, sizes])))
            for place in np.flatnonzero(undefined):
                lacking = "negatives" if sizes[0, place] else "positives"
                raise ValueError(
                    f"The group {self.groups[place]!r} has no {lacking}, so its {constraint.metric.name} is "
                    f"undefined, and {constraint!r} cannot be judged. Merge that group with another."
                )

    def on(self, rows: Array) -> "Goal":
        """The goal on some of its rows, which may repeat."""
        return replace(
            self,
            target=replace(self.target, truth=self.target.truth[:, rows]),
            weight=None if self.weight is None else self.weight[rows],
            repeats=len(rows) / np.count_nonzero(np.bincount(rows)),
            amounts=None if self.amounts is None else self.amounts[:, rows],
            qid=None if self.qid is None else self.qid[rows],
            units=rows if self.units is None else self.units[rows],
        )

    @property
    def y(self) -> Array:
        """Which rows are positive, of two classes."""
        return self.target.truth[0]

    @cached_property
    def mass(self) -> Array:
        return (np.ones(len(self.y)) if self.weight is None else self.weight) / self.repeats

    @cached_property
    def priors(self) -> Array:
        """The share of the rows that have each flag, kept a little off 0 and 1."""
        return (self.target.truth @ self.mass + PADDING) / (self.mass.sum() + 2 * PADDING)

    @cached_property
    def tables(self) -> Tables:
        return Tables.of(self.target.truth, self.amounts)

    @cached_property
    def totals(self) -> Array:
        """The positives and the negatives of each table."""
        return self.tables.sides @ self.mass

    @property
    def counted(self) -> bool:
        """Whether the metric is a function of the counts."""
        return isinstance(self.metric, CountMetric)

    @property
    def grouped(self) -> bool:
        return any(constraint.grouped for constraint in self.constraints)

    def kinds(self, amounts: bool = True) -> Array:
        """A number for each combination of true flags and of amounts, which depends on nothing else."""
        if self.target.kind == "labels":
            traits = np.packbits(self.target.truth, axis=0)
        elif self.target.kind == "binary" and self.amounts is not None and amounts:
            traits = np.vstack([self.y, self.amounts])
        else:
            return self.target.codes()
        return np.unique(traits, axis=1, return_inverse=True)[1].ravel()

    def smoothable(self) -> "Goal":
        """The goal itself or, if its metric is not of the counts, the same with F1 in its place."""
        return self if self.counted else replace(self, metric=F1)

    def importance(self) -> Array | None:
        """How much each row's mistake matters, with a mean of 1; None where a threshold sees to that."""
        if self.metric.price_columns:
            assert self.amounts is not None
            stakes = np.abs(self.amounts[-2] - self.amounts[-1])
        elif self.target.exclusive:
            stakes = (1 / self.priors) @ self.target.truth
        else:
            return None
        return stakes / (np.average(stakes, weights=self.mass) or 1.0)

    def counts(self, flags: Array) -> Array:
        return self.tables.counts(flags, self.weight) / self.repeats

    def bounded(self, counts: Array) -> Array:
        """The tables that constraints see."""
        return counts[..., : 1 + len(self.groups)]

    def value(self, counts: Array) -> Array:
        """The metric of counts of shape (4, ..., T)."""
        assert isinstance(self.metric, CountMetric)
        if isinstance(self.metric, TableMetric) and self.target.kind != "binary":
            return self.metric.of_tables(counts, self.target.exclusive)
        if self.metric.price_columns:
            paid = counts[:2, ..., -2].sum(axis=0) + counts[2:, ..., -1].sum(axis=0)
            return paid / counts[..., 0].sum(axis=0)
        return self.metric.of_counts(counts[..., 0])

    def with_slopes(self, counts: Array) -> tuple[Array, Array]:
        """The metric of counts of shape (4, m, T), none of them zero, and its slope by each."""
        if isinstance(self.metric, TableMetric) and self.target.kind != "binary":
            return self.metric.with_slopes(counts, self.target.exclusive)
        return differentiate(self.value, counts)

    def of_flags(self, flags: Array) -> Array:
        """The metric of each model's decisions."""
        if isinstance(self.metric, CountMetric):
            return self.metric.reported(np.array([self.value(self.counts(one)) for one in flags]))
        assert isinstance(self.metric, BlackBox)
        truth = self.target.labels()
        calls = [self.metric.apply(truth, self.target.labels(one), self.weight) for one in flags]
        return self.metric.finite(np.array(calls))

    def evaluate(self, scores: Array) -> Array:
        """The metric of each model, from scores of shape (models, K, n)."""
        if self.target.kind == "binary" and not self.counted:
            return self.metric.evaluate(self.y, scores[:, 0], self.weight, self.qid)
        return self.of_flags(self.target.flags(scores))

    def covariance(self, flags: Array) -> Array:
        """Of the metric of each model's decisions, over new samples of the rows: by the delta method."""
        influence = np.array([self._influence(one, self.with_slopes) for one in flags])
        return self._spread(influence, self.clustered)

    def design_effect(self, flags: Array) -> float:
        """How many rows are worth one independent row, as evidence for the constraints at these decisions."""
        if not self.clustered:
            return 1.0
        effects = [1.0]
        for constraint in self.constraints:

            def with_slopes(counts: Array, bound: Constraint = constraint) -> tuple[Array, Array]:
                return differentiate(lambda nudged: bound.slack(self.bounded(nudged)), counts)

            influence = np.nan_to_num(self._influence(flags, with_slopes)[None])
            effects.append(
                self._spread(influence, True).item() / (self._spread(influence, False).item() or np.inf)
            )
        return max(effects)

    def _influence(self, flags: Array, with_slopes: Any) -> Array:
        """What each row adds to a function of the counts: its slope by each count in which the row falls."""
        slopes = with_slopes(self.counts(flags)[:, None] + PADDING * self.mass.mean().clip(max=1))[1][:, 0]
        influence = np.where(flags, self.tables.by_flag(slopes[:2]), self.tables.by_flag(slopes[2:])).sum(
            axis=0
        )
        return influence - np.average(influence, weights=self.mass)

    def _spread(self, influence: Array, clustered: bool) -> Array:
        units = np.arange(len(self.y)) if self.units is None or clustered != self.clustered else self.units
        sizes = np.bincount(units, self.mass)
        sums = np.array([np.bincount(units, self.mass * row) for row in influence])[:, sizes > 0]
        if not clustered:  # a unit is a row, and its weight is how often it was drawn
            return (sums / sizes[sizes > 0]) @ sums.T
        count = sums.shape[1]
        return sums @ sums.T * (count / (count - 1) if count > 1 else np.nan)

    def report(self, flags: Array, held_out: bool = True) -> list[dict[str, Any]]:
        """Each constraint's metric on all rows, where the group is None, and in each group."""
        counts = self.bounded(self.counts(flags))
        return [
            {
                "constraint": repr(constraint),
                "group": group,
                "rows": float(rows),
                "value": float(value) if held_out else np.nan,
            }
            for constraint in self.constraints
            for group, rows, value in zip(
                [None, *self.groups], counts.sum(axis=0), constraint.metric.of_counts(counts), strict=True
            )
        ]
