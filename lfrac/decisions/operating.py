"""The best threshold for given scores, and how far another sample would move it and its value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from lfrac import _checks as checks
from lfrac._arrays import Array, blocks, generator, ones_if_none
from lfrac.decisions.constraints import Evidence
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.sweep import Sweep, best_cuts, middle
from lfrac.decisions.thresholds import Curve, given_scores
from lfrac.decisions.uncertainty import subject
from lfrac.metrics.counts import CELLS
from lfrac.metrics.names import MetricLike

STEPS = 200  # a resample tries so many cut-offs on each side of the chosen one, densest near it
BLACK_BOX_STEPS = 12  # where each costs a call
UNKNOWN = (np.nan, np.nan)
BLOCK = 2**21  # so many numbers hold the weights of the resamples that are counted together


@dataclass(frozen=True, repr=False)
class OperatingPoint:
    """The rule ``scores > threshold``. What cannot be estimated is NaN. It prints as a few plain lines.

    Attributes
    ----------
    threshold : float
    value : float
        The metric to expect on new rows.
    apparent_value : float
        The metric on the rows that chose the threshold, which is optimistic.
    counts : dict
        ``tp``, ``fp``, ``fn`` and ``tn`` on those rows.
    threshold_interval : pair of floats
        The range of the thresholds that the resamples chose.
    value_interval : pair of floats
        A confidence interval for the population's metric at ``threshold``.
    feasible_share : float
        The fraction of the resamples that had both classes, and a rule that meets the constraints.
    constraints : list of dict
        As an estimator's ``constraints_``, with each one's ``value`` and confidence ``limit`` on these rows.
    metric : str
        The name of the metric.
    """

    threshold: float
    value: float
    apparent_value: float
    counts: dict[str, float]
    threshold_interval: tuple[float, float]
    value_interval: tuple[float, float]
    feasible_share: float
    constraints: Sequence[dict[str, Any]] = ()
    metric: str = "the metric"

    def __repr__(self) -> str:
        flagged, rows = self.counts["tp"] + self.counts["fp"], sum(self.counts.values())
        low, high = self.value_interval
        lines = [
            f"OperatingPoint: flag the rows with scores > {self.threshold:.6g}",
            f"That flags {flagged:,.10g} of these {rows:,.10g} rows ({flagged / rows:.1%}).",
            f"On new rows, expect {self.metric} to be {self.value:.4g}, between {low:.4g} and {high:.4g}.",
        ]
        for record in self.constraints:
            gap = f"the gap is {record['gap']:.4g}, " if "gap" in record else ""
            lines.append(
                f"{subject(record)}: the value is {record['value']:.4g}, {gap}"
                f"and the confidence limit is {record['limit']:.4g}."
            )
        return "\n".join(lines)


class Trials(NamedTuple):
    """What each resample finds."""

    threshold: Array  # its own choice; NaN if it has none
    value: Array  # at the sample's threshold
    optimism: Array  # what its own choice gains on its rows, plus what that loses on the sample


def operating_point(
    y_true: ArrayLike,
    scores: ArrayLike,
    metric: MetricLike = "f1",
    *,
    constraint: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    sensitive_features: ArrayLike | None = None,
    X: Any = None,
    coverage: float = 0.95,
    n_resamples: int = 200,
    random_state: Any = 0,
) -> OperatingPoint:
    """The threshold of ``best_threshold``, whose arguments these are, with its counts and its uncertainty.

    The choice is repeated on ``n_resamples`` bootstrap resamples of the observed rows, or of whole
    ``groups``. The value is optimistic on the rows that chose the threshold, and the resamples
    measure by how much (Efron's optimism). That is taken off the value and its interval.
    The intervals aim at this ``coverage``, and are approximate.

    Examples
    --------
    >>> import lfrac
    >>> X, y = lfrac.load_dataset("heart")
    >>> point = operating_point(y, X[:, 9])  # one measurement as the score
    >>> point.value_interval[0] < point.value < point.apparent_value < point.value_interval[1]
    True
    """
    checks.within(coverage, "coverage", 0, 1)
    checks.whole(n_resamples, "n_resamples", 20)
    options = {"constraint": constraint, "sensitive_features": sensitive_features, "groups": groups, "X": X}
    goal, scores = given_scores(y_true, scores, metric, sample_weight, pos_label, **options)
    curve = Curve(goal, scores)
    cut, records = curve.confirmed_choice()
    threshold, apparent = float(curve.threshold(cut)), float(curve.value[cut])
    counts = dict(zip(CELLS, curve.counts[:, cut].tolist(), strict=True))

    trials = _bootstrap(curve, scores, cut, n_resamples, generator(random_state))
    feasible_share = float(np.isfinite(trials.threshold).mean())
    point = OperatingPoint(
        threshold, np.nan, apparent, counts, UNKNOWN, UNKNOWN, feasible_share, records, goal.metric.name
    )
    thresholds, values, optimisms = np.array(trials)[:, np.isfinite(trials).all(axis=0)]
    n_clusters = len(np.unique(goal.sample.clusters[goal.sample.rows]))
    if len(optimisms) < 2 or n_clusters < 2:
        return point

    # The optimism varies between samples too, so each resample's value is corrected by another one's.
    corrected = _percentiles(values - np.roll(optimisms, 1), coverage, n_clusters)
    unseen = _with_unseen_rows(curve, cut, -np.log((1 - coverage) / 2))
    possible = _span(np.nanmin(curve.value), np.nanmax(curve.value), *values, *unseen)  # No F1 is below 0.
    value, *ends = np.clip([apparent - optimisms.mean(), *corrected], *possible)
    return replace(
        point,
        value=float(value),
        threshold_interval=_span(threshold, *_percentiles(thresholds, coverage, n_clusters)),
        value_interval=_span(value, *ends, *unseen) if np.ptp([*values, *unseen]) else UNKNOWN,
    )


def _span(*numbers: float) -> tuple[float, float]:
    return float(min(numbers)), float(max(numbers))


def _percentiles(draws: Array, coverage: float, n: int) -> Array:
    """Return the ends of an interval, widened to Student's for n clusters (Hesterberg 2015)."""
    tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, (1 - coverage) / 2))
    return np.quantile(draws, [tail, 1 - tail], method="weibull")


