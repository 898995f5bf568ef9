"""The rule that turns a model's response into decisions, and the one function that chooses it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from lfrac import _checks as checks
from lfrac._arrays import Array, on_rows
from lfrac.decisions.goals import Goal
from lfrac.decisions.sweep import best_cuts, middle
from lfrac.decisions.targets import Target
from lfrac.decisions.thresholds import Curve, ranking_threshold
from lfrac.metrics.base import Metric
from lfrac.metrics.catalogue import F1
from lfrac.tuning.fitting import log_odds
from lfrac.tuning.offsets import class_offsets
from lfrac.tuning.smoothing import SmoothedScores, spread, utility_by_threshold

MOST_CALLS = 1000  # of a black box, for an exact rule; a fifth as many for any other
STRETCHES = (*np.linspace(0.85, 1.15, 13), 0.8, 1.2, 0.7, 1.35, 0.55, 1.5, 0.4, 0.2, 2.0)
LEAST_EVIDENCE = 2.5  # in nats; probabilities that gain less over a constant one are taken for noise
MOST_CELLS = 2**14  # cut-offs times groups, at each stretch
GAP_SHARPNESS = 8.0  # while the corrections for groups are weighed, the scores have this deviation
GAP_RIDGE = 2.5e-5  # so that the corrections' weights stay finite

Scale = Literal["any", "probabilities", "log-odds", "gains", "margins"]


@dataclass(frozen=True)
class Response:
    """What a model says of some rows. Its ``scale`` tells how to choose the threshold.

    any: scores that only rise with the positive class, whose threshold maximises the metric of the counts
    probabilities, log-odds: calibrated scores, whose threshold maximises the smoothed metric
    gains: what each decision promises, which is followed as far as the constraints allow
    margins: trained for the metric, with a rule folded in
    """

    scores: Array  # of shape (K, n)
    scale: Scale
    corrections: Array | None = None  # of shape (J, n): what may be added to close a gap between groups
    thresholds: Any = None  # the only ones to try, or how many at equal steps
    # The held-out rows may also have chosen part of the model, such as the weights of a blend. This function
    # then repeats that choice on some of them, and returns the response to all.
    refitted_on: Callable[[Array], "Response"] | None = None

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
        return replace(
            self, scores=self.scores.take(rows, axis=1), corrections=on_rows(self.corrections, rows)
        )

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


def choose(goal: Goal, response: Response, max_calls: int = MOST_CALLS) -> Rule:
    """The best rule for a response on held-out rows, among those that meet the constraints."""
    scores, scale = response.scores, response.scale
    if scale == "margins":
        return _steadied(goal, scores)
    if goal.target.kind != "binary":
        return Rule(
            class_offsets(*goal.on_learnt_rows(scores), max_calls // 5, keep_if_better=scale == "gains")
        )
    if response.corrections is not None:
        return _closing_gaps(goal, response, max_calls // 5)
    if goal.metric.ranks:
        threshold = ranking_threshold(goal.metric, goal.y, scores[0], goal.sample.weight, goal.sample.qid)
        return Rule(-np.array([threshold]))
    if scale == "probabilities":
        rule = _of_probabilities(goal, scores, max_calls // 5)
        return replace(rule, offsets=-expit(-rule.offsets))  # The threshold goes back from log-odds.
    if scale == "log-odds":
        return _smoothed(goal, scores[0], max_calls // 5)[1]
    if scale == "gains":
        return _or_constant(goal, scores, _nearest_to_zero(Curve(goal, scores[0])))
    if response.thresholds is not None:
        return _among(response.thresholds, Curve(goal, scores[0]))
    curve = Curve(goal, scores[0], max_calls)
    return _or_constant(goal, scores, _at(curve, curve.choose()))


def feasible_rule(goal: Goal, response: Response) -> Rule:
    """`choose` a rule, and refuse it if it does not meet the constraints."""
    rule = choose(goal, response)
    if goal.constraints:
        Curve(goal, rule(response)[0]).require_feasible()
    if not rule.feasible:
        raise ValueError("No model meets the constraints at the given thresholds, though others would.")
    return rule


def _of_probabilities(goal: Goal, p: Array, max_calls: int) -> Rule:
    """Return the best rule for the log-odds of calibrated probabilities."""
    scores = log_odds(p, exclusive=False, least=1e-15)
    _, rule = _smoothed(goal, scores[0], max_calls)
    return _or_constant(goal, scores, rule, _is_noise(goal, p[0]))


def _at(curve: Curve, cut: int) -> Rule:
    return Rule(-curve.threshold([cut]), feasible=bool(curve.feasible[cut]))


def _smoothed(goal: Goal, scores: Array, max_calls: int) -> tuple[float, Rule]:
    """The exact counts decide which cut-offs meet the constraints. The smoothed metric picks one."""
    if goal.metric.uses_counts and not goal.constraints:
        thresholds, utility = utility_by_threshold(goal, scores)
        best = int(middle(best_cuts(utility, rounding=1e-12)))
        return float(utility[best]), Rule(-thresholds[[best]])
    is_coarse = goal.bounds_groups and not goal.confident  # a confidence level tests the cut-offs in sequence
    curve = Curve(goal, scores, max_calls, MOST_CELLS // len(goal.sensitive) if is_coarse else None)
    if goal.metric.uses_counts:
        utility = np.interp(curve.thresholds, *utility_by_threshold(goal, scores))
    else:
        utility = goal.metric.sign * curve.value
    cut = curve.choose(utility)
    return float(utility[cut]), _at(curve, cut)


def _steadied(goal: Goal, margins: Array) -> Rule:
    """Zero and the smoothed optimum are two estimates of the threshold, whose mean is the steadier."""
    if goal.target.kind != "binary" or not goal.metric.uses_counts or goal.constraints:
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
    # A rule is a weight for each term. A single correction is itself the move, and more have to be combined.
    is_single = len(terms) == 3
    origin, move = np.array([[1, 0, 0], [0, 1, 0]]) if is_single else _best_correction(goal, terms)
    tried = []
    for stretch in STRETCHES:
        theta = origin + stretch * move
        utility, rule = _smoothed(goal, theta @ terms, max_calls)
        tried.append((rule.feasible, utility, Rule(rule.offsets + theta[-1], theta[:-1], rule.feasible)))
    return max(tried, key=lambda found: found[:2])[-1]


def _best_correction(goal: Goal, terms: Array) -> tuple[Array, Array]:
    """Return the unconstrained rule, as weights of the terms, and its best move for the smoothed goal.

    The last term is constant. The search is in double precision, since it would magnify the rounding of
    single.
    """
    goal = goal if goal.metric.uses_counts else replace(goal, metric=F1)
    free = Curve(replace(goal, constraints=()), terms[0])
    plain = np.zeros(len(terms))
    plain[[0, -1]] = 1, -free.thresholds[free.choose()]
    plain *= GAP_SHARPNESS / spread(goal, terms[0])
    smoothed = SmoothedScores(goal, (plain @ terms)[None])

    # The search runs along directions in which the terms are uncorrelated, and each has a variance of about
    # 1.
    moments = (terms * smoothed.weight) @ terms.T
    damping = 1e-3 * (terms.var(axis=1) + 1e-9 * np.diag(moments)) + 1e-300
    directions = np.linalg.inv(np.linalg.cholesky(moments + np.diag(damping)))

    def loss(steps: Array) -> tuple[float, Array]:
        value, by_score = smoothed(((plain + steps @ directions) @ terms)[None])
        gradient = directions @ (terms @ by_score[0]) + GAP_RIDGE * steps
        return value + GAP_RIDGE * np.sum(steps**2) / 2, gradient

    options = {"maxiter": 40, "ftol": 1e-7, "gtol": 1e-6}
    steps = minimize(loss, np.zeros(len(terms)), jac=True, method="L-BFGS-B", options=options).x
    return plain, steps @ directions


def _or_constant(goal: Goal, scores: Array, rule: Rule, is_noise: bool = False) -> Rule:
    """Return the rule or, if flagging every row or none is as good, a rule that does so.

    The rule is charged for one more mistake of the kind that the constant avoids. A new positive falls below
    all m known ones with a chance of 1/(m + 1), which matters when one miss costs a thousand false alarms.
    If the scores are noise, the rule is only credited with flagging as many rows at random.
    """
    if not goal.metric.uses_counts or goal.constraints:
        return rule
    flags = scores + rule.offsets > 0

    def flagging(fraction: float) -> Array:
        return np.concatenate([fraction * goal.totals, (1 - fraction) * goal.totals])

    def utility(counts: Array) -> float:
        return float(np.nan_to_num(goal.metric.sign * goal.of_counts(counts), nan=-np.inf))

    flags_all = utility(flagging(1)) >= utility(flagging(0))
    side, right, wrong = (0, 0, 2) if flags_all else (1, 3, 1)  # A TP becomes an FN, or a TN becomes an FP.
    charged = goal.counts(flags)
    if is_noise:
        charged = flagging(np.average(flags[0], weights=goal.sample.normalised_weight))
    mistake = charged[right] / (goal.sample.effective_sizes[side, 0] + 5)
    charged[right] -= mistake
    charged[wrong] += mistake
    if utility(flagging(flags_all)) <= utility(charged):
        return rule
    beyond_all_scores = 2 * np.abs(scores).max() + 1
    return Rule(np.array([beyond_all_scores if flags_all else -beyond_all_scores]))


def _is_noise(goal: Goal, p: Array) -> bool:
    """Tell whether the probabilities fit the labels hardly better than the prior does."""

    def log_likelihood(p: Array) -> Array:
        return goal.sample.normalised_weight @ np.log(np.where(goal.y, p, 1 - p) + 1e-15)

    of_prior = log_likelihood(goal.sample.priors)
    needed = min(LEAST_EVIDENCE, -of_prior / 20)  # Less is asked of a few rows.
    return bool(log_likelihood(p) - of_prior < needed)
