"""The best threshold of given scores for a goal: the metric and the constraints at every cut-off."""

from bisect import bisect_left
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac._arrays import Array, on_rows, ones_if_none
from lfrac.decisions.constraints import Evidence, Infeasible, relaxed_by
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.sweep import Sweep, best_cuts
from lfrac.decisions.targets import Target
from lfrac.decisions.uncertainty import design_effect, evidence_of, report, warn_of_small_groups
from lfrac.metrics.base import Metric
from lfrac.metrics.catalogue import F1
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.ranking import ROUNDING

MOST_STEPS = 2**22  # A refusal looks for a bound that can be met within so many steps of the given one.


class Threshold(NamedTuple):
    threshold: float
    value: float


class Curve(Sweep):
    """A goal's value at each cut-off, and which cut-offs meet its constraints."""

    def __init__(
        self, goal: Goal, scores: Array, max_calls: int | None = None, most_cuts: int | None = None
    ) -> None:
        sample = goal.sample
        super().__init__(goal.y, scores, sample.weight, goal.amounts, most_cuts)
        self.goal = goal
        self.qid = on_rows(sample.qid, sample.rows)
        self._all_scores = scores
        self._max_calls = max_calls

    @cached_property
    def value(self) -> Array:
        if self.goal.metric.priced:
            return self.goal.of_counts(self.tables)
        return self.values(self.goal.metric, self._max_calls, among=self.feasible)

    @cached_property
    def thresholds(self) -> Array:
        return self.threshold(np.arange(self.counts.shape[1]))

    @cached_property
    def evidence(self) -> Evidence:
        """What the constraints are judged on. Heavy rows, and rows that come in groups, count for less."""
        goal, sample = self.goal, self.goal.sample
        evidence = Evidence(self.tables[..., goal.constraint_tables] / sample.mean_weight, np.ones(1))
        if goal.confident and np.ptp(sample.observation_weight):
            variances = Sweep(goal.y, self._all_scores, sample.squared_weight, goal.amounts).tables
            evidence = evidence_of(evidence.counts, variances[..., goal.constraint_tables])
        if goal.confident and sample.is_clustered:
            # The effect of the clusters is measured once, where the bounds begin to bind.
            binding = self.threshold(np.abs(self.slack(evidence)).argmin())
            evidence = evidence.diluted(design_effect(goal, self._all_scores[None] > binding))
        return evidence

    @cached_property
    def met(self) -> Array:
        """A row for each constraint."""
        met = [constraint.met(self.evidence, self.goal.first_tested) for constraint in self.goal.constraints]
        return np.array(met, bool).reshape(-1, self.counts.shape[1])

    @cached_property
    def feasible(self) -> Array:
        return np.asarray(self.met.all(axis=0))

    def slack(self, evidence: Evidence) -> Array:
        """The least among the constraints."""
        slacks = [constraint.slack(evidence) for constraint in self.goal.constraints]
        return np.min(slacks, axis=0) if slacks else np.zeros(evidence.counts.shape[1])

    def choose(self, utility: Array | None = None) -> int:
        """The best cut-off that meets the constraints or, if none does, the closest to meeting them.

        ``utility`` ranks the cut-offs in place of the goal's own value.
        """
        if not self.goal.constraints and utility is None:
            return self.best(self.goal.metric, self.value)
        slack = self.slack(self.evidence)
        if not self.feasible.any():
            return int(slack.argmax())
        best = best_cuts(self.goal.metric.sign * self.value if utility is None else utility, self.feasible)
        return int(np.flatnonzero(best)[slack[best].argmax()])

    def confirmed_choice(self) -> tuple[int, list[dict[str, Any]]]:
        """`choose` for a user, with an error or a warning for whatever these rows cannot show.

        Return the cut-off, and the report of the constraints there.
        """
        warn_if_trivial(self.goal.metric, self.goal.amounts, bool(self.goal.constraints))
        self.require_feasible()
        cut = self.choose()
        flags = self._all_scores[None] > self.threshold(cut)
        records = report(self.goal, flags, chosen=flags)
        warn_of_small_groups(self.goal, records)
        return cut, records

    def require_feasible(self) -> None:
        """Refuse constraints that no cut-off meets, and find how far the conflicting ones must be relaxed."""
        if self.feasible.any():
            return
        constraints, places = self.goal.constraints, range(len(self.met))
        subsets = (list(subset) for size in places for subset in combinations(places, size + 1))
        smallest_conflict = next(subset for subset in subsets if not self.met[subset].all(axis=0).any())
        is_conflicting = np.isin(places, smallest_conflict)

        def is_enough(steps: int) -> bool:
            relaxed = replace(self.goal, constraints=relaxed_by(constraints, steps * is_conflicting))
            return bool(Curve(relaxed, self._all_scores).feasible.any())

        steps = bisect_left(range(MOST_STEPS), True, key=is_enough)
        raise Infeasible(constraints, is_conflicting, steps * is_conflicting if steps < MOST_STEPS else None)


