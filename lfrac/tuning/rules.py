"""The one place that chooses a rule from held-out scores: a threshold, or an offset for each class."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from lfrac._arrays import Array
from lfrac.metrics.goals import Goal
from lfrac.metrics.thresholds import Curve, ranking_threshold
from lfrac.tuning.smoothing import Smoothed, by_score, soft_flags

MOST_CALLS = 200  # of a black box, for one rule
WIDTH_POWER = -0.3  # the smoothing narrows so with the rows of the rarer class
BINS_IN_A_WIDTH, KERNEL_WIDTHS = 4, 12
MOST_BINS = 2**13  # on either side of the median; what lies beyond is an outlier
LEANINGS = (0.0, 0.25, 0.5, 0.75, 1.0)  # a common rule undoes this much of the log prior
SHIFTS = (-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0)  # and, for labels, adds one of these
STRETCHES = (*np.linspace(0.85, 1.15, 13), 0.8, 1.2, 0.7, 1.35, 0.55, 1.5, 0.4, 0.2, 2.0)


class Softness(NamedTuple):
    """How offsets are tuned: a row counts as flagged by σ(sharpness·f), and the common rule pulls."""

    sharpness: float
    pull: float  # for a class of one row; it weakens with the square root of the rows


# Labels are often far rarer than classes. Their many negatives would swamp soft counts.
SOFTNESS = {"classes": Softness(3.0, 0.05), "labels": Softness(6.0, 0.3)}


class Rule(NamedTuple):
    """Flag by ``origin + stretch·(scores - origin) + offsets``; the origin is an unconstrained model."""

    offsets: Array
    stretch: float = 1.0
    feasible: bool = True


def choose(goal: Goal, scores: Array, origin: Array | None = None) -> Rule:
    """The rule for scores of shape (K, n), on the scale of log-odds."""
    if goal.target.kind != "binary":
        return Rule(_offsets(goal, scores))
    if goal.metric.response == "scores":
        return Rule(-np.array([ranking_threshold(goal.metric, goal.y, scores[0], goal.weight, goal.qid)]))
    if goal.counted and not goal.constraints:
        thresholds, utility = _smoothed_utility(goal, scores[0])
        tied = np.flatnonzero(utility >= utility.max() - 1e-12 * abs(utility.max()))
        return Rule(-thresholds[[tied[len(tied) // 2]]])
    if origin is None or not goal.grouped:
        return _constrained(goal, scores[0], 1.0)[1]
    # No threshold closes a gap between groups, but a longer or shorter move away from the origin does.
    tried = [
        _constrained(goal, origin[0] + stretch * (scores[0] - origin[0]), stretch) for stretch in STRETCHES
    ]
    return max(tried, key=lambda found: (found[1].feasible, found[0]))[1]


def _constrained(goal: Goal, scores: Array, stretch: float) -> tuple[float, Rule]:
    """The crisp counts decide which cut-offs meet the constraints. The smoothed metric picks one."""
    curve = Curve(goal, scores, MOST_CALLS)
    if goal.counted:
        utility = np.interp(curve.thresholds, *_smoothed_utility(goal, scores))
    else:
        utility = goal.metric.sign * curve.value
    cut = curve.choose(utility)
    return float(utility[cut]), Rule(-curve.threshold([cut]), stretch, bool(curve.feasible[cut]))


def _smoothed_utility(goal: Goal, scores: Array) -> tuple[Array, Array]:
    """Rising thresholds t, and the utility of each when a row counts as flagged by σ((f - t)/width).

    The scores are binned, so that all thresholds cost one convolution.
    """
    median, deviation = bulk(goal, scores)
    width = max(goal.totals[:, 0].min(), 1) ** WIDTH_POWER * min(deviation, 1)
    step, reach = width / BINS_IN_A_WIDTH, BINS_IN_A_WIDTH * KERNEL_WIDTHS
    centre = np.rint(median / step)
    bins = (np.rint(scores / step) - centre).clip(-MOST_BINS, MOST_BINS).astype(int)
    low = bins.min()
    kernel = np.diff(expit((np.arange(-reach, reach + 2) - 0.5) / BINS_IN_A_WIDTH))
    sides = goal.tables.sides.reshape(-1, len(scores))
    blurred = np.array([np.convolve(np.bincount(bins - low, goal.mass * side), kernel) for side in sides])
    below = np.cumsum(blurred, axis=1).reshape(2, -1, blurred.shape[1]).swapaxes(1, 2)
    utility = goal.metric.sign * goal.value(np.concatenate([below[:, -1:] - below, below]))
    thresholds = step * (centre + low - reach + 0.5 + np.arange(len(utility)))
    return thresholds, np.where(np.isnan(utility), np.nanmin(utility), utility)


def bulk(goal: Goal, scores: Array) -> tuple[float, float]:
    """The median of the scores, and the standard deviation that their quartiles suggest."""
    low, median, high = np.quantile(scores, [0.25, 0.5, 0.75], weights=goal.weight, method="inverted_cdf")
    tied = high - low < 1e-6 * (1 + abs(median))  # most rows are alike, and the others decide
    return float(median), spread(goal, scores) if tied else float(high - low) / 1.349


def spread(goal: Goal, scores: Array) -> float:
    """The standard deviation of the scores, in which an outlier counts for little."""
    if scores.ndim == 2 and goal.target.exclusive:
        scores = scores - scores.mean(axis=0)
    share = goal.mass / goal.mass.sum()
    deviations = np.abs(scores - (scores @ share)[..., None])
    return float(np.mean(deviations @ share)) * np.sqrt(np.pi / 2) + 1e-6


def constant_offset(goal: Goal, scores: Array) -> float:
    """0 or, if flagging every row or none is as good as ``scores > 0``, an offset that does so.

    The rule is charged for one more mistake of the kind that the constant avoids: a new positive falls below
    all m known ones with a chance of 1/(m + 1), which matters when one miss costs a thousand false alarms.
    """
    if goal.target.kind != "binary" or not goal.counted or goal.constraints:
        return 0.0
    counts, totals = goal.counts(scores > 0), goal.totals
    reach = 2 * np.abs(scores).max() + 1
    for side, constant in enumerate(([totals, 0 * totals], [0 * totals, totals])):  # flag all, flag none
        right, wrong = ((0, 2), (3, 1))[side]
        rows = totals[side, 0]
        slip = counts[right] / (rows + 5)
        charged = counts.copy()
        charged[right] -= slip
        charged[wrong] += slip
        if goal.metric.sign * (goal.value(np.concatenate(constant)) - goal.value(charged)) > 0:
            return float((reach, -reach)[side])
    return 0.0


def _offsets(goal: Goal, scores: Array) -> Array:
    """A common rule from the priors. Then each offset moves on the smoothed metric, a rare one least."""
    exclusive, priors = goal.target.exclusive, goal.priors
    lean = -np.log(priors) if exclusive else -logit(priors)
    common = [leaning * lean + shift for leaning, shift in product(LEANINGS, [0] if exclusive else SHIFTS)]
    if not goal.counted:
        return _probed_offsets(goal, scores, common)
    sharpness, pull_on_one_row = SOFTNESS[goal.target.kind]
    sharp = (sharpness * scores).astype(np.float32)
    share = (goal.mass / goal.mass.sum()).astype(np.float32)
    totals = goal.totals / goal.mass.sum()

    def flags_at(offsets: Array) -> Array:
        return soft_flags(sharp + (sharpness * offsets[:, None]).astype(np.float32), exclusive)

    flagged = np.stack([goal.tables.flagged(flags_at(offsets) * share) for offsets in common], axis=1)
    best = int(
        np.nanargmax(goal.metric.sign * goal.value(np.concatenate([flagged, totals[:, None] - flagged])))
    )
    smoothed = Smoothed(goal, flagged[:, best], totals)
    pull = pull_on_one_row / np.sqrt(priors * goal.mass.sum())

    def loss(moves: Array) -> tuple[float, Array]:
        """Times K, so that each class's part is of size one."""
        flags = flags_at(common[best] + moves)
        value, slopes = smoothed(goal.tables.flagged(flags * share)[:, None], totals[:, None])
        gradient = sharpness * by_score(flags, goal.tables.by_flag(slopes[:, 0]), exclusive) @ share
        return len(moves) * value[0] + pull @ moves**2 / 2, len(moves) * gradient + pull * moves

    options = {"maxiter": 30, "ftol": 1e-5, "gtol": 1e-3}
    return (
        common[best] + minimize(loss, np.zeros(len(priors)), jac=True, method="L-BFGS-B", options=options).x
    )


def _probed_offsets(goal: Goal, scores: Array, common: list[Array]) -> Array:
    """For a black box: the best common rule, and then ever shorter steps of one offset at a time."""

    def utility(offsets: Array) -> float:
        return float(goal.metric.sign * goal.evaluate((scores + offsets[:, None])[None])[0])

    best = max(common, key=utility)
    reached = utility(best)
    steps = product((1.0, 0.5, 0.25), np.argsort(goal.priors)[::-1][: MOST_CALLS // 6], (1, -1))
    for size, flag, direction in steps:
        moved = best + direction * size * (np.arange(len(best)) == flag)
        if (value := utility(moved)) > reached:
            best, reached = moved, value
    return best
