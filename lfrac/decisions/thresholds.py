"""The metric at every cut-off of a list of scores, after one sort."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lfrac import _checks as checks
from lfrac._arrays import Array, blocks
from lfrac.decisions.constraints import Evidence, unmet
from lfrac.decisions.goals import Goal, noting_copies
from lfrac.decisions.targets import Target
from lfrac.decisions.uncertainty import cell_grains, design_effect, report, warn_of_unshown_bounds
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.catalogue import F1
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.ranking import ROUNDING, RankingMetric

CACHED_CUTS = 2**13  # so many at a time keep a formula's temporaries in the cache


class Threshold(NamedTuple):
    threshold: float
    value: float


class Sweep:
    """The counts at each cut-off. Cut-off j flags the rows with the j highest distinct scores.

    ``counts`` has the shape (4, cut-offs). With ``amounts``, ``tables`` has those of every table.
    With ``most_cuts``, a level is a band of scores, which reach from ``levels`` up to ``tops``.
    """

    qid: Array | None = None  # of the rows that have weight, for a black box

    def __init__(
        self,
        y: Array,
        scores: Array,
        weight: Array | None = None,
        amounts: Array | None = None,
        most_cuts: int | None = None,
    ) -> None:
        if weight is not None and not weight.all():
            kept = weight > 0
            y, scores, weight = y[kept], scores[kept], weight[kept]
            amounts = None if amounts is None else amounts[:, kept]
        self.y, self.scores, self.weight = y, scores, weight
        if weight is None and amounts is None:
            self.levels, self.tables = _count(y, scores)
            self.tops = self.levels
        else:
            self.levels, self.tops, self.tables = _weigh(y, scores, weight, amounts, most_cuts)
        np.subtract(self.tables[:2, -1:], self.tables[:2], out=self.tables[2:])
        self.counts = self.tables[..., 0]

    def threshold(self, cut: Any) -> Array:
        """Midway between neighbouring scores, in their own precision; the rule is ``scores > threshold``."""
        levels, cut = self.levels, np.asarray(cut)
        low = self.tops[np.minimum(cut, len(levels) - 1)]
        high = np.where(cut > 0, levels[cut - 1], low)
        middle = high / 2 + low / 2
        beneath = np.nextafter(levels[-1] - (levels[0] / 2 - levels[-1] / 2) / len(levels), -np.inf)
        return np.where(cut == len(levels), beneath, np.where(middle < high, middle, low))

    def cut(self, threshold: Any) -> Any:
        """The cut-off that a threshold makes, or each of several."""
        return len(self.levels) - np.searchsorted(self.levels[::-1], threshold, side="right")

    def values(self, metric: Metric, max_calls: int | None = None, among: Array | None = None) -> Array:
        """The metric at each cut-off, NaN where it is undefined.

        A black box costs a call for each. With ``max_calls`` it is tried on a grid of ranks, then on a
        finer one around the best, and the cut-offs in between are NaN. So are those not marked in ``among``.
        """
        if isinstance(metric, CountMetric):
            values = np.empty(self.counts.shape[1])
            for part in blocks(len(values), CACHED_CUTS):
                values[part] = metric.of_counts(self.counts[:, part])
            return values
        if not isinstance(metric, BlackBox) or metric.ranks:
            raise ValueError(
                f"{metric.name} is a ranking metric, which no threshold changes. "
                "MetricClassifier trains for it."
            )
        values = np.full(self.counts.shape[1], np.nan)

        def visit(cuts: Array) -> None:
            for cut in cuts[np.isnan(values[cuts])]:
                values[cut] = metric.call(self.y, self.scores > self.threshold(cut), self.weight, self.qid)

        cuts = np.arange(len(values)) if among is None or not among.any() else np.flatnonzero(among)
        if max_calls is None or len(cuts) <= max_calls:
            visit(cuts)
            return values
        grid = _grid(len(cuts), max_calls // 2)
        visit(cuts[grid])
        best = int(np.nan_to_num(metric.sign * values[cuts[grid]], nan=-np.inf).argmax())
        around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        visit(cuts[np.unique(np.linspace(*around, max_calls // 2).astype(int))])
        return values

    def best(self, metric: Metric, values: Array) -> int:
        """The cut-off of the best value; of several, the highest."""
        if np.isnan(values).all():
            raise ValueError(f"The metric {metric.name} is NaN at every threshold.")
        return int(best_cuts(metric.sign * values).argmax())


def best_cuts(utility: Array, allowed: Array | bool = True, rounding: float = 0.0) -> Array:
    """Which of the allowed cut-offs, along the first axis, are the best. NaN is the worst."""
    utility = np.where(allowed & ~np.isnan(utility), utility, -np.inf)
    highest = utility.max(axis=0)
    return allowed & (utility >= (highest - rounding * np.abs(highest) if rounding else highest))


def middle(marked: Array) -> Array:
    """The place of the middle one of the marked cut-offs."""
    so_far = np.cumsum(marked, axis=0)
    return (2 * so_far > so_far[-1]).argmax(axis=0)


def _weigh(
    y: Array, scores: Array, weight: Array | None, amounts: Array | None, most: int | None
) -> tuple[Array, Array, Array]:
    """Each level's least and greatest score, highest first, and tables with their TP and FP filled in."""
    n, order = len(y), np.argsort(scores)[::-1]
    ranked = scores[order]
    starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))  # a cut never falls inside a tie
    starts = starts if most is None or len(starts) <= most else starts[_grid(len(starts), most)]
    stops, cell = np.append(starts[1:], n), np.empty(n, np.intp)
    cell[order] = np.arange(len(starts)).repeat(stops - starts) + len(starts) * ~y[order]
    weight = np.ones(n) if weight is None else weight
    by_cell = sparse.csc_array((weight, cell, np.arange(n + 1)), (2 * len(starts), n))
    sums = by_cell @ (np.ones((n, 1)) if amounts is None else amounts.T)
    counts = np.zeros((4, len(starts) + 1, sums.shape[1]))
    np.cumsum(sums.reshape(2, len(starts), -1), axis=1, out=counts[:2, 1:])
    return ranked[stops - 1], ranked[starts], counts


