"""A bound on a second metric: on all rows, in each group, or on the gap between the groups.

Its methods take counts of shape (4, ..., 1 + G): the table of all rows, and then one for each group.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.metrics.base import Immutable, Metric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.tables import differentiate_each

ROUNDING = 1e-12
FEWEST_FLAGGED = 16  # The first sequence of tests starts here, as fewer rows prove next to nothing.
USUAL_LEVEL = 0.95  # This is the level of the reported limit, for a constraint that names none.
DIGITS = 4  # A bound is relaxed in steps of the last of so many significant digits.


class Evidence(NamedTuple):
    """Counts, and the weight of one effective observation in each. Their product is a count's variance."""

    counts: Array
    weight_per_observation: Array

    def at(self, *index: Any) -> "Evidence":
        """Index both arrays alike."""
        weights = np.broadcast_to(self.weight_per_observation, self.counts.shape)
        return Evidence(self.counts[index], weights[index])

    def diluted(self, design_effect: float) -> "Evidence":
        """Return the same counts, made of so many times fewer independent observations."""
        return Evidence(self.counts, design_effect * self.weight_per_observation)

    @property
    def flagged(self) -> Array:
        """This is the number of observations above each cut-off of a sweep."""
        counts, weights = self.at(slice(2), slice(None), 0)
        return (counts / weights[:, -1:]).sum(axis=0)

    def errors(self, metric: Metric, padding: float) -> Array:
        """Return the metric's standard error in each table: Agresti and Coull's, by the delta method."""
        padded = self.counts + padding * self.weight_per_observation
        slopes = differentiate_each(metric.of_counts, padded)
        return np.sqrt((padded * self.weight_per_observation * slopes**2).sum(axis=0))

    def outcomes(self, proportion: Array) -> "Evidence":
        """Merge the four counts into the successes and the failures of a proportion."""
        counts, weights = self
        padded = counts + weights
        merged_weights = np.tensordot(proportion, padded * weights, 1) / np.tensordot(proportion, padded, 1)
        return Evidence(np.tensordot(proportion, counts, 1), merged_weights)


