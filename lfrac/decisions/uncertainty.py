"""How much a goal's values would vary over new samples, by the delta method, and the report of that."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from lfrac import _checks as checks
from lfrac._arrays import Array, blocks
from lfrac.decisions.constraints import Constraint, Evidence
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import PADDING, Sample
from lfrac.metrics.tables import differentiate

DRAWS = 500  # So many draws of the groups' true values give the gap to expect.
ENOUGH = 0.05  # A group's bound counts as shown if two standard errors reach no further than this beyond it.


def covariance(goal: Goal, flags: Array) -> Array:
    """Return the covariance, over new samples, of the metric of each model's decisions."""
    influences = np.array([_influence(goal, one, goal.with_slopes) for one in flags])
    return _covariance_of_sums(influences, goal.sample, goal.sample.clusters)


def evidence_of(counts: Array, variances: Array) -> Evidence:
    """Find the weight of one observation in each count, from the counts and their variances.

    A count may be empty, so each is given one more observation, of the weight that is typical of its class.
    """
    same_class = [2, 3, 0, 1]  # TP and FN are the positives, and FP and TN the negatives.
    totals, squares = counts + counts[same_class], variances + variances[same_class]
    typical = np.divide(squares, totals, out=np.ones(totals.shape), where=totals > 0)
    return Evidence(counts, (variances + typical**2) / (counts + typical))


def design_effect(goal: Goal, flags: Array, for_limits: bool = True) -> float:
    """Return how many clustered observations are worth one independent one, for the constraints.

    The effect is itself estimated from the clusters. So ``for_limits`` of confidence it is raised, as far as
    Student's quantile exceeds the normal one.
    """

    def slack(constraint: Constraint, counts: Array) -> Array:
        return constraint.slack(Evidence(counts[..., goal.constraint_tables], np.ones(1)))

    sample, effects = goal.sample, [1.0]
    for constraint in goal.constraints if sample.is_clustered else ():
        influence = np.nan_to_num(_influence(goal, flags, partial(differentiate, partial(slack, constraint))))
        clustered = _covariance_of_sums(influence[None], sample, sample.clusters).item()
        independent = _covariance_of_sums(influence[None], sample, sample.observations).item()
        effect = np.fmax(clustered / (independent or np.inf), 1)
        # A cluster counts for the degrees of freedom by its part of the variance (Satterthwaite 1946).
        parts = np.bincount(sample.clusters, sample.squared_weight * influence**2) + 1e-100
        degrees = max(parts.sum() ** 2 / (parts @ parts) - 1, 0.1)
        level = max(constraint.level, 0.75)  # At one half, both quantiles are zero.
        effects.append(effect * (stdtrit(degrees, level) / ndtri(level)) ** 2 if for_limits else effect)
    return float(max(effects))


def _influence(goal: Goal, flags: Array, with_slopes: Callable[[Array], tuple[Array, Array]]) -> Array:
    """Return what each row adds to a function of the counts, to first order."""
    padded = goal.counts(flags) + PADDING * np.tile(goal.sample.weight_per_observation, (2, 1))
    slopes = with_slopes(padded[:, None])[1][:, 0]
    if_flagged, if_not = goal.tables.by_flag(slopes[:2]), goal.tables.by_flag(slopes[2:])
    influence = np.where(flags, if_flagged, if_not).sum(axis=0)
    return influence - np.average(influence, weights=goal.sample.normalised_weight)


def _covariance_of_sums(influences: Array, sample: Sample, clusters: Array) -> Array:
    """Return the covariance of the weighted sums of the influences, if these clusters are independent."""
    sums = np.array([np.bincount(clusters, sample.normalised_weight * one) for one in influences])
    n_clusters = np.count_nonzero(np.bincount(clusters, sample.normalised_weight))
    return sums @ sums.T * (n_clusters / (n_clusters - 1) if n_clusters > 1 else np.nan)