def _grid(count: int, most: int) -> Array:
    """Some of so many places: the first, the last, and more near the ends, for a rare class."""
    return np.unique(np.rint(np.sin(np.linspace(0, np.pi / 2, most)) ** 2 * (count - 1))).astype(int)


def _count(y: Array, scores: Array) -> tuple[Array, Array]:
    """The same for weights of 1. These need no permutation, and a plain sort is several times quicker."""
    ranked = np.sort(scores)
    beneath = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))  # the rows below each level
    levels = ranked if len(beneath) == len(ranked) else ranked[beneath]
    counts = np.zeros((4, len(levels) + 1))
    tp, fp = counts[:2, 1:]
    np.add.at(tp[::-1], np.searchsorted(levels, np.sort(scores[y])), 1.0)
    np.cumsum(tp, out=tp)
    np.subtract(len(y), beneath[::-1], out=fp)
    fp -= tp
    return levels[::-1], counts[..., None]


class Curve(Sweep):
    """A goal's value at each cut-off, and which cut-offs meet its constraints."""

    def __init__(
        self, goal: Goal, scores: Array, max_calls: int | None = None, most_cuts: int | None = None
    ) -> None:
        super().__init__(goal.y, scores, goal.weight, goal.amounts, most_cuts)
        self.goal = goal
        self.qid = None if goal.qid is None else goal.qid[goal.mass > 0]
        self._all_scores = scores
        self._max_calls = max_calls

    @cached_property
    def value(self) -> Array:
        if self.goal.metric.priced:
            return self.goal.of_counts(self.tables)
        among = self.feasible if self.goal.constraints else None
        return self.values(self.goal.metric, self._max_calls, among)

    @cached_property
    def thresholds(self) -> Array:
        return self.threshold(np.arange(self.counts.shape[1]))

    @cached_property
    def evidence(self) -> Evidence:
        """What the constraints are judged on. Heavy rows, and rows that come in groups, count for less."""
        goal = self.goal
        evidence = Evidence(self.tables[..., goal.bounded_tables] / goal.scale, np.ones(1))
        if goal.confident and np.ptp(goal.heft):
            variances = Sweep(goal.y, self._all_scores, goal.mass * goal.heft, goal.amounts).tables
            grains = cell_grains(evidence.counts, variances[..., goal.bounded_tables])
            evidence = evidence._replace(grains=grains)
        if goal.confident and goal.units is not None:
            nearest = self.threshold(np.abs(self.slack(evidence)).argmin())  # where the bounds begin to bind
            effect = design_effect(goal, self._all_scores[None] > nearest)
            evidence = evidence._replace(grains=effect * evidence.grains)
        return evidence

    @cached_property
    def met(self) -> Array:
        """A row for each constraint."""
        met = [constraint.met(self.evidence, self.goal.start) for constraint in self.goal.constraints]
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

    def confirmed_choice(self) -> int:
        """`choose`, with an error or a warning for whatever these rows cannot show."""
        self.require_sound()
        cut = self.choose()
        if self.goal.grouped:
            flags = self._all_scores[None] > self.threshold(cut)
            warn_of_unshown_bounds(self.goal, report(self.goal, flags, flags))
        return cut

    def require_sound(self) -> None:
        """Refuse constraints that no cut-off meets; without any, warn of a metric that needs one."""
        if not self.goal.constraints:
            warn_if_trivial(self.goal.metric)
        elif not self.feasible.any():
            raise unmet(self.goal.constraints, self.evidence, self.met)


