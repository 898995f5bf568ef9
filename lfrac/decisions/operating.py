"""The best threshold for given scores, and how far another sample would move it and its value."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from lfrac import _checks as checks
from lfrac._arrays import Array, blocks, generator
from lfrac.decisions.constraints import Evidence
from lfrac.decisions.goals import Goal, noting_copies
from lfrac.decisions.thresholds import Curve, Sweep, best_cuts, given_scores, middle
from lfrac.metrics.counts import CELLS
from lfrac.metrics.names import MetricLike

STEPS = 200  # a resample tries so many cut-offs on each side of the chosen one, densest near it
BLACK_BOX_STEPS = 12  # where each costs a call
UNKNOWN = (np.nan, np.nan)
BLOCK = 2**21  # so many numbers hold the weights of the resamples that are counted together


@dataclass(frozen=True)
class OperatingPoint:
    """The rule ``scores > threshold``. What cannot be estimated is NaN."""

    threshold: float
    value: float  # to expect on new rows
    apparent_value: float  # on the rows that chose the threshold
    counts: dict[str, float]  # tp, fp, fn and tn on those rows
    threshold_interval: tuple[float, float]  # of the thresholds that the resamples chose
    value_interval: tuple[float, float]  # for the population's value at ``threshold``
    feasible_share: float  # of the resamples: those with both classes and a rule that meets the constraints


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
    ``groups``. How much it flatters the value there is taken off the value and its interval (Efron's
    optimism). The intervals aim at this ``coverage``, and are approximate.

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
    goal = goal if goal.confident else noting_copies(goal, scores)  # or else `given_scores` has looked
    curve = Curve(goal, scores)
    cut = curve.confirmed_choice()
    threshold, apparent = float(curve.threshold(cut)), float(curve.value[cut])
    counts = dict(zip(CELLS, curve.counts[:, cut].tolist(), strict=True))

    trials = _bootstrap(curve, scores, cut, n_resamples, generator(random_state))
    feasible_share = float(np.isfinite(trials.threshold).mean())
    thresholds, values, optimisms = np.array(trials)[:, np.isfinite(trials).all(axis=0)]
    units = float(goal.mass.sum() if goal.units is None else (np.bincount(goal.units, goal.mass) > 0).sum())
    if len(optimisms) < 2 or units < 2:
        return OperatingPoint(threshold, np.nan, apparent, counts, UNKNOWN, UNKNOWN, feasible_share)

    # The optimism varies between samples too, so each resample's value is corrected by another one's.
    corrected = _percentiles(values - np.roll(optimisms, 1), coverage, units)
    unseen = _with_unseen_rows(curve, cut, -np.log((1 - coverage) / 2))
    possible = _span(np.nanmin(curve.value), np.nanmax(curve.value), *values, *unseen)  # no F1 below 0
    value, *ends = np.clip([apparent - optimisms.mean(), *corrected], *possible)
    threshold_interval = _span(threshold, *_percentiles(thresholds, coverage, units))
    value_interval = _span(value, *ends, *unseen) if np.ptp([*values, *unseen]) else UNKNOWN
    return OperatingPoint(
        threshold, float(value), apparent, counts, threshold_interval, value_interval, feasible_share
    )


def _span(*numbers: float) -> tuple[float, float]:
    return float(min(numbers)), float(max(numbers))


def _percentiles(draws: Array, coverage: float, units: float) -> Array:
    """Those of few units are too narrow, so they are widened to Student's (Hesterberg 2015)."""
    tail = ndtr(np.sqrt(units / (units - 1)) * stdtrit(units - 1, (1 - coverage) / 2))
    return np.quantile(draws, [tail, 1 - tail], method="weibull")