def report(goal: Goal, flags: Array, chosen: Array | None = None) -> list[dict[str, Any]]:
    """Return a record of each constraint on all rows, where the group is None, and one for each group.

    If these rows chose a rule, ``chosen`` are its decisions, and ``flags`` are those of cross-fitted rules.
    """
    if not goal.constraints:
        return []
    sample, tables = goal.sample, goal.constraint_tables

    def evidence_at(flags: Array, for_limits: bool) -> Evidence:
        variances = goal.tables.counts(flags, sample.squared_weight)
        evidence = evidence_of(goal.counts(flags)[..., tables], variances[..., tables])
        return evidence.diluted(design_effect(goal, flags, for_limits))

    # The rows of an observation together count as one.
    fractions = sample.normalised_weight / np.maximum(sample.observation_weight, 1e-300)
    n_observations = (goal.tables.sides @ fractions).sum(axis=0)[tables].round()
    evidence, records = evidence_at(flags, for_limits=False), []
    for constraint in goal.constraints:
        values = constraint.metric.of_counts(evidence.counts)
        errors = evidence.errors(constraint.metric, PADDING)
        # A confidence level was tested on the chosen rule, and its limit is the result of that test.
        tested = chosen if chosen is not None and constraint.confidence else flags
        limits = constraint.limits(evidence_at(tested, for_limits=True))
        gap = {}
        if constraint.max_gap is not None and chosen is not None:
            closed = constraint.metric.of_counts(goal.counts(chosen)[..., tables[1:]])
            values[1:], gap_error = _spread_apart(values[1:], errors[1:], closed)
            values = values if constraint.metric.proportion() is None else values.clip(0, 1)
            gap = {"gap": float(np.ptp(values[1:])), "gap_error": gap_error}
        for place, group in enumerate([None, *goal.sensitive]):
            figures = {"rows": n_observations, "value": values, "standard_error": errors, "limit": limits}
            own = {name: float(figure[place]) for name, figure in figures.items()}
            records.append({"constraint": repr(constraint), "group": group} | own | gap)
    return records


def subject(record: dict[str, Any]) -> str:
    """Say which constraint a record of `report` is about, and in which group."""
    where = "" if record["group"] is None else f" in the group {record['group']!r}"
    return f"{record['constraint']}{where}"


def without_figures(record: dict[str, Any]) -> dict[str, Any]:
    """Return a record of `report` with NaN for every estimate."""
    return {key: value if key in ("constraint", "group", "rows") else np.nan for key, value in record.items()}


def _spread_apart(values: Array, errors: Array, closed: Array) -> tuple[Array, float]:
    """Spread the groups' values as far as the true ones are expected to lie, and give the error of that gap.

    A rule that closes a gap fits each group's noise. Cross-fitting does not show that, since what one part of
    the rows has too much, the rules of the other parts take away. The true values lie around the ``closed``
    ones, by their errors. So each value is moved outwards by the same multiple of its error (Louis 1984).
    """
    true_values = closed + errors * np.random.default_rng(0).standard_normal((DRAWS, len(values)))
    true_gaps = np.ptp(true_values, axis=1)
    is_low = np.argsort(np.argsort(values)) < len(values) / 2
    outwards = np.where(is_low, -errors, errors)
    multiples = np.linspace(0, 4, 41)
    gaps = np.ptp(values + multiples[:, None] * outwards, axis=1)
    multiple = np.interp(true_gaps.mean(), gaps, multiples)
    return values + np.nan_to_num(multiple * outwards), float(true_gaps.std())


def warn_of_small_groups(goal: Goal, records: list[dict[str, Any]]) -> None:
    """Warn of groups that are too small to show their bound. One with a confidence level has been shown."""
    for constraint, part in zip(goal.constraints, blocks(len(records), 1 + len(goal.sensitive)), strict=True):
        if constraint.confidence or not constraint.grouped:
            continue
        groups = records[part][1:]
        values, errors = (np.array([one[key] for one in groups]) for key in ("value", "standard_error"))
        is_small = np.zeros(len(groups), bool)
        if constraint.per_group:
            room = np.minimum(*constraint.room_within_bounds(values)).clip(0)
            is_small |= ~(2 * errors <= ENOUGH + room)
        if constraint.max_gap is not None:
            # A gap is a difference of two values, so its error is the larger by the root of two.
            is_small |= ~(2 * np.sqrt(2) * errors <= constraint.max_gap)
            may_be_double = groups[0]["gap"] + 2 * groups[0]["gap_error"] > 2 * constraint.max_gap
            is_small[errors.argmax()] |= may_be_double
        if len(small := np.flatnonzero(is_small)):
            names = checks.listing(groups[place]["group"] for place in small[np.argsort(-errors[small])])
            checks.warn(
                f"Too few rows to show {constraint!r} in the group{'s' * (len(small) > 1)} {names}: "
                f"the standard error is up to {errors[small].max():.2g}. Merge groups, or add rows."
            )
