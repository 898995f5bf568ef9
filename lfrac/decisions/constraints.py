"""A bound on a second metric: on all rows, in each group, or on the gap between the groups.

Its methods take counts of shape (4, ..., 1 + G): the table of all rows, and then one for each group.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, ndtr, ndtri

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.metrics.base import Immutable
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.tables import differentiate_each

ROUNDING = 1e-12
FEWEST_FLAGGED = 16  # where the first sequence of tests starts; fewer rows prove next to nothing


class Evidence(NamedTuple):
    """Counts, and the weight of one observation in each. Their product is a count's variance."""

    counts: Array
    grains: Array

    def at(self, *index: Any) -> "Evidence":
        return Evidence(self.counts[index], np.broadcast_to(self.grains, self.counts.shape)[index])

    @property
    def flagged(self) -> Array:
        """The observations above each cut-off of a sweep."""
        counts, grains = self.at(slice(2), slice(None), 0)
        return (counts / grains[:, -1:]).sum(axis=0)

    def errors(self, metric: CountMetric, padding: float) -> Array:
        """The metric's standard error in each table: Agresti and Coull's, by the delta method."""
        padded = self.counts + padding * self.grains
        slopes = differentiate_each(metric.of_counts, padded)
        return np.sqrt((padded * self.grains * slopes**2).sum(axis=0))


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
        if not isinstance(resolved, CountMetric) or resolved.priced:
            raise ValueError(f"A constraint needs a metric of the four counts, which {resolved.name} is not.")
        checks.flag(per_group, "per_group")
        if at_least is None and at_most is None and (max_gap is None or per_group):
            raise ValueError(f"A constraint needs at_least or at_most{'' if per_group else ', or max_gap'}.")
        if at_least is not None:
            checks.within(at_least, "at_least")
        if at_most is not None:
            checks.within(at_most, "at_most", -np.inf if at_least is None else at_least, ends="[)")
        if max_gap is not None:
            checks.within(max_gap, "max_gap", 0, ends="[)")
        if confidence is not None:
            checks.within(confidence, "confidence", 0.5, 1, "[)")
        self.metric = resolved
        self.at_least = at_least
        self.at_most = at_most
        self.confidence = confidence
        self.max_gap = max_gap
        self.per_group = per_group

    def __repr__(self) -> str:
        given = [(key, value) for key, value in self._arguments.items() if key != "metric"]
        options = [f"{key}={value!r}" for key, value in given if value is not None and value is not False]
        return f"Constraint({self.metric.name!r}, {', '.join(options)})"

    @property
    def grouped(self) -> bool:
        return self.per_group or self.max_gap is not None

    def room(self, evidence: Evidence, rivals: Evidence | None = None) -> Array:
        """By how much each inequality is met in each table, less any margin of confidence: (..., parts, T).

        It is infinite where none applies. A gap is the last two parts: each group against the lowest, and
        against the highest, which are those of the ``rivals`` if they are given.
        """
        room, error = self._inequalities(evidence, rivals)
        return room - ndtri(self.confidence) * error if self.confidence else room

    def slack(self, evidence: Evidence) -> Array:
        """The least room: negative if the constraint is not met."""
        return np.nan_to_num(self.room(evidence).min(axis=(-2, -1)) + ROUNDING, nan=-np.inf, neginf=-np.inf)

    def met(self, evidence: Evidence, start: float | None = None) -> Array:
        """Which cut-offs of a sweep meet it. With ``confidence``, all of them are right together.

        If the metric can only rise or only fall along the sweep, that needs no correction for many tests.
        Otherwise they are tested in order, from the flagged share ``start`` if other rows have suggested one.
        """
        if not self.confidence:
            return self.slack(evidence) >= 0
        level = (1 - self.confidence) / (1 if self.at_least is None or self.at_most is None else 2)
        if self._monotone:
            return self._p_values(evidence) <= level
        return _fixed_sequences(self._p_values(evidence), level, evidence.flagged, start)

    def reached(self, counts: Array) -> str:
        """What one set of counts comes to, in words."""
        values = self.metric.of_counts(counts)
        bounded = values[self._bounded_tables]
        parts = []
        if self.at_least is not None or self.at_most is not None:
            too_low = self.at_most is None or (self.at_least is not None and bounded.min() < self.at_least)
            where = " in the worst group" if self.per_group else ""
            parts.append(
                f"{self.metric.name} reached{where} is {bounded.min() if too_low else bounded.max():.4g}"
            )
        if self.max_gap is not None:
            parts.append(f"gap in {self.metric.name} reached is {np.ptp(values[1:]):.4g}")
        return ", and the ".join(parts)

    @property
    def _bounded_tables(self) -> slice:
        return slice(1, None) if self.per_group else slice(1)

    @property
    def _monotone(self) -> bool:
        form = self.metric.coefficients(0.3)
        return self.max_gap is None and form is not None and not form[1, :2].any() and form[0, :2].prod() >= 0

    def _measured(self, evidence: Evidence) -> tuple[Array, Array]:
        """The metric in each table and, for a confidence level, its standard error."""
        evidence = evidence if self.grouped else evidence.at(..., slice(1))
        value = self.metric.of_counts(evidence.counts)
        if not self.confidence:
            return value, np.zeros(value.shape)
        return value, evidence.errors(self.metric, max(ndtri(self.confidence) ** 2 / 2, 0.5))

    def _inequalities(self, evidence: Evidence, rivals: Evidence | None = None) -> tuple[Array, Array]:
        """The room in each, and its standard error."""
        value, error = self._measured(evidence)
        is_group, parts = np.arange(value.shape[-1]) > 0, []
        if self.at_least is not None:
            parts.append((is_group == self.per_group, value - self.at_least, error))
        if self.at_most is not None:
            parts.append((is_group == self.per_group, self.at_most - value, error))
        if self.max_gap is not None:
            others = (value, error) if rivals is None else self._measured(rivals)
            for find in (np.argmin, np.argmax):
                extreme = 1 + find(others[0][..., 1:], axis=-1, keepdims=True)
                rival, rival_error = (np.take_along_axis(one, extreme, -1) for one in others)
                applies = is_group & (np.arange(len(is_group)) != extreme)
                parts.append(
                    (applies, self.max_gap - np.abs(value - rival), np.sqrt(error**2 + rival_error**2))
                )
        rooms = np.broadcast_arrays(*(np.where(applies, room, np.inf) for applies, room, _ in parts))
        errors = np.broadcast_arrays(*(np.where(applies, error, 0) for applies, _, error in parts))
        return np.stack(rooms, axis=-2), np.stack(errors, axis=-2)

    def _p_values(self, evidence: Evidence) -> Array:
        """Of the hypothesis that some inequality fails in the population."""
        proportion = self.metric.proportion()
        if proportion is None or self.max_gap is not None:
            room, error = self._inequalities(evidence)
            return np.nan_to_num(ndtr(-room / (error + ROUNDING)), nan=1.0).max(axis=(-2, -1))
        counts, grains = evidence.at(..., self._bounded_tables)
        outcomes, padded = np.tensordot(proportion, counts, 1), counts + grains
        grains = np.tensordot(proportion, padded * grains, 1) / np.tensordot(proportion, padded, 1)
        p = np.zeros(outcomes.shape[1:])
        if self.at_least is not None:
            p = _binomial_tail(outcomes, grains, self.at_least)
        if self.at_most is not None:
            p = np.maximum(p, _binomial_tail(outcomes[::-1], grains[::-1], 1 - self.at_most))
        return p.max(axis=-1)