class Constraint(Immutable):
    """Require that a metric of the four counts stays within bounds.

    Parameters
    ----------
    metric : str or metric object
    at_least, at_most : float, optional
    confidence : float in [0.5, 1), optional
        Without it, the bound is met by the held-out counts, and so holds on new rows about half of the
        time. With it, the bound holds in the population with this probability. The test is the exact
        binomial one for a proportion such as precision or recall, and a normal approximation otherwise.
    max_gap : float, optional
        The most by which the metric may differ between two groups of ``sensitive_features``.
    per_group : bool
        Whether ``at_least`` and ``at_most`` must hold within each of those groups.

    Examples
    --------
    >>> Constraint("precision", at_least=0.9, confidence=0.95)
    Constraint('precision', at_least=0.9, confidence=0.95)
    >>> Constraint("recall", max_gap=0.05)  # equal opportunity
    Constraint('recall', max_gap=0.05)
    """

    def __init__(
        self,
        metric: MetricLike,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        confidence: float | None = None,
        max_gap: float | None = None,
        per_group: bool = False,
    ) -> None:
        resolved = resolve(metric)
        if not resolved.uses_counts or resolved.priced:
            raise ValueError(f"A constraint needs a metric of the four counts, which {resolved.name} is not.")
        checks.flag(per_group, "per_group")
        if at_least is None and at_most is None and (max_gap is None or per_group):
            raise ValueError(f"A constraint needs at_least or at_most{'' if per_group else ', or max_gap'}.")
        checks.optional(checks.within, at_least, "at_least")
        self._floor = -np.inf if at_least is None else at_least
        self._ceiling = np.inf if at_most is None else at_most
        checks.optional(checks.within, at_most, "at_most", self._floor, ends="[)")
        checks.optional(checks.within, max_gap, "max_gap", 0, ends="[)")
        checks.optional(checks.within, confidence, "confidence", 0.5, 1, "[)")
        self.metric = resolved
        self.at_least = at_least
        self.at_most = at_most
        self.confidence = confidence
        self.max_gap = max_gap
        self.per_group = per_group

    def __repr__(self) -> str:
        _, *given = self._arguments.items()  # The metric comes first.
        options = [f"{key}={value!r}" for key, value in given if value is not None and value is not False]
        return f"Constraint({self.metric.name!r}, {', '.join(options)})"

    @property
    def grouped(self) -> bool:
        """Whether it speaks of the sensitive groups."""
        return self.per_group or self.max_gap is not None

    @property
    def level(self) -> float:
        """This is the confidence of each of its one-sided tests. Two bounds share the risk."""
        is_two_sided = self.at_least is not None and self.at_most is not None
        return 1 - (1 - (self.confidence or USUAL_LEVEL)) / (1 + is_two_sided)

    def relaxed(self, steps: int) -> "Constraint":
        """Return the constraint with each of its bounds moved outwards, in steps of the fourth digit."""
        directions = {"at_least": -1, "at_most": 1, "max_gap": 1}
        bounds = {name: getattr(self, name) for name in directions if getattr(self, name) is not None}
        size = max(map(abs, bounds.values())) or 0.1
        decimals = DIGITS - 1 - int(np.floor(np.log10(size)))
        distance = steps * 10.0**-decimals
        moved = {name: float(bound + directions[name] * distance) for name, bound in bounds.items()}
        return self.set_params(**{name: round(bound, decimals + 6) for name, bound in moved.items()})

    def room_within_bounds(self, values: Array) -> tuple[Array, Array]:
        """Return how far the values lie above ``at_least`` and below ``at_most``."""
        return values - self._floor, self._ceiling - values

    def room(self, evidence: Evidence, rivals: Evidence | None = None) -> Array:
        """Return by how much each inequality is met in each table, less any margin of confidence.

        The shape is (..., inequalities, T), and the room is infinite where an inequality does not apply. A
        gap makes the last two: each group against the lowest, and against the highest. Those two extremes are
        taken from the ``rivals``, if these are given.
        """
        room, error = self._inequalities(evidence, rivals)
        return room - ndtri(self.confidence) * error if self.confidence else room

    def slack(self, evidence: Evidence) -> Array:
        """Return the least room, which is negative if the constraint is not met."""
        return np.nan_to_num(self.room(evidence).min(axis=(-2, -1)) + ROUNDING, nan=-np.inf, neginf=-np.inf)

    def met(self, evidence: Evidence, first_tested: float | None = None) -> Array:
        """Mark the cut-offs of a sweep that meet it. With ``confidence``, all marks are right together.

        If the metric can only rise or only fall along the sweep, that needs no correction for many tests.
        Otherwise the cut-offs are tested in order. The tests begin at the flagged fraction ``first_tested``,
        if other rows have suggested one.
        """
        if not self.confidence:
            return self.slack(evidence) >= 0
        if self._is_monotone:
            return self._p_values(evidence) <= 1 - self.level
        return _fixed_sequences(self._p_values(evidence), 1 - self.level, evidence.flagged, first_tested)

    def limits(self, evidence: Evidence) -> Array:
        """Return the metric's one-sided confidence limit in each table, on the side of the nearer bound.

        For a constraint that only bounds a gap, each table has the upper limit of that gap.
        """
        values = self.metric.of_counts(evidence.counts)
        sure = self.set_params(confidence=self.level)
        if self.at_least is None and self.at_most is None:
            return np.full(len(values), self.max_gap - sure.room(evidence).min())
        proportion = self.metric.proportion()
        if proportion is None:
            margins = ndtri(self.level) * sure._errors(evidence)
            lower, upper = values - margins, values + margins
        else:
            outcomes = evidence.outcomes(proportion)
            lower = _binomial_limit(outcomes, self.level)
            upper = 1 - _binomial_limit(outcomes.at(slice(None, None, -1)), self.level)
        return np.where(np.less(*self.room_within_bounds(values)), lower, upper)

    @property
    def _is_monotone(self) -> bool:
        form = self.metric.coefficients(0.3)  # Any prior gives the same signs.
        if self.max_gap is not None or form is None:
            return False
        numerator, denominator = form[:, :2]  # These are the factors of TP and FP.
        return not denominator.any() and numerator.prod() >= 0

    def _errors(self, evidence: Evidence) -> Array:
        """Return the metric's standard error in each table, or zeros without a confidence level."""
        if not self.confidence:
            return np.zeros(evidence.counts.shape[1:])
        return evidence.errors(self.metric, padding=max(ndtri(self.confidence) ** 2 / 2, 0.5))

    def _inequalities(self, evidence: Evidence, rivals: Evidence | None = None) -> tuple[Array, Array]:
        """Return the room in each inequality, and its standard error."""
        evidence = evidence if self.grouped else evidence.at(..., slice(1))
        values, errors = self.metric.of_counts(evidence.counts), self._errors(evidence)
        table = np.arange(values.shape[-1])
        is_bounded = (table > 0) == self.per_group
        given = zip((self.at_least, self.at_most), self.room_within_bounds(values), strict=True)
        parts = [(is_bounded, room, errors) for bound, room in given if bound is not None]
        if self.max_gap is not None:
            others = (values, errors)
            if rivals is not None:
                others = (self.metric.of_counts(rivals.counts), self._errors(rivals))
            for find in (np.argmin, np.argmax):
                extreme = 1 + find(others[0][..., 1:], axis=-1, keepdims=True)
                rival, rival_error = (np.take_along_axis(one, extreme, -1) for one in others)
                is_other_group = (table > 0) & (table != extreme)
                gaps = np.abs(values - rival)
                parts.append((is_other_group, self.max_gap - gaps, np.hypot(errors, rival_error)))
        rooms = np.broadcast_arrays(*(np.where(applies, room, np.inf) for applies, room, _ in parts))
        spreads = np.broadcast_arrays(*(np.where(applies, error, 0) for applies, _, error in parts))
        return np.stack(rooms, axis=-2), np.stack(spreads, axis=-2)

    def _p_values(self, evidence: Evidence) -> Array:
        """Test the hypothesis that some inequality fails in the population."""
        proportion = self.metric.proportion()
        if proportion is None or self.max_gap is not None:
            room, error = self._inequalities(evidence)
            return np.nan_to_num(ndtr(-room / (error + ROUNDING)), nan=1.0).max(axis=(-2, -1))
        outcomes = evidence.at(..., slice(1, None) if self.per_group else slice(1)).outcomes(proportion)
        too_low = _binomial_tail(outcomes, self._floor)
        too_high = _binomial_tail(outcomes.at(slice(None, None, -1)), 1 - self._ceiling)
        return np.maximum(too_low, too_high).max(axis=-1)