def _with_unseen_rows(curve: Curve, cut: int, rows: float) -> Array:
    """The values with so many rows more in each count. No resample has a mistake that the sample lacks."""
    if not curve.goal.metric.uses_counts:
        return np.array([curve.value[cut]])
    goal = curve.goal
    row_weight = goal.sample.mean_weight * goal.sample.weight_per_observation
    typical = np.tile(row_weight * goal.totals / goal.totals[:, :1], (2, 1))  # what a row adds to each table
    values = goal.of_counts(curve.tables[:, cut, None] + rows * np.eye(4)[..., None] * typical[:, None])
    return values[np.isfinite(values)]


def _bootstrap(curve: Curve, scores: Array, cut: int, count: int, rng: np.random.Generator) -> Trials:
    last = len(curve.levels)
    steps = (
        np.geomspace(1, last, STEPS if curve.goal.metric.uses_counts else BLACK_BOX_STEPS).round().astype(int)
    )
    cuts = np.unique(np.clip([cut, *(cut - steps), *(cut + steps)], 0, last))
    given = np.searchsorted(cuts, cut)
    goal, bins, row_weights = _merged(curve.goal, np.searchsorted(cuts, curve.cut(scores), side="right"))
    evidence = curve.evidence.at(slice(None), cuts, None).diluted(curve.goal.sample.mean_weight)
    tried = np.isin(np.arange(last + 1), cuts)  # a function has been called only where the constraints hold
    on_sample = (curve.value if goal.metric.uses_counts else curve.values(goal.metric, among=tried))[cuts]

    parts = []
    for block in blocks(count, BLOCK // goal.tables.sides.size):
        weights = _resampled(goal.sample, row_weights, len(range(count)[block]), rng)
        tables = _tables(goal, bins, weights)
        values = _values(goal, bins, weights, tables, weighted=curve.weight is not None)
        own = _choices(goal, values, evidence._replace(counts=tables[..., goal.constraint_tables]))
        gain = values[own, np.arange(len(own))] - values[given]
        loss = on_sample[given] - on_sample[own]
        thresholds = np.where(own < 0, np.nan, curve.threshold(cuts[own]))
        parts.append([thresholds, values[given], np.where(own < 0, np.nan, gain + loss)])
    return Trials(*np.concatenate(parts, axis=1))


def _merged(goal: Goal, bins: Array) -> tuple[Goal, Array, Array]:
    """Merge the rows that no resample can tell apart, for speed.

    Return the goal on the merged rows, their bins, and the weight of one of the rows that each stands for.
    """
    sample, rows = goal.sample, goal.sample.rows
    weight = ones_if_none(sample.weight, len(sample))
    drawn_alike = np.unique(weight, return_inverse=True)[1] if sample.groups is None else sample.groups
    traits = [bins, goal.strata(), drawn_alike]
    keys = np.ravel_multi_index(traits, [trait.max() + 1 for trait in traits])[rows]
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    merged = goal.on(rows[first])
    summed = replace(merged.sample, weight=np.bincount(place, weight[rows]))
    return replace(merged, sample=summed), bins[rows[first]], weight[rows[first]]


def _resampled(merged: Sample, row_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the weight of each merged row in each resample. Rows or whole groups are drawn."""
    assert merged.weight is not None
    if merged.groups is None:
        n_rows = np.rint(merged.weight / row_weights)
        return row_weights * rng.multinomial(int(n_rows.sum()), n_rows / n_rows.sum(), count)
    names, group = np.unique(merged.groups, return_inverse=True)
    times_drawn = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), count)
    return merged.weight * times_drawn[:, group]


def _tables(goal: Goal, bins: Array, weights: Array) -> Array:
    """Of shape (4, cut-offs, resamples, T). A resample is one more weighting of the rows, as a table is."""
    amounts = weights[:, None] * ones_if_none(goal.amounts, len(bins))
    tables = Sweep(goal.y, -bins, amounts=amounts.reshape(-1, len(bins))).tables
    return tables.reshape(4, -1, *amounts.shape[:2])


def _values(goal: Goal, bins: Array, weights: Array, tables: Array, weighted: bool) -> Array:
    """The metric at each cut-off of each resample; NaN where that has only one class."""
    both = tables[:2, -1, :, 0].all(axis=0)
    if goal.metric.uses_counts:
        return np.where(both, goal.of_counts(tables), np.nan)
    values = np.full(tables.shape[1:3], np.nan)
    for draw in np.flatnonzero(both):
        if weighted:
            sweep = Sweep(goal.y, -1.0 * bins, weights[draw])
        else:  # a user's function may take no weights
            rows = np.arange(len(bins)).repeat(np.rint(weights[draw]).astype(int))
            sweep = Sweep(goal.y[rows], -1.0 * bins[rows])
        values[:, draw] = sweep.values(goal.metric)[sweep.cut(-0.5 - np.arange(len(values)))]
    return values


def _choices(goal: Goal, values: Array, evidence: Evidence) -> Array:
    """Each resample's best cut-off, or -1 if none meets the constraints. Of equals, the middle one."""
    allowed, draws = np.isfinite(values), range(values.shape[1])
    for constraint in goal.constraints:
        if constraint.confidence:
            allowed &= np.transpose([constraint.met(evidence.at(..., k, slice(None))) for k in draws])
        else:
            allowed &= constraint.met(evidence)
    return np.where(allowed.any(axis=0), middle(best_cuts(goal.metric.sign * values, allowed)), -1)
