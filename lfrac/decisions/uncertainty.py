"""How much a goal's values would vary over new samples of its rows, by the delta method."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lfrac._arrays import Array
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import PADDING, Goal
from lfrac.metrics.tables import differentiate


def covariance(goal: Goal, flags: Array) -> Array:
    """Of the metric of each model's decisions."""
    influence = np.array([_influence(goal, one, goal.with_slopes) for one in flags])
    return _spread(goal, influence, goal.clustered)


def design_effect(goal: Goal, flags: Array) -> float:
    """How many rows are worth one independent row, as evidence for the constraints at these decisions."""

    def slack(constraint: Constraint, counts: Array) -> Array:
        return constraint.slack(counts[..., goal.bounded_tables])

    effects = [1.0]
    for constraint in goal.constraints:
        influence = np.nan_to_num(_influence(goal, flags, partial(differentiate, partial(slack, constraint))))
        together, apart = (_spread(goal, influence[None], clustered).item() for clustered in (True, False))
        effects.append(together / (apart or np.inf))
    return max(effects)


def _influence(goal: Goal, flags: Array, with_slopes: Callable[[Array], tuple[Array, Array]]) -> Array:
    """What each row adds to a function of the counts: its slope by each count in which the row falls."""
    slopes = with_slopes(goal.counts(flags)[:, None] + PADDING * goal.mass.mean().clip(max=1))[1][:, 0]
    influence = np.where(flags, goal.tables.by_flag(slopes[:2]), goal.tables.by_flag(slopes[2:])).sum(axis=0)
    return influence - np.average(influence, weights=goal.mass)


def _spread(goal: Goal, influence: Array, clustered: bool) -> Array:
    units = np.arange(len(goal.y)) if goal.units is None or clustered != goal.clustered else goal.units
    sizes = np.bincount(units, goal.mass)
    sums = np.array([np.bincount(units, goal.mass * row) for row in influence])[:, sizes > 0]
    if not clustered:  # a unit is a row, and its weight is how often it was drawn
        return (sums / sizes[sizes > 0]) @ sums.T
    count = sums.shape[1]
    return sums @ sums.T * (count / (count - 1) if count > 1 else np.nan)


def report(goal: Goal, flags: Array, honest: bool = True) -> list[dict[str, Any]]:
    """Each constraint's metric on all rows, where the group is None, and in each group."""
    counts = goal.counts(flags)[..., goal.bounded_tables]
    return [
        {
            "constraint": repr(constraint),
            "group": group,
            "rows": float(rows),
            "value": float(value) if honest else np.nan,
        }
        for constraint in goal.constraints
        for group, rows, value in zip(
            [None, *goal.sensitive], counts.sum(axis=0), constraint.metric.of_counts(counts), strict=True
        )
    ]
