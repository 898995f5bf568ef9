"""Signs that a linear model with a fixed ridge cannot do well, read off its training rows without a refit."""

import numpy as np
from scipy import sparse

from lfrac._arrays import Array
from lfrac._checks import warn
from lfrac.linear.design import Design
from lfrac.metrics.base import Metric
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.tables import Tables

SEPARATED = 0.95  # the share of each class that must be right for the classes to count as separated
SAMPLE = 2000  # rows, enough for a median
FILLED = 0.05  # a sparse column with a smaller share of entries is not examined
SQUASHED = 0.02  # a distance from a column's median that the default ridge all but hides
SIGNIFICANT = 4  # standard errors of a correlation, which one of many columns seldom reaches by chance
HIDDEN_SHARE = 0.25  # of all the columns' evidence; the other columns make up for less
SPARE_ERRORS, SPARE_SHARE = 2, 0.01  # what fresh rows may add: this many errors, but at most this share


def warn_of_poor_fit(design: Design, scores: Array, alpha: float, metric: Metric | None = None) -> None:
    """Warn of the first sign found. ``scores`` are of the design's rows, and above 0 means flagged.

    Give ``metric`` only if the design's labels are the ones by which the model is judged.
    """
    counts = Tables.of(design.y[None]).counts(scores[None] > 0, design.weight)[:, 0]
    if sign := _too_wide(design, counts) or _squashed(design, alpha) or near_constant(metric, counts):
        warn(f"{sign} Or use MetricClassifier, which tunes its ridge out of fold.")


def _too_wide(design: Design, counts: Array) -> str | None:
    tp, fp, fn, tn = counts
    columns = np.count_nonzero(np.isfinite(design.scale))
    rarer = min(max(rows.sum(), design.weight @ rows) for rows in (design.y, ~design.y))
    if columns <= rarer or min(tp / (tp + fn), tn / (tn + fp)) < SEPARATED:
        return None
    return (
        f"The model separates its training rows, which {columns} columns can do by chance when a class has "
        f"{rarer:.0f} rows. It may do far worse on new ones. Raise alpha (for text, with standardize=False)."
    )


def _squashed(design: Design, alpha: float) -> str | None:
    """Columns that tell the classes apart, on a scale so small that the ridge forbids their weights."""
    rows = slice(None, None, 1 + len(design.y) // SAMPLE)
    Z, y = design.features.matrix[rows, :-1], design.y[rows]
    if sparse.issparse(Z):
        Z = Z[:, (Z != 0).mean(axis=0) >= FILLED].toarray()
    deviations = Z - np.median(Z, axis=0)
    sides = np.sign(deviations)
    distances = np.sort(np.abs(deviations), axis=0)
    distinct = np.diff(distances, axis=0, prepend=0) > 0  # a value that many rows share counts once
    small = distinct & (distances < min(SQUASHED, np.sqrt(alpha)))
    squashed = small.sum(axis=0) > distinct.sum(axis=0) / 2
    evidence = ((y - y.mean()) @ sides) ** 2
    evidence *= evidence > SIGNIFICANT**2 * len(y) * y.var() * sides.var(axis=0) + 1
    if evidence @ squashed <= HIDDEN_SHARE * evidence.sum():
        return None
    return (
        "In columns that tell the classes apart, most values differ too little for the ridge: they have "
        "heavy tails or a tiny unit. Take logarithms or ranks, keep standardize=True, or lower alpha."
    )


def near_constant(metric: Metric | None, counts: Array) -> str | None:
    """The warning for a model with these four counts, if a constant prediction does about as well."""
    if not isinstance(metric, CountMetric):
        return None
    tp, fp, fn, tn = counts
    misses, alarms = np.minimum(SPARE_ERRORS, [SPARE_SHARE * tp, SPARE_SHARE * tn])
    fresh = [tp - misses, fp + alarms, fn + misses, tn - alarms]
    flag_all, flag_none = [tp + fn, fp + tn, 0, 0], [0, 0, tp + fn, fp + tn]
    model, *constants = metric.sign * metric.of_counts(np.transpose([fresh, flag_all, flag_none]))
    if not any(constant >= model for constant in constants):
        return None
    return (
        f"In {metric.name}, the model is no better than a constant prediction, or would not be after two "
        "more errors. Change alpha, or tune its threshold with PluginClassifier."
    )