def given_scores(
    y_true: ArrayLike,
    scores: ArrayLike,
    metric: MetricLike,
    sample_weight: ArrayLike | None,
    pos_label: Any,
    groups: ArrayLike | None = None,
    **options: Any,
) -> tuple[Goal, Array]:
    """The goal for a user's labels of two classes, and their scores. ``options`` go to `Goal.of`."""
    checks.same_rows(y_true=y_true, scores=scores, sample_weight=sample_weight, groups=groups, **options)
    metric, y = resolve(metric), checks.vector(y_true, "y_true")
    target = Target.of(y, metric, pos_label)
    weight = checks.weights(sample_weight, len(y))
    target.require_two(weight, "y_true")
    goal = Goal.of(metric, Sample.of(target, weight, groups=groups), **options)
    return goal, checks.numbers(scores, "scores", len(y))


def ranking_threshold(
    metric: Metric, y: Array, scores: Array, weight: Array | None, qid: Array | None
) -> float:
    """Where a ranking metric cuts (the top n₊, the top k, a recall), or else the threshold of the best F1."""
    sweep = Sweep(y, scores, weight)
    if metric.recall is not None:
        found = sweep.counts[0]
        return float(sweep.threshold(np.searchsorted(found, metric.recall * (1 - ROUNDING) * found[-1])))
    weight = ones_if_none(weight, len(y))
    quotas = metric.quotas(y, weight, qid)
    if quotas is None or quotas.of_positives:
        return float(sweep.threshold(sweep.best(F1, sweep.values(F1))))
    flagged = sweep.counts[:2, 1:].sum(axis=0)  # The first cut-off, which flags nothing, is left out.
    distances = np.abs(flagged / flagged[-1] - quotas.overall(weight, qid))
    return float(sweep.threshold(1 + distances.round(12).argmin()))  # Of two as near, the higher is taken.


def warn_if_trivial(metric: Metric, amounts: Array | None = None, is_constrained: bool = False) -> None:
    """Warn if flagging every row, none, or a single positive is as good as a perfect classifier."""
    stakes = metric.stakes(amounts)
    if stakes is not None and stakes.max() <= 0:
        checks.warn(
            f"Under {metric.name}, no row can be worth flagging. Check the signs: cost counts what an "
            "outcome loses, and profit what it earns."
        )
    elif metric.uses_one_table and not metric.symmetric and not is_constrained:
        counts = np.array([[30.0, 0, 0, 70], [30, 70, 0, 0], [0, 0, 30, 70], [1, 0, 29, 70]]).T
        perfect, *trivial = metric.sign * metric.of_counts(counts)
        if any(value >= perfect for value in trivial):
            checks.warn(
                f"{metric.name} alone has a trivial optimum: flag every row, or next to none. "
                "Add a constraint: say, metric='recall', constraint=Constraint('precision', at_least=0.9)."
            )


def best_threshold(
    y_true: ArrayLike,
    scores: ArrayLike,
    metric: MetricLike = "f1",
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    constraint: Any = None,
    sensitive_features: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    X: Any = None,
) -> Threshold:
    """The threshold at which the rule ``scores > threshold`` is best, and the metric there.

    Every cut-off is tried; a metric that is a Python function is called once for each. Of equally good
    cut-offs the highest wins. Scores rise towards the positive class.

    ``constraint`` is one or a list, and ``sensitive_features`` names each row's group for it. If no cut-off
    meets them, a ValueError names the best bounds that one does. A confidence level is exact for a
    proportion, provided that the scores were not trained on these rows; with ``groups`` of rows that are not
    independent, or with weights that differ within a class, it is approximate. X holds the price columns of a
    cost or a profit.

    Examples
    --------
    >>> best_threshold([0, 1, 1, 0], [4, 3, 2, 1])
    Threshold(threshold=1.5, value=0.8)
    """
    options = {"constraint": constraint, "sensitive_features": sensitive_features, "groups": groups, "X": X}
    goal, scores = given_scores(y_true, scores, metric, sample_weight, pos_label, **options)
    curve = Curve(goal, scores)
    cut, _ = curve.confirmed_choice()
    return Threshold(float(curve.threshold(cut)), float(curve.value[cut]))
