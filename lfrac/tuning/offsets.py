"""The rule for more classes, or for labels: an offset for each one's log-odds."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from lfrac._arrays import Array
from lfrac.decisions.goals import Goal
from lfrac.tuning.fitting import log_odds
from lfrac.tuning.smoothing import SmoothedScores

LEANINGS = (0.0, 0.25, 0.5, 0.75, 1.0)  # a common rule undoes this much of the log prior
SHIFTS = (-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0)  # and, for labels, adds one of these


class Softness(NamedTuple):
    """How offsets are tuned: a row counts as flagged by σ(sharpness·f), and the common rule pulls."""

    sharpness: float
    pull: float  # for a class of one row; it weakens with the square root of the rows


# Labels are often far rarer than classes. Their many negatives would swamp soft counts.
SOFTNESS = {"classes": Softness(3.0, 0.05), "labels": Softness(6.0, 0.3)}


def class_offsets(goal: Goal, scores: Array, max_calls: int, keep_if_better: bool) -> Array:
    """With ``keep_if_better`` the scores stand as they are, unless offsets do better on the crisp counts.

    That is for expected costs. One scale cannot suit cheap and expensive mistakes alike, so the smoothed
    counts blur the cheap ones.
    """
    tuned = _tuned(goal, scores, max_calls)
    if not keep_if_better:
        return tuned
    before, after = goal.metric.sign * goal.of_scores(np.array([scores, scores + tuned[:, None]]))
    return tuned if after > before else np.zeros_like(tuned)


def _tuned(goal: Goal, scores: Array, max_calls: int) -> Array:
    """A common rule from the priors. Then each offset moves on the smoothed metric, a rare one least."""
    exclusive, is_present = goal.target.exclusive, goal.target.truth.any(axis=1)
    # These rows cannot speak for a class that they lack, so it is treated as the commonest one is.
    priors = np.where(is_present, goal.sample.priors, goal.sample.priors.max())
    lean = -log_odds(priors, exclusive, least=0)
    common = [leaning * lean + shift for leaning, shift in product(LEANINGS, [0] if exclusive else SHIFTS)]
    if not goal.metric.uses_counts:
        return _probed(goal, scores, common, max_calls)
    sharpness, pull_on_one_row = SOFTNESS[goal.target.kind]

    def moved(offsets: Array) -> Array:
        return sharpness * (scores + offsets[:, None])

    smoothed = SmoothedScores(goal, moved(common[0]))
    flagged = np.stack([smoothed.flagged(moved(offsets))[1] for offsets in common], axis=1)
    values = goal.of_counts(np.concatenate([flagged, smoothed.totals[:, None] - flagged]))
    start = common[np.nanargmax(goal.metric.sign * values)]
    smoothed = SmoothedScores(goal, moved(start))
    sizes = priors * goal.sample.normalised_weight.sum() / goal.sample.weight_per_observation[0]
    pull = pull_on_one_row / np.sqrt(sizes)

    def loss(moves: Array) -> tuple[float, Array]:
        """Return the loss times the number of classes, so that each class's part is of size one."""
        value, by_score = smoothed(moved(start + moves))
        gradient = sharpness * by_score.sum(axis=1)
        return len(moves) * value + pull @ moves**2 / 2, len(moves) * gradient + pull * moves

    options = {"maxiter": 30, "ftol": 1e-5, "gtol": 1e-3}
    moves = minimize(loss, np.zeros(len(priors)), jac=True, method="L-BFGS-B", options=options).x
    return start + moves


def _probed(goal: Goal, scores: Array, common: list[Array], max_calls: int) -> Array:
    """For a black box: the best common rule, and then ever shorter steps of one offset at a time."""

    def utility(offsets: Array) -> float:
        return float(goal.metric.sign * goal.of_scores((scores + offsets[:, None])[None])[0])

    best = max(common, key=utility)
    reached = utility(best)
    steps = product((1.0, 0.5, 0.25), np.argsort(goal.sample.priors)[::-1][: max_calls // 6], (1, -1))
    for size, flag, direction in steps:
        moved = best + direction * size * (np.arange(len(best)) == flag)
        if (value := utility(moved)) > reached:
            best, reached = moved, value
    return best
