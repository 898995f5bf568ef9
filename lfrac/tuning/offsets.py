"""The rule for more classes, or for labels: an offset for each one's log-odds."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from lfrac._arrays import Array
from lfrac.decisions.goals import Goal
from lfrac.tuning.smoothing import Smoothed, by_score, soft_flags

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

    That is for expected costs. One scale cannot suit cheap and dear mistakes alike, so the smoothed counts
    blur the cheap ones.
    """
    tuned = _tuned(goal, scores, max_calls)
    if not keep_if_better:
        return tuned
    before, after = goal.metric.sign * goal.of_scores(np.array([scores, scores + tuned[:, None]]))
    return tuned if after > before else np.zeros_like(tuned)


def _tuned(goal: Goal, scores: Array, max_calls: int) -> Array:
    """A common rule from the priors. Then each offset moves on the smoothed metric, a rare one least."""
    exclusive, priors = goal.target.exclusive, goal.priors
    lean = -np.log(priors) if exclusive else -logit(priors)
    common = [leaning * lean + shift for leaning, shift in product(LEANINGS, [0] if exclusive else SHIFTS)]
    if not goal.counted:
        return _probed(goal, scores, common, max_calls)
    sharpness, pull_on_one_row = SOFTNESS[goal.target.kind]
    sharp = (sharpness * scores).astype(np.float32)
    share = (goal.mass / goal.mass.sum()).astype(np.float32)
    totals = goal.totals / goal.mass.sum()

    def flags_at(offsets: Array) -> Array:
        return soft_flags(sharp + (sharpness * offsets[:, None]).astype(np.float32), exclusive)

    flagged = np.stack([goal.tables.flagged(flags_at(offsets) * share) for offsets in common], axis=1)
    values = goal.of_counts(np.concatenate([flagged, totals[:, None] - flagged]))
    best = int(np.nanargmax(goal.metric.sign * values))
    smoothed = Smoothed(goal, flagged[:, best], totals)
    pull = pull_on_one_row / np.sqrt(priors * goal.mass.sum() / goal.grains[0])

    def loss(moves: Array) -> tuple[float, Array]:
        """Times K, so that each class's part is of size one."""
        flags = flags_at(common[best] + moves)
        value, slopes = smoothed(goal.tables.flagged(flags * share)[:, None], totals[:, None])
        gradient = sharpness * by_score(flags, goal.tables.by_flag(slopes[:, 0]), exclusive) @ share
        return len(moves) * value[0] + pull @ moves**2 / 2, len(moves) * gradient + pull * moves

    options = {"maxiter": 30, "ftol": 1e-5, "gtol": 1e-3}
    moves = minimize(loss, np.zeros(len(priors)), jac=True, method="L-BFGS-B", options=options).x
    return common[best] + moves


def _probed(goal: Goal, scores: Array, common: list[Array], max_calls: int) -> Array:
    """For a black box: the best common rule, and then ever shorter steps of one offset at a time."""

    def utility(offsets: Array) -> float:
        return float(goal.metric.sign * goal.of_scores((scores + offsets[:, None])[None])[0])

    best = max(common, key=utility)
    reached = utility(best)
    steps = product((1.0, 0.5, 0.25), np.argsort(goal.priors)[::-1][: max_calls // 6], (1, -1))
    for size, flag, direction in steps:
        moved = best + direction * size * (np.arange(len(best)) == flag)
        if (value := utility(moved)) > reached:
            best, reached = moved, value
    return best
