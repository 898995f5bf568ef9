"""How much a goal's values would vary over new samples of its rows, by the delta method."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lfrac import _checks as checks
from lfrac._arrays import Array, blocks
from lfrac.decisions.constraints import Constraint, Evidence
from lfrac.decisions.goals import PADDING, Goal
from lfrac.metrics.tables import differentiate

DRAWS = 500  # of the groups' true values
ENOUGH = 0.05  # a group's bound counts as shown if two standard errors reach no further than this beyond it


def covariance(goal: Goal, flags: Array) -> Array:
    """Of the metric of each model's decisions."""
    return _spread(goal, np.array([_influence(goal, one, goal.with_slopes) for one in flags]), goal.units)


def cell_grains(counts: Array, variances: Array) -> Array:
    """The mass of one observation in each count. Each has one more of its class, as it may be empty."""
    masses, spreads = (cells + cells[[2, 3, 0, 1]] for cells in (counts, variances))
    typical = np.divide(spreads, masses, out=np.ones(masses.shape), where=masses > 0)
    return (variances + typical**2) / (counts + typical)


def design_effect(goal: Goal, flags: Array) -> float:
    """How many observations are worth one independent one, as evidence for the constraints at these flags."""

    def slack(constraint: Constraint, counts: Array) -> Array:
        return constraint.slack(Evidence(counts[..., goal.bounded_tables], np.ones(1)))

    effects = [1.0]
    for constraint in goal.constraints if goal.units is not None else ():
        influence = np.nan_to_num(_influence(goal, flags, partial(differentiate, partial(slack, constraint))))
        together, apart = (_spread(goal, influence[None], units).item() for units in (goal.units, None))
        effects.append(together / (apart or np.inf))
    return max(effects)


def _influence(goal: Goal, flags: Array, with_slopes: Callable[[Array], tuple[Array, Array]]) -> Array:
    """What each row adds to a function of the counts: its slope by each count in which the row falls."""
    slopes = with_slopes((goal.counts(flags) + PADDING * np.tile(goal.grains, (2, 1)))[:, None])[1][:, 0]
    influence = np.where(flags, goal.tables.by_flag(slopes[:2]), goal.tables.by_flag(slopes[2:])).sum(axis=0)
    return influence - np.average(influence, weights=goal.mass)


def _spread(goal: Goal, influence: Array, units: Array | None) -> Array:
    """Over new samples of the units or, without any, of the observations."""
    sums = np.array(
        [np.bincount(goal.observations if units is None else units, goal.mass * row) for row in influence]
    )
    if units is None:
        return sums @ sums.T
    count = np.count_nonzero(np.bincount(units, goal.mass))
    return sums @ sums.T * (count / (count - 1) if count > 1 else np.nan)


def report(goal: Goal, flags: Array, chosen: Array | None = None) -> list[dict[str, Any]]:
    """Each constraint's metric and its standard error: on all rows, where the group is None, and in each.

    If these rows chose a rule, ``chosen`` are its flags, and ``flags`` those of the rules that spared them.
    """
    counts, variances, rows = (
        goal.tables.counts(flags, mass)[..., goal.bounded_tables]
        for mass in (goal.mass, goal.mass * goal.heft, 1.0 * (goal.merged_mass > 0))
    )
    evidence = Evidence(counts, design_effect(goal, flags) * cell_grains(counts, variances))
    records = []
    for constraint in goal.constraints:
        values, errors = constraint.metric.of_counts(counts), evidence.errors(constraint.metric, PADDING)
        gap = {}
        if constraint.max_gap is not None and chosen is not None:
            closed = constraint.metric.of_counts(goal.counts(chosen)[..., goal.bounded_tables[1:]])
            values[1:], error = _widened(values[1:], errors[1:], closed)
            values = values if constraint.metric.proportion() is None else values.clip(0, 1)
            gap = {"gap": float(np.ptp(values[1:])), "gap_error": error}
        for place, group in enumerate([None, *goal.sensitive]):
            about = {"constraint": repr(constraint), "group": group, "rows": float(rows[:, place].sum())}
            records.append(
                about | {"value": float(values[place]), "standard_error": float(errors[place])} | gap
            )
    return records


def _widened(values: Array, errors: Array, closed: Array) -> tuple[Array, float]:
    """The groups' values, spread as far as the true ones are expected to be; and the error of that gap.

    A rule that closes a gap fits each group's noise. Cross-fitting does not show that, since what one part of
    the rows has too much, the rules of the other parts take away. The true values lie around the ``closed``
    ones, by their errors. So each value is moved outwards by the same share of its error (Louis 1984).
    """
    gaps = np.ptp(closed + errors * np.random.default_rng(0).standard_normal((DRAWS, len(values))), axis=1)
    outwards = errors * np.where(np.argsort(np.argsort(values)) < len(values) / 2, -1, 1)
    shares = np.linspace(0, 4, 41)
    share = np.interp(gaps.mean(), np.ptp(values + shares[:, None] * outwards, axis=1), shares)
    return values + np.nan_to_num(share * outwards), float(gaps.std())


def warn_of_unshown_bounds(goal: Goal, records: list[dict[str, Any]]) -> None:
    """Warn of groups that are too small to show their bound. One with a confidence level has been shown."""
    for constraint, part in zip(goal.constraints, blocks(len(records), 1 + len(goal.sensitive)), strict=True):
        if constraint.confidence or not constraint.grouped:
            continue
        groups = records[part][1:]
        values, errors = (np.array([one[key] for one in groups]) for key in ("value", "standard_error"))
        allowed = np.full(len(groups), np.inf if constraint.max_gap is None else constraint.max_gap)
        if constraint.per_group and constraint.at_least is not None:
            allowed = np.minimum(allowed, ENOUGH + np.maximum(values - constraint.at_least, 0))
        if constraint.per_group and constraint.at_most is not None:
            allowed = np.minimum(allowed, ENOUGH + np.maximum(constraint.at_most - values, 0))
        is_small = ~(2 * errors <= allowed)
        if (
            constraint.max_gap is not None
            and groups[0]["gap"] + 2 * groups[0]["gap_error"] > 2 * constraint.max_gap
        ):
            is_small[errors.argmax()] = True  # the gap may well be twice its bound
        if len(small := np.flatnonzero(is_small)):
            names = checks.listing(groups[place]["group"] for place in small[np.argsort(-errors[small])])
            checks.warn(
                f"Too few rows to show {constraint!r} in the group{'s' * (len(small) > 1)} {names}: "
                f"the standard error is up to {errors[small].max():.2g}. Merge groups, or add rows."
            )
