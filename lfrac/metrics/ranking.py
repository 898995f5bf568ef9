"""Metrics of a ranking. Tied rows share their places, so the order of the rows never matters.

A *list* is one model's ranking of one query. Every metric is a sum over the runs of equal scores that
hold a positive, which lets all models and queries go through one sort.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaln, digamma

from lfrac._arrays import Array, blocks
from lfrac.metrics.base import Metric

_SCORES_AT_ONCE = 2**18
STEPS = 6  # recalls whose mean stands for that of all from 0 to 1, in training
MIN_STEPS = 3  # the same for a narrow range
ROUNDING = 1e-9
MOST_ROWS = 10**7  # No weight counts more rows. Far larger multiples are whole by rounding alone.


class Quotas(NamedTuple):
    """A ranking metric as the mean of a ``rate``, over thresholds that each flag a fraction of some rows."""

    fractions: Array  # of shape (thresholds, queries); a fraction of the positives is one of all queries
    of_positives: bool  # or else of all rows
    rate: str = "precision"

    def overall(self, weight: Array, qid: Array | None) -> float:
        """Return the fraction of all queries' rows that the first threshold flags."""
        return float(np.average(self.fractions[0], weights=_sums_by_query(weight, qid)))

    @classmethod
    def breaking_even(cls, y: Array, weight: Array, qid: Array | None) -> "Quotas":
        """Let each query flag as many rows as it has positives."""
        sizes = np.maximum(_sums_by_query(weight, qid), 1e-300)
        return cls(_sums_by_query(weight * y, qid)[None] / sizes, False)

    @classmethod
    def of_recalls(cls, low: float, high: float, rate: str = "precision") -> "Quotas":
        """Put a threshold at the middle of each of a few equal parts of a range of recalls."""
        steps = 1 if low == high else max(MIN_STEPS, round(STEPS * (high - low)))
        middles = np.arange(steps)[:, None] + 0.5
        return cls(low + (high - low) * middles / steps, True, rate)


class Runs(NamedTuple):
    """One entry for each run of equal scores that holds a positive. Rows count by their weight."""

    size: Array  # rows in the run
    hits: Array  # positives in it
    above: Array  # rows ranked above it
    hits_above: Array
    relevant: Array  # positives in its list
    length: Array  # rows in its list

    def within(self, k: Array | float) -> Array:
        """Return the positives that fall in the top k places."""
        return self.hits * np.clip((k - self.above) / self.size, 0, 1)


def _runs(y: Array, scores: Array, weight: Array, qid: Array) -> tuple[Array, Runs]:
    """Return the model to which each run belongs, and the runs."""
    order = np.argsort(-scores, axis=1)
    if qid.any():
        by_query = np.argsort(qid[order], axis=1, kind="stable")
        order = np.take_along_axis(order, by_query, axis=1)
    ranked = np.take_along_axis(scores, order, axis=1)
    query = qid[order[0]]  # the same for every model

    # With the models' rankings laid end to end, a run reaches from one edge to the next.
    starts_run = np.ones(scores.shape, bool)
    starts_run[:, 1:] = (ranked[:, 1:] != ranked[:, :-1]) | (query[1:] != query[:-1])
    edges = np.append(np.flatnonzero(starts_run), starts_run.size)
    run = np.unique(np.searchsorted(edges, np.flatnonzero(y[order]), side="right"))
    model, start = np.divmod(edges[run - 1], len(y))
    stop = start + edges[run] - edges[run - 1]
    query_of_run = query[start]
    query_start = np.searchsorted(query, query_of_run)

    def within_and_above(values: Array) -> tuple[Array, Array]:
        running = np.zeros((len(scores), len(y) + 1))
        np.cumsum(values[order], axis=1, out=running[:, 1:])
        before = running[model, start]
        return running[model, stop] - before, before - running[model, query_start]

    size, above = within_and_above(weight)
    hits, hits_above = within_and_above(weight * y)
    relevant = np.bincount(qid, weight * y)[query_of_run]
    length = np.bincount(qid, weight)[query_of_run]
    return model, Runs(size, hits, above, hits_above, relevant, length)


