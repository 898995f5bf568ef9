"""Metrics of a ranking. Tied rows share their places, so the order of the rows never matters.

A *list* is one model's ranking of one query. Every metric is a sum over the runs of equal scores that
hold a positive, which lets all models and queries go through one sort.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from lfrac._arrays import Array
from lfrac.metrics.base import Metric

_SCORES_AT_ONCE = 2**18
STEPS = 6  # recalls whose mean stands for that of all from 0 to 1, in training
LEAST_STEPS = 3  # the same for a narrow range
ROUNDING = 1e-9


class Quotas(NamedTuple):
    """A ranking metric as the mean of a ``rate``, over thresholds that each flag a fraction of some rows."""

    fractions: Array  # of shape (thresholds, queries); a fraction of the positives is one of all queries
    of_positives: bool  # or else of all rows
    rate: str = "precision"

    @classmethod
    def breaking_even(cls, y: Array, weight: Array, qid: Array | None) -> "Quotas":
        """Each query flags as many rows as it has positives."""
        qid = np.zeros(len(y), int) if qid is None else qid
        return cls(np.bincount(qid, weight * y)[None] / np.maximum(np.bincount(qid, weight), 1e-300), False)

    @classmethod
    def of_recalls(cls, low: float, high: float, rate: str = "precision") -> "Quotas":
        steps = 1 if low == high else max(LEAST_STEPS, round(STEPS * (high - low)))
        return cls(low + (high - low) * (np.arange(steps)[:, None] + 0.5) / steps, True, rate)


class Runs(NamedTuple):
    """One entry for each run of equal scores that holds a positive. Rows count by their weight."""

    size: Array  # rows in the run
    hits: Array  # positives in it
    above: Array  # rows ranked above it
    hits_above: Array
    relevant: Array  # positives in its list
    length: Array  # rows in its list

    def within(self, k: Array | float) -> Array:
        """The positives that fall in the top k places."""
        return self.hits * np.clip((k - self.above) / self.size, 0, 1)


def _runs(y: Array, scores: Array, weight: Array, qid: Array) -> tuple[Array, Runs]:
    """Each run's model, and the runs."""
    order = np.argsort(-scores, axis=1)
    if qid.any():
        order = np.take_along_axis(order, np.argsort(qid[order], axis=1, kind="stable"), axis=1)
    ranked, query = np.take_along_axis(scores, order, axis=1), qid[order[0]]
    opens = np.ones(scores.shape, bool)
    opens[:, 1:] = (ranked[:, 1:] != ranked[:, :-1]) | (query[1:] != query[:-1])
    edges = np.append(np.flatnonzero(opens), opens.size)
    run = np.unique(np.searchsorted(edges, np.flatnonzero(y[order]), side="right"))
    model, start = np.divmod(edges[run - 1], len(y))
    stop = start + edges[run] - edges[run - 1]
    first = np.searchsorted(query, query[start])

    def totals(of: Array) -> tuple[Array, Array]:
        running = np.zeros((len(scores), len(y) + 1))
        np.cumsum(of[order], axis=1, out=running[:, 1:])
        return running[model, stop] - running[model, start], running[model, start] - running[model, first]

    (size, above), (hits, hits_above) = totals(weight), totals(weight * y)
    relevant = np.bincount(qid, weight * y)[query[start]]
    return model, Runs(size, hits, above, hits_above, relevant, np.bincount(qid, weight)[query[start]])