def _binomial_tail(outcomes: Array, grains: Array, share: float) -> Array:
    """The probability of so many successes or more, if they hold this share of the weight in the population.

    ``outcomes`` are the weights of the successes and of the failures. Observations are counted, and the share
    is turned into an observation's chance, so the test is exact where each outcome has one weight.
    """
    if share <= 0:
        return np.zeros(outcomes.shape[1:])
    successes, failures = outcomes / grains
    chance = share / (share + max(1 - share, 0) * grains[0] / grains[1])
    return np.where(successes > 0, betainc(np.maximum(successes, ROUNDING), failures + 1, chance), 1.0)


def _fixed_sequences(p: Array, level: float, flagged: Array, start: float | None) -> Array:
    """Test the cut-offs in order, until the first failure (learn-then-test, Angelopoulos et al. 2021).

    One early failure would end it all. So without a ``start``, a new sequence begins wherever the flagged
    rows have doubled. They share the level, and one that gets through passes its share on (Wiens' fallback).
    """
    doublings = max(1, int(np.log2(max(flagged[-1], 1) / FEWEST_FLAGGED)))
    shares = 2.0 ** np.arange(-doublings, 0) if start is None else np.array([start])
    passed, allowed = np.zeros(len(p), bool), 0.0
    for first, stop in pairwise([*np.searchsorted(flagged, shares * flagged[-1] * (1 - ROUNDING)), len(p)]):
        allowed += level / len(shares)
        passed[first:stop] = np.logical_and.accumulate(p[first:stop] <= allowed)
        if not passed[first:stop].all():
            allowed = 0.0
    return passed


def as_list(constraint: Any) -> list[Constraint]:
    """What a user passed as ``constraint``: none, one or several."""
    given = (
        list(constraint) if isinstance(constraint, list | tuple) else [constraint] * (constraint is not None)
    )
    if not all(isinstance(one, Constraint) for one in given):
        raise ValueError(f"constraint must be an lfrac.Constraint or a list of them, not {constraint!r}.")
    return given


def unmet(constraints: Sequence[Constraint], evidence: Evidence, met: Array) -> ValueError:
    """The error for when none of m rules meets all constraints. ``met`` has a row for each constraint."""
    places = range(len(constraints))
    subsets = (list(subset) for size in places for subset in combinations(places, size + 1))
    conflict = [
        constraints[k] for k in next(subset for subset in subsets if not met[subset].all(axis=0).any())
    ]
    closest = evidence.counts[:, np.min([one.slack(evidence) for one in conflict], axis=0).argmax()]
    reached = "; the ".join(constraint.reached(closest) for constraint in conflict)
    message = f"No model meets {' together with '.join(map(repr, conflict))}. The closest {reached}."
    if any(constraint.confidence for constraint in conflict):
        message += " The held-out rows cannot show the bound with that confidence: ask for less, or add rows."
    return ValueError(message)