def _sums_by_query(values: Array, qid: Array | None) -> Array:
    return values.sum(keepdims=True) if qid is None else np.bincount(qid, values)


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
        counted = weight if self.gain is precision_at else weight * y
        n_queries = np.count_nonzero(np.bincount(qid, counted))
        totals = np.empty(len(scores))
        for block in blocks(len(scores), _SCORES_AT_ONCE // len(y)):
            model, runs = _runs(y, scores[block], weight, qid)
            gains = self.gain(runs) if self.k is None else self.gain(runs, self.k)
            totals[block] = np.bincount(model, gains, minlength=len(totals[block]))
        return totals / max(int(n_queries), 1)

    def quotas(self, y: Array, weight: Array, qid: Array | None) -> Quotas | None:
        if self.k is not None:
            sizes = _sums_by_query(in_rows(weight), qid)
            return Quotas(self.k / np.maximum(sizes, self.k)[None], False)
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
    are_counts = multiples.max() <= MOST_ROWS and np.allclose(multiples, multiples.round(), rtol=0, atol=1e-6)
    return multiples.round() if are_counts else weight / positive.mean()


def top_rows(scores: Array, qid: Array, k: int) -> Array:
    """Mark the k highest rows of each query. Of tied rows, the earlier ones are taken."""
    ranks = pd.Series(scores).groupby(qid).rank(method="first", ascending=False)
    return ranks.to_numpy() <= k


def prbep(runs: Runs) -> Array:
    return runs.within(runs.relevant) / runs.relevant


def precision_at(runs: Runs, k: int) -> Array:
    return runs.within(k) / k


def recall_at(runs: Runs, k: int) -> Array:
    return runs.within(k) / runs.relevant


def average_precision(runs: Runs) -> Array:
    """Return the area under the precision-recall steps: a run is one step, as in scikit-learn."""
    return runs.hits / runs.relevant * (runs.hits_above + runs.hits) / (runs.above + runs.size)


def precision_between(runs: Runs, low: float, high: float) -> Array:
    """Return the mean precision between two recalls or, at one, that of the step which reaches it."""
    found = runs.hits_above + runs.hits
    before = runs.hits_above / runs.relevant  # the recall before the run
    after = found / runs.relevant
    if low == high:
        recall = low * (1 - ROUNDING)
        overlap = (before < recall) & (recall <= after)
    else:
        overlap = (after.clip(low, high) - before.clip(low, high)) / (high - low)
    return overlap * found / (runs.above + runs.size)


def roc_auc(runs: Runs) -> Array:
    """Return the fraction of the pairs of a positive and a negative that are in order. A tie counts half."""
    beaten_by = runs.above - runs.hits_above + (runs.size - runs.hits) / 2
    return runs.hits / runs.relevant * (1 - beaten_by / (runs.length - runs.relevant))


def expected_precision(runs: Runs) -> Array:
    """Return average precision, averaged over all orders of the ties."""
    others = (runs.hits - 1) / np.maximum(runs.size - 1, 1)
    harmonic = digamma(runs.above + runs.size + 1) - digamma(runs.above + 1)
    total = others * runs.size + (runs.hits_above + 1 - others * (runs.above + 1)) * harmonic
    return runs.hits / runs.size * total / runs.relevant


def ndcg(runs: Runs) -> Array:
    start = runs.above.astype(int)
    stop = start + runs.size.astype(int)
    discounts = 1 / np.log2(np.arange(stop.max(initial=0)) + 2)
    cumulative = np.append(0, np.cumsum(discounts))
    ideal = cumulative[runs.relevant.astype(int)]
    return runs.hits / runs.size * (cumulative[stop] - cumulative[start]) / ideal


def reciprocal_rank(runs: Runs) -> Array:
    """Return the mean of 1/rank of the first positive, over all orders of its run."""
    # Only a list's first run counts. Its first positive may follow any number of its negatives.
    n_places = np.where(runs.hits_above == 0, runs.size - runs.hits + 1, 0).astype(int)
    run = np.repeat(np.arange(len(n_places)), n_places)
    skipped = np.arange(len(run)) - np.searchsorted(run, run)
    size, hits = runs.size[run], runs.hits[run]
    # The negative hypergeometric distribution. That of scipy.stats is too slow to train with.
    probability = np.exp(betaln(size - hits + 1, hits) - betaln(size - hits + 1 - skipped, hits))
    probability *= hits / (size - skipped)
    rank = runs.above[run] + skipped + 1
    return np.bincount(run, probability / rank, minlength=len(n_places))