class RankingMetric(Metric):
    """A metric of scores. A query without a positive is left out of the mean, except for precision at k."""

    response = "scores"

    def __init__(self, name: str, gain: Callable[..., Array], k: int | None = None) -> None:
        self.name, self.gain, self.k = name, gain, k
        self.per_query = k is not None or gain in (ndcg, expected_precision, reciprocal_rank)
        self.symmetric = gain is roc_auc

    def check(self, weight: Array | None, qid: Any = None) -> None:
        super().check(weight, qid)
        discounts_by_place = self.per_query and self.k is None
        if discounts_by_place and weight is not None and (in_rows(weight) % 1).any():
            raise ValueError(
                f"{self.name} counts places, so sample_weight must be whole numbers of rows, "
                "or whole multiples of its least value."
            )

    def evaluate(
        self, y: Array, scores: Array, weight: Array | None = None, qid: Array | None = None
    ) -> Array:
        weight = np.ones(len(y)) if weight is None else in_rows(weight)
        qid = np.zeros(len(y), int) if qid is None else qid
        y = y & (weight > 0)
        if self.gain is roc_auc and not 0 < np.count_nonzero(y) < np.count_nonzero(weight):
            return np.full(len(scores), np.nan)
        queries = np.count_nonzero(np.bincount(qid, weight if self.gain is precision_at else weight * y))
        values = []
        for chunk in np.array_split(scores, min(len(scores), 1 + scores.size // _SCORES_AT_ONCE)):
            model, runs = _runs(y, chunk, weight, qid)
            gains = self.gain(runs) if self.k is None else self.gain(runs, self.k)
            values.append(np.bincount(model, gains, minlength=len(chunk)))
        return np.concatenate(values) / (int(queries) or 1)

    def n_flagged(self, y: Array, weight: Array, qid: Array | None) -> float | None:
        if self.k is None:
            return float(weight @ y) if self.gain is prbep else None
        fractions = self._top_fractions(weight, qid)
        return float(fractions @ np.bincount(np.zeros(len(y), int) if qid is None else qid, weight))

    def _top_fractions(self, weight: Array, qid: Array | None) -> Array:
        """Return the fraction of each query that its top k make."""
        assert self.k is not None
        rows = in_rows(weight)
        sizes = rows.sum(keepdims=True) if qid is None else np.bincount(qid, rows)
        return self.k / np.maximum(sizes, self.k)

    def quotas(self, y: Array, weight: Array, qid: Array | None) -> Quotas | None:
        if self.k is not None:
            return Quotas(self._top_fractions(weight, qid)[None], False)
        if self.gain is prbep:
            return Quotas.breaking_even(y, weight, qid)
        if self.per_query:
            return None
        return Quotas.of_recalls(0, 1, "specificity" if self.gain is roc_auc else "precision")


def in_rows(weight: Array) -> Array:
    """Turn weights into numbers of rows, which have places in a ranking, so that their scale does not matter.

    Whole multiples of the least weight are counts of rows. Any other weights get a mean of one row.
    """
    positive = weight[weight > 0]
    multiples = weight / positive.min()
    are_counts = np.allclose(multiples, multiples.round(), rtol=0, atol=1e-6)
    return multiples.round() if are_counts else weight / positive.mean()


def top_rows(scores: Array, qid: Array, k: int) -> Array:
    """Mark the k highest rows of each query. Of tied rows, the earlier ones are taken."""
    order = np.lexsort((-scores, qid))
    query_starts = np.searchsorted(qid[order], qid[order])
    place = np.empty(len(qid), int)
    place[order] = np.arange(len(qid)) - query_starts
    return place < k


def prbep(runs: Runs) -> Array:
    return runs.within(runs.relevant) / runs.relevant


def precision_at(runs: Runs, k: int) -> Array:
    return runs.within(k) / k


def recall_at(runs: Runs, k: int) -> Array:
    return runs.within(k) / runs.relevant


def average_precision(runs: Runs) -> Array:
    """The area under the precision-recall steps: a run is one step, as in scikit-learn."""
    return runs.hits / runs.relevant * (runs.hits_above + runs.hits) / (runs.above + runs.size)


def precision_between(runs: Runs, low: float, high: float) -> Array:
    """The mean height of those steps between two recalls or, at one, that of the step which reaches it."""
    before, after = runs.hits_above / runs.relevant, (runs.hits_above + runs.hits) / runs.relevant
    if low == high:
        overlap = (before < low * (1 - ROUNDING)) & (low * (1 - ROUNDING) <= after)
    else:
        overlap = (after.clip(low, high) - before.clip(low, high)) / (high - low)
    return overlap * (runs.hits_above + runs.hits) / (runs.above + runs.size)


def roc_auc(runs: Runs) -> Array:
    """The fraction of the pairs of a positive and a negative that are in order. A tie counts half."""
    beaten_by = runs.above - runs.hits_above + (runs.size - runs.hits) / 2
    return runs.hits / runs.relevant * (1 - beaten_by / (runs.length - runs.relevant))


def expected_precision(runs: Runs) -> Array:
    """Average precision, averaged over all orders of the ties."""
    others = (runs.hits - 1) / np.maximum(runs.size - 1, 1)
    harmonic = digamma(runs.above + runs.size + 1) - digamma(runs.above + 1)
    total = others * runs.size + (runs.hits_above + 1 - others * (runs.above + 1)) * harmonic
    return runs.hits / runs.size * total / runs.relevant


def ndcg(runs: Runs) -> Array:
    start, stop, ideal = (a.astype(int) for a in (runs.above, runs.above + runs.size, runs.relevant))
    discounts = np.append(0, np.cumsum(1 / np.log2(np.arange(stop.max(initial=0)) + 2)))
    return runs.hits / runs.size * (discounts[stop] - discounts[start]) / discounts[ideal]


def reciprocal_rank(runs: Runs) -> Array:
    """The mean of 1/rank of the first positive, whose place within its run is negative hypergeometric."""
    places = np.where(runs.hits_above == 0, runs.size - runs.hits + 1, 0).astype(int)
    run = np.repeat(np.arange(len(places)), places)
    skipped = np.arange(len(run)) - (np.cumsum(places) - places)[run]
    size, hits = runs.size[run], runs.hits[run]
    log_chance = gammaln(size - skipped) - gammaln(size - skipped - hits + 1)
    log_chance += gammaln(size - hits + 1) - gammaln(size + 1)
    return np.bincount(
        run, hits * np.exp(log_chance) / (runs.above[run] + skipped + 1), minlength=len(places)
    )
