"""The one description of the rows: their labels and weights, which belong together, and their order in time.

An *observation* is a row together with its copies. A *cluster* is a set of observations that may depend on
each other, and that are therefore never split between choosing a rule and judging it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac._arrays import Array, on_rows, ones_if_none, quantiles
from lfrac._messages import option
from lfrac.decisions.copies import equal_rows, find_copies, pair_codes
from lfrac.decisions.targets import Target
from lfrac.metrics.ranking import in_rows
from lfrac.schema.tables import as_numbers

# So many observations are added to each count, so that an empty one has a slope and an uncertainty.
PADDING = 0.5
# Rows that are close in time depend on each other, but long periods hardly do. So the standard errors of a
# series come from the differences between this many periods (the method of batch means).
PERIODS = 20


@dataclass(frozen=True)
class Sample:
    """Each field but ``target`` has one value for each row, or is None if nothing is known of it."""

    target: Target
    weight: Array | None = None  # as the user gave it
    groups: Array | None = None  # the user's groups, or else the queries
    qid: Array | None = None  # the query
    time: Array | None = None  # the rank of the row's moment
    equal: Array | None = None  # the same number for rows that are equal in X and in time
    copies: Array | None = None  # the same number for the rows of one observation

    @classmethod
    def of(
        cls,
        target: Target,
        weight: Array | None = None,
        *,
        X: Any = None,
        groups: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> "Sample":
        """Check a user's arguments. Copies are looked for in X, unless groups say what belongs together."""
        n = target.truth.shape[1]
        queries = checks.optional_codes(qid, "qid", n)
        group_codes = queries if groups is None else checks.codes(groups, "groups", n)[1]
        moments = None if time is None else _ranked_moments(time, queries, n)
        sample = cls(target, weight, group_codes, queries, moments)
        if X is None:
            return sample

        equal = equal_rows(X) if moments is None else pair_codes(equal_rows(X), moments)
        copies = find_copies(equal, target.label_codes(), sample.rows) if group_codes is None else None
        return replace(sample, equal=equal, copies=copies)

    def on(self, rows: Array) -> "Sample":
        """Return the sample of some rows. A row that is taken twice is still one observation."""
        target = self.target.having(self.target.truth.take(rows, axis=1))
        per_row = (self.weight, self.groups, self.qid, self.time, self.equal, self.observations)
        return Sample(target, *(on_rows(values, rows) for values in per_row))

    def __len__(self) -> int:
        return self.target.truth.shape[1]

    @cached_property
    def rows(self) -> Array:
        """These are the rows that count, which are those of positive weight."""
        return np.flatnonzero(ones_if_none(self.weight, len(self)))

    @cached_property
    def observations(self) -> Array:
        """Each row has the number of its observation."""
        return np.arange(len(self)) if self.copies is None else self.copies

    @cached_property
    def n_copies(self) -> int:
        """So many rows repeat an earlier row of their observation, with its label."""
        pairs = pair_codes(self.observations, self.target.label_codes())[self.rows]
        return len(pairs) - int(np.count_nonzero(np.bincount(pairs)))

    @property
    def is_clustered(self) -> bool:
        """Whether the user has said that some observations depend on each other."""
        return self.groups is not None or self.time is not None

    @cached_property
    def clusters(self) -> Array:
        """Each row has the number of its cluster: its group, its period of time, or else its observation."""
        if self.groups is not None:
            return self.groups
        if self.time is None:
            return self.observations
        period_ends = quantiles(self.time[self.rows], np.arange(1, PERIODS) / PERIODS, None)
        return np.searchsorted(period_ends, self.time)

    @cached_property
    def mean_weight(self) -> float:
        """This is the mean weight of an observation."""
        totals = np.bincount(self.observations, self.weight)
        return float(totals.sum() / np.count_nonzero(totals))

    @cached_property
    def normalised_weight(self) -> Array:
        """These weights sum to the number of observations, so that their scale adds no evidence."""
        return ones_if_none(self.weight, len(self)) / self.mean_weight

    @property
    def weight_in_rows(self) -> Array | None:
        """These are the weights for a user's model, whose penalty must not depend on their scale."""
        return None if self.weight is None else in_rows(self.weight)

    @cached_property
    def observation_weight(self) -> Array:
        """Each row has the normalised weight of its whole observation."""
        return np.bincount(self.observations, self.normalised_weight)[self.observations]

    @cached_property
    def squared_weight(self) -> Array:
        """Each row has its part of its observation's squared weight. These sum to a count's variance."""
        return self.normalised_weight * self.observation_weight

    def _sum_by_class(self, values: Array) -> Array:
        """Sum over the positives and over the negatives of each class or label, into the shape (2, K)."""
        return np.vecdot(np.array([self.target.truth, ~self.target.truth]), values)

    @cached_property
    def weight_per_observation(self) -> Array:
        """This is the weight of one effective observation, among the positives and among the negatives."""
        totals = self._sum_by_class(self.normalised_weight)
        squares = self._sum_by_class(self.squared_weight)
        return np.divide(squares, totals, out=np.ones(totals.shape), where=totals > 0)

    @cached_property
    def effective_sizes(self) -> Array:
        """Unequal weights are worth fewer observations. These are Kish's numbers, of shape (2, K)."""
        return self._sum_by_class(self.normalised_weight) / self.weight_per_observation

    @cached_property
    def priors(self) -> Array:
        """These are the fractions of the weight in each class or label, kept a little off 0 and 1."""
        padding = PADDING * self.weight_per_observation
        positives = self.target.truth @ self.normalised_weight + padding[0]
        return positives / (self.normalised_weight.sum() + padding.sum(axis=0))


def _ranked_moments(time: Any, queries: Array | None, n: int) -> Array:
    """Rank dates or numbers, of any type or format. A query takes place when its last row does."""
    name = option("time").rstrip("=")
    checks.vector(np.zeros(np.shape(time)), name, n)
    moments = as_numbers(time, name)
    if (missing := np.isnan(moments)).any():
        raise ValueError(
            f"{name} has {missing.sum()} missing values, the first in row {missing.argmax() + 1}."
        )
    if queries is not None:
        moments = pd.Series(moments).groupby(queries).transform("max").to_numpy()
    return np.unique(moments, return_inverse=True)[1]