def _binomial_tail(outcomes: Evidence, fraction: float) -> Array:
    """Return the chance of so many successes or more, if they hold this fraction of the population's weight.

    Observations are counted, and the fraction of the weight is turned into an observation's chance of
    success. So the test is exact where each of the two outcomes has a single weight.
    """
    if fraction <= 0:
        return np.zeros(outcomes.counts.shape[1:])
    success_weight, failure_weight = outcomes.weight_per_observation
    successes, failures = outcomes.counts / outcomes.weight_per_observation
    chance = fraction / (fraction + max(1 - fraction, 0) * success_weight / failure_weight)
    return np.where(successes > 0, betainc(np.maximum(successes, ROUNDING), failures + 1, chance), 1.0)


def _binomial_limit(outcomes: Evidence, level: float) -> Array:
    """Return Clopper and Pearson's lower limit, which is the inverse of `_binomial_tail`."""
    success_weight, failure_weight = outcomes.weight_per_observation
    successes, failures = outcomes.counts / outcomes.weight_per_observation
    chance = betaincinv(np.maximum(successes, ROUNDING), failures + 1, 1 - level)
    return chance * success_weight / (chance * success_weight + (1 - chance) * failure_weight)


def _fixed_sequences(p: Array, risk: float, flagged: Array, first_tested: float | None) -> Array:
    """Test the cut-offs in order, until the first failure (learn-then-test, Angelopoulos et al. 2021).

    One early failure would end it all. So unless ``first_tested`` says where to begin, a new sequence begins
    wherever the flagged rows have doubled. The sequences divide the risk, and one that gets through passes
    its part on to the next (Wiens' fallback).
    """
    doublings = max(1, int(np.log2(max(flagged[-1], 1) / FEWEST_FLAGGED)))
    fractions = 2.0 ** np.arange(-doublings, 0) if first_tested is None else np.array([first_tested])
    starts = np.searchsorted(flagged, fractions * flagged[-1] * (1 - ROUNDING))
    passed, allowed = np.zeros(len(p), bool), 0.0
    for start, stop in pairwise([*starts, len(p)]):
        allowed += risk / len(fractions)
        passed[start:stop] = np.logical_and.accumulate(p[start:stop] <= allowed)
        if not passed[start:stop].all():
            allowed = 0.0
    return passed


def as_list(constraint: Any) -> list[Constraint]:
    """Return what a user passed as ``constraint``, which is none, one or several, as a list."""
    if constraint is None:
        return []
    given = list(constraint) if isinstance(constraint, list | tuple) else [constraint]
    if not all(isinstance(one, Constraint) for one in given):
        raise ValueError(f"constraint must be an lfrac.Constraint or a list of them, not {constraint!r}.")
    return given


class Infeasible(ValueError):
    """No rule meets the constraints. One does once each is `relaxed` by its number of ``steps``, if known."""

    def __init__(
        self, constraints: tuple[Constraint, ...], is_conflicting: Array, steps: Array | None
    ) -> None:
        super().__init__(constraints, is_conflicting, steps)
        self.constraints, self.is_conflicting, self.steps = constraints, is_conflicting, steps

    def __str__(self) -> str:
        conflicting = [repr(self.constraints[place]) for place in np.flatnonzero(self.is_conflicting)]
        refusal = f"No model meets {' together with '.join(conflicting)}."
        if self.steps is None:
            return f"{refusal} Ask for less, or add rows."
        relaxed = relaxed_by(self.constraints, self.steps)
        possible = " together with ".join(repr(relaxed[place]) for place in np.flatnonzero(self.steps))
        return f"{refusal} The best that these rows can show is {possible}. Ask for that, or add rows."


def relaxed_by(constraints: tuple[Constraint, ...], steps: Array) -> tuple[Constraint, ...]:
    """Relax each constraint by its own number of steps."""
    return tuple(map(Constraint.relaxed, constraints, steps))
