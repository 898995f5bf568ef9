"""The steps that carry a constraint over from the folds' models to the model that is returned."""

from dataclasses import replace

import numpy as np

from lfrac._arrays import Array
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import Goal
from lfrac.decisions.thresholds import Curve
from lfrac.tuning.held_out import HeldOut
from lfrac.tuning.rules import Response, Scale, feasible_rule

# Two models are alike if the fractions of each class that they flag lie within so many standard errors.
ALIKE_FOR_CONFIDENCE = 1.0
ALIKE_FOR_A_BOUND = 3.0
# No threshold can narrow a gap between groups afterwards, so the model is trained for this fraction of the
# bound.
GAP_AIMED_AT = 0.25
# Once a rule has been applied, scores of these scales are treated as those, and any others as "any".
SCALES_AFTER_A_RULE: dict[Scale, Scale] = {"margins": "log-odds", "gains": "gains"}


def are_alike(goal: Goal, own: Array, out_of_fold: Array) -> bool:
    """Tell whether a model flags about as many of its own rows as the folds' models do, in each class."""
    sizes = goal.sample.effective_sizes[:, 0]
    flagged, flagged_out_of_fold = (
        goal.counts(scores > 0)[:2, 0] / goal.sample.weight_per_observation[:, 0]
        for scores in (own, out_of_fold)
    )
    rates = (flagged_out_of_fold + 1) / (sizes + 2)
    errors = np.sqrt(sizes * rates * (1 - rates))
    tolerance = ALIKE_FOR_CONFIDENCE if goal.confident else ALIKE_FOR_A_BOUND
    return bool((np.abs(flagged - flagged_out_of_fold) <= tolerance * errors).all())


def offset_that_suits_both(goal: Goal, own: Array, out_of_fold: Array) -> float:
    """Return the least offset with which both kinds of scores meet the constraints."""
    if goal.bounds_groups:
        return 0.0  # No common offset mends a bound on groups.
    curves = [Curve(goal, scores) for scores in (own, out_of_fold)]
    thresholds = np.concatenate([[0.0], *(curve.thresholds for curve in curves)])
    allowed = np.logical_and(*(curve.feasible[curve.cut(thresholds)] for curve in curves))
    return -float(thresholds[np.where(allowed, np.abs(thresholds), np.inf).argmin()])


def without_confidence(goal: Goal) -> Goal:
    """Return the goal to train for, when rows that are set aside will test the confidence levels."""

    def plain(constraint: Constraint) -> Constraint:
        if not constraint.confidence:
            return constraint
        gap = None if constraint.max_gap is None else GAP_AIMED_AT * constraint.max_gap
        return constraint.set_params(confidence=None, max_gap=gap)

    return replace(goal, constraints=tuple(map(plain, goal.constraints)))


def tested_aside(goal: Goal, scores: Array, training: HeldOut) -> tuple[HeldOut, float]:
    """Test the goal's confidence levels on the returned model's scores of the rows that were set aside.

    ``training`` has the out-of-fold scores of the other rows, which suggest where the tests should begin.
    Return the rows aside, and the best offset that passes the tests.
    """
    suggestion = Curve(replace(training.goal, constraints=goal.constraints), training.scores[0])
    goal = replace(goal, first_tested=_safest_fraction(suggestion))
    # The scores include the rule so far, so any thresholds that the user gave move by as much.
    _, response, under_rule = training
    thresholds = response.thresholds
    if np.ndim(thresholds):
        thresholds = np.add(thresholds, under_rule[0, 0] - response.scores[0, 0])
    response = Response(scores, SCALES_AFTER_A_RULE.get(response.scale, "any"), thresholds=thresholds)
    return HeldOut(goal, response, scores), float(feasible_rule(goal, response).offsets[0])


def _safest_fraction(curve: Curve) -> float:
    """Return the flagged fraction at which the constraints have most room.

    It lies between a third and all of the fraction that the threshold of zero flags.
    """
    fractions = curve.evidence.flagged / curve.evidence.flagged[-1]
    at_zero = fractions[curve.cut(0.0)]
    is_near = (fractions >= at_zero / 3) & (fractions <= at_zero)
    return float(fractions[is_near][curve.slack(curve.evidence)[is_near].argmax()])
