"""The rule that turns a model's response into decisions, and the one function that chooses it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.decisions.goals import Goal
from lfrac.decisions.targets import Target
from lfrac.decisions.thresholds import Curve, best_cuts, middle, ranking_threshold
from lfrac.metrics.base import Metric
from lfrac.tuning import refinement
from lfrac.tuning.batch import Batch
from lfrac.tuning.fitting import log_odds
from lfrac.tuning.folds import Folds
from lfrac.tuning.offsets import class_offsets
from lfrac.tuning.smoothing import spread, utility_by_threshold

MOST_CALLS = 1000  # of a black box, for an exact rule; a fifth as many for any other
STRETCHES = (*np.linspace(0.85, 1.15, 13), 0.8, 1.2, 0.7, 1.35, 0.55, 1.5, 0.4, 0.2, 2.0)
LEAST_EVIDENCE = 2.5  # in nats; probabilities that gain less over a constant one are taken for noise
MOST_CELLS = 2**14  # cut-offs times groups, at each stretch
HEAD_SHARPNESS = 4.0  # the correction for groups starts from scores of this deviation
HEAD_PENALTY = refinement.Refinement(hessian=0, ridge=1e-4, anchored=True)  # so that its weights stay finite

Scale = Literal["any", "probabilities", "log-odds", "gains", "margins"]


@dataclass(frozen=True)
class Response:
    """What a model says of some rows. Its ``scale`` tells how it is best cut.

    any: scores that only rise with the positive class, and are cut where the crisp metric is best
    probabilities, log-odds: calibrated, and cut where the smoothed metric is best
    gains: what each decision promises, which is followed as far as the constraints allow
    margins: trained for the metric, with a rule folded in
    """

    scores: Array  # of shape (K, n)
    scale: Scale
    corrections: Array | None = None  # of shape (J, n): what may be added to close a gap between groups
    thresholds: Any = None  # the only ones to try, or how many at equal steps
    # If the held-out rows chose more than the rule: the response to all of them, had only some done so.
    chosen_by: Callable[[Array], "Response"] | None = None

    @classmethod
    def of(cls, metric: Metric, target: Target, X: Any, p: Array, q: Array | None = None) -> "Response":
        """From the probabilities p of the positive class, or of each class or label.

        Given each group's probability q, the best rule that does not see the group is linear in p, q and p·q.
        """
        corrections = None if q is None else np.vstack([q[1:], p * q[1:]])
        if (gains := target.bind(metric).gains(p, X)) is not None:
            return cls(gains, "gains", corrections)
        if target.kind == "binary":
            return cls(p, "probabilities", corrections)
        return cls(log_odds(p, target.exclusive), "log-odds")

    def on(self, rows: Array) -> "Response":
        corrections = None if self.corrections is None else self.corrections[:, rows]
        return replace(self, scores=self.scores.take(rows, axis=1), corrections=corrections)

    @property
    def terms(self) -> Array:
        assert self.corrections is not None
        return np.vstack([self.scores, self.corrections])


@dataclass(frozen=True)
class Rule:
    """It gives scores in which above zero is positive, or the highest class wins."""

    offsets: Array
    weights: Array | None = None  # of the scores and each of their corrections
    feasible: bool = True

    def __call__(self, response: Response) -> Array:
        scores = response.scores if self.weights is None else (self.weights @ response.terms)[None]
        return scores + self.offsets[:, None]

    def moved(self, offset: float | Array) -> "Rule":
        return replace(self, offsets=self.offsets + offset)


def choose(goal: Goal, response: Response, max_calls: int = MOST_CALLS) -> Rule:
    """The best rule for a response on held-out rows, among those that meet the constraints."""
    scores, scale = response.scores, response.scale
    if scale == "margins":
        return _steadied(goal, scores)
    if goal.target.kind != "binary":
        return Rule(class_offsets(goal, scores, max_calls // 5, keep_if_better=scale == "gains"))
    if response.corrections is not None:
        return _closing_gaps(goal, response, max_calls // 5)
    if goal.metric.ranks:
        return Rule(-np.array([ranking_threshold(goal.metric, goal.y, scores[0], goal.weight, goal.qid)]))
    if scale == "probabilities":
        scores = log_odds(scores, exclusive=False, least=1e-15)
        rule = _or_constant(goal, scores, _smoothed(goal, scores[0], max_calls // 5)[1])
        if _is_noise(goal, response.scores[0]):
            rule = _or_constant_by_chance(goal, scores, rule)
        return replace(rule, offsets=-expit(-rule.offsets))
    if scale == "log-odds":
        return _smoothed(goal, scores[0], max_calls // 5)[1]
    if scale == "gains":
        return _or_constant(goal, scores, _nearest_to_zero(Curve(goal, scores[0])))
    if response.thresholds is not None:
        return _among(response.thresholds, Curve(goal, scores[0]))
    curve = Curve(goal, scores[0], max_calls)
    return _or_constant(goal, scores, _at(curve, curve.choose()))


def _at(curve: Curve, cut: int) -> Rule:
    return Rule(-curve.threshold([cut]), feasible=bool(curve.feasible[cut]))


def _smoothed(goal: Goal, scores: Array, max_calls: int) -> tuple[float, Rule]:
    """The crisp counts decide which cut-offs meet the constraints. The smoothed metric picks one."""
    if goal.counted and not goal.constraints:
        thresholds, utility = utility_by_threshold(goal, scores)
        best = int(middle(best_cuts(utility, rounding=1e-12)))
        return float(utility[best]), Rule(-thresholds[[best]])
    is_coarse = goal.grouped and not goal.confident  # a confidence level tests the cut-offs in sequence
    curve = Curve(goal, scores, max_calls, MOST_CELLS // len(goal.sensitive) if is_coarse else None)
    if goal.counted:
        utility = np.interp(curve.thresholds, *utility_by_threshold(goal, scores))
    else:
        utility = goal.metric.sign * curve.value
    cut = curve.choose(utility)
    return float(utility[cut]), _at(curve, cut)


def _steadied(goal: Goal, margins: Array) -> Rule:
    """Zero and the smoothed optimum are two estimates of the threshold, whose mean is the steadier."""
    if goal.target.kind != "binary" or not goal.counted or goal.constraints:
        return Rule(np.zeros(len(margins)))
    return _or_constant(goal, margins, Rule(_smoothed(goal, margins[0], 0)[1].offsets / 2))


def _nearest_to_zero(curve: Curve) -> Rule:
    natural = curve.cut(0.0)
    cut = curve.choose(-np.abs(np.arange(len(curve.thresholds)) - natural))
    return replace(_at(curve, cut), offsets=np.zeros(1)) if cut == natural else _at(curve, cut)


def _among(thresholds: Any, curve: Curve) -> Rule:
    if isinstance(thresholds, Integral):
        checks.whole(thresholds, "thresholds")
        thresholds = np.linspace(curve.scores.min(), curve.scores.max(), int(thresholds))
    tried = checks.numbers(thresholds, "thresholds")
    cuts = curve.cut(tried)
    best = best_cuts(curve.goal.metric.sign * curve.value[cuts], curve.feasible[cuts])
    return Rule(-tried[[best.argmax()]], feasible=bool(best.any()))


def _closing_gaps(goal: Goal, response: Response, max_calls: int) -> Rule:
    """No threshold closes a gap between groups, but a longer or shorter move along a correction does."""
    terms = np.vstack([response.terms, np.ones(len(goal.y))])
    origin, move = np.eye(2, 3) if len(terms) == 3 else _head(goal, response.terms)
    tried = []
    for stretch in STRETCHES:
        theta = origin + stretch * move
        utility, rule = _smoothed(goal, theta @ terms, max_calls)
        tried.append((rule.feasible, utility, Rule(rule.offsets + theta[-1], theta[:-1], rule.feasible)))
    return max(tried, key=lambda found: found[:2])[-1]


def _head(goal: Goal, terms: Array) -> tuple[Array, Array]:
    """The unconstrained rule, as weights of the terms and an offset; and where the smoothed goal moves it."""
    batch = Batch(terms.T, Folds(goal, np.arange(len(goal.y)), []), True, None)
    free = Curve(replace(batch.held_out, constraints=()), terms[0])
    plain = np.zeros(len(terms) + 1)
    plain[[0, -1]] = 1, -free.thresholds[free.choose()]
    plain *= HEAD_SHARPNESS / spread(goal, terms[0])
    curvature = batch.basis.variance / HEAD_SHARPNESS**2
    ((model, _),) = refinement.refine(batch, batch.scaled(plain[None, None]), curvature, [HEAD_PENALTY], 200)
    return plain, batch.design.original(model[0, 0].astype(float)) - plain


def _or_constant(goal: Goal, scores: Array, rule: Rule) -> Rule:
    """The rule or, if flagging every row or none is as good, one that does so.

    The rule is charged for one more mistake of the kind that the constant avoids: a new positive falls below
    all m known ones with a chance of 1/(m + 1), which matters when one miss costs a thousand false alarms.
    """
    if not goal.counted or goal.constraints:
        return rule
    scores = scores + rule.offsets
    counts, totals = goal.counts(scores > 0), goal.totals
    reach = 2 * np.abs(scores).max() + 1
    for side, constant in enumerate(([totals, 0 * totals], [0 * totals, totals])):  # flag all, flag none
        right, wrong = ((0, 2), (3, 1))[side]
        rows = totals[side, 0] / goal.grains[side, 0]
        slip = counts[right] / (rows + 5)
        charged = counts.copy()
        charged[right] -= slip
        charged[wrong] += slip
        if goal.metric.sign * (goal.of_counts(np.concatenate(constant)) - goal.of_counts(charged)) > 0:
            return rule.moved((reach, -reach)[side])
    return rule


def _is_noise(goal: Goal, p: Array) -> bool:
    """Whether the probabilities fit the labels hardly better than the prior. Of a few rows, less is asked."""
    fitted, constant = (goal.mass @ np.log(np.where(goal.y, q, 1 - q) + 1e-15) for q in (p, goal.priors[0]))
    return bool(fitted - constant < min(LEAST_EVIDENCE, -constant / 20))


def _or_constant_by_chance(goal: Goal, scores: Array, rule: Rule) -> Rule:
    """The rule or, if flagging every row or none is better than flagging as many at random, one that does."""
    if not goal.counted or goal.constraints:
        return rule
    scores = scores + rule.offsets
    shares = [np.average(scores[0] > 0, weights=goal.mass), 1, 0]
    counts = np.stack([np.concatenate([s * goal.totals, (1 - s) * goal.totals]) for s in shares], axis=1)
    utility = np.nan_to_num(goal.metric.sign * goal.of_counts(counts), nan=-np.inf)
    reach = 2 * np.abs(scores).max() + 1
    return rule.moved((0, reach, -reach)[np.argmax(utility - [0, 1e-9, 1e-9])])