def given_scores(
    y_true: ArrayLike,
    scores: ArrayLike,
    metric: MetricLike,
    sample_weight: ArrayLike | None,
    pos_label: Any,
    **options: Any,
) -> tuple[Goal, Array]:
    """The goal for a user's labels of two classes, and their scores. ``options`` go to `Goal.of`."""
    checks.same_rows(y_true=y_true, scores=scores, sample_weight=sample_weight, **options)
    metric, y = resolve(metric), checks.vector(y_true, "y_true")
    target = Target.of(y, metric, pos_label)
    weight = checks.weights(sample_weight, len(y))
    target.require_two(weight, "y_true")
    goal = Goal.of(metric, target, weight, **options)
    scores = checks.numbers(scores, "scores", len(y))
    return noting_copies(goal, scores) if goal.confident else goal, scores


def ranking_threshold(
    metric: Metric, y: Array, scores: Array, weight: Array | None, qid: Array | None
) -> float:
    """Where a ranking metric cuts (the top n₊, the top k, a recall), or else the threshold of the best F1."""
    sweep = Sweep(y, scores, weight)
    if isinstance(metric, RankingMetric) and metric.recall is not None:
        found = sweep.counts[0]
        return float(sweep.threshold(np.searchsorted(found, metric.recall * (1 - ROUNDING) * found[-1])))
    mass = np.ones(len(y)) if weight is None else weight
    places = metric.places(y, mass, qid) if isinstance(metric, RankingMetric) else None
    if places is None:
        return float(sweep.threshold(sweep.best(F1, sweep.values(F1))))
    return float(sweep.threshold(np.abs(sweep.counts[:2, 1:].sum(axis=0) - places).argmin() + 1))


def warn_if_trivial(metric: Metric) -> None:
    """Warn if flagging every row, none, or a single positive is as good as a perfect classifier."""
    if isinstance(metric, CountMetric) and not metric.priced and not metric.symmetric:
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
    meets them, a ValueError says how close they came. A confidence level is exact for a proportion, provided
    that the scores were not trained on these rows; with ``groups`` of rows that are not independent, or
    with weights that differ within a class, it is approximate. X holds the price columns of a cost.

    Examples
    --------
    >>> best_threshold([0, 1, 1, 0], [4, 3, 2, 1])
    Threshold(threshold=1.5, value=0.8)
    """
    options = {"constraint": constraint, "sensitive_features": sensitive_features, "groups": groups, "X": X}
    goal, scores = given_scores(y_true, scores, metric, sample_weight, pos_label, **options)
    curve = Curve(goal, scores)
    cut = curve.confirmed_choice()
    return Threshold(float(curve.threshold(cut)), float(curve.value[cut]))