def _with_unseen_rows(curve: Curve, cut: int, rows: float) -> Array:
    """The values with so many rows more in each count. No resample has a mistake that the sample lacks."""
    if not curve.goal.counted:
        return np.array([curve.value[cut]])
    goal = curve.goal
    typical = np.tile(goal.scale * goal.grains * goal.totals / goal.totals[:, :1], (2, 1))  # in each table
    values = goal.of_counts(curve.tables[:, cut, None] + rows * np.eye(4)[..., None] * typical[:, None])
    return values[np.isfinite(values)]


def _bootstrap(curve: Curve, scores: Array, cut: int, count: int, rng: np.random.Generator) -> Trials:
    last = len(curve.levels)
    steps = np.geomspace(1, last, STEPS if curve.goal.counted else BLACK_BOX_STEPS).round().astype(int)
    cuts = np.unique(np.clip([cut, *(cut - steps), *(cut + steps)], 0, last))
    given = np.searchsorted(cuts, cut)
    goal, bins, hefts = _merged(curve.goal, np.searchsorted(cuts, curve.cut(scores), side="right"))
    grains = curve.goal.scale * curve.evidence.at(slice(None), cuts, None).grains
    tried = np.isin(np.arange(last + 1), cuts)  # a function has been called only where the constraints hold
    on_sample = (curve.value if goal.counted else curve.values(goal.metric, among=tried))[cuts]

    parts = []
    for block in blocks(count, BLOCK // goal.tables.sides.size):
        weights = _resampled(goal, hefts, len(range(count)[block]), rng)
        tables = _tables(goal, bins, weights)
        values = _values(goal, bins, weights, tables, weighted=curve.weight is not None)
        own = _choices(goal, values, Evidence(tables[..., goal.bounded_tables], grains))
        gain = values[own, np.arange(len(own))] - values[given]
        loss = on_sample[given] - on_sample[own]
        thresholds = np.where(own < 0, np.nan, curve.threshold(cuts[own]))
        parts.append([thresholds, values[given], np.where(own < 0, np.nan, gain + loss)])
    return Trials(*np.concatenate(parts, axis=1))


def _merged(goal: Goal, bins: Array) -> tuple[Goal, Array, Array]:
    """Rows that nothing tells apart become one. Also return their bins, and the weight of an observation."""
    kept, hefts = np.flatnonzero(goal.mass), np.bincount(goal.observations, goal.weight)[goal.observations]
    sizes = np.unique(hefts, return_inverse=True)[1] if goal.units is None else goal.units
    traits = [bins, goal.kinds(), sizes]
    keys = np.ravel_multi_index(traits, [trait.max() + 1 for trait in traits])[kept]
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    merged = replace(
        goal.on(kept[first]),
        weight=1.0 * np.bincount(place, None if goal.weight is None else goal.weight[kept]),
    )
    return merged, bins[kept[first]], hefts[kept[first]]


def _resampled(goal: Goal, hefts: Array, count: int, rng: np.random.Generator) -> Array:
    """The weight of each row in each resample. Observations are drawn, and keep their weights."""
    assert goal.weight is not None
    if goal.units is None:
        observed = np.rint(goal.weight / hefts)
        return 1.0 * hefts * rng.multinomial(int(observed.sum()), observed / observed.sum(), count)
    names, unit = np.unique(goal.units, return_inverse=True)
    return goal.weight * rng.multinomial(len(names), np.full(len(names), 1 / len(names)), count)[:, unit]


def _tables(goal: Goal, bins: Array, weights: Array) -> Array:
    """Of shape (4, cut-offs, resamples, T). A resample is one more weighting of the rows, as a table is."""
    amounts = weights[:, None] * (1 if goal.amounts is None else goal.amounts)
    tables = Sweep(goal.y, -bins, amounts=amounts.reshape(-1, len(bins))).tables
    return tables.reshape(4, -1, *amounts.shape[:2])


def _values(goal: Goal, bins: Array, weights: Array, tables: Array, weighted: bool) -> Array:
    """The metric at each cut-off of each resample; NaN where that has only one class."""
    both = tables[:2, -1, :, 0].all(axis=0)
    if goal.counted:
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
