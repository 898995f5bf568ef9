"""Signs that a linear model with a fixed ridge cannot do well, read off its training rows without a refit."""

import numpy as np
from scipy import sparse

from lfrac._arrays import Array
from lfrac._checks import warn
from lfrac.linear.design import Design
from lfrac.metrics.base import Metric
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.tables import Tables

SEPARATED = 0.95  # the classes count as separated if this fraction of each is classified correctly
SAMPLE_ROWS = 2000  # these are enough to estimate a median
MIN_DENSITY = 0.05  # a sparse column with a smaller fraction of non-zero entries is not examined
SMALL_DISTANCE = 0.02  # the default ridge all but hides values that are this close to their column's median
SIGNIFICANT = 4  # one of many columns seldom has a correlation of this many standard errors by chance
MAX_HIDDEN = 0.25  # if the ridge hides less than this fraction of the signal, other columns make up for it
# A model must still beat a constant after this many more errors, or this fraction more if that is fewer.
EXTRA_ERRORS, EXTRA_FRACTION = 2, 0.01


def warn_of_poor_fit(design: Design, scores: Array, alpha: float, metric: Metric | None = None) -> None:
    """Warn of the first sign found. ``scores`` are of the design's rows, and above 0 means flagged.

    Give ``metric`` only if the design's labels are the ones by which the model is judged.
    """
    counts = Tables.of(design.y[None]).counts(scores[None] > 0, design.weight)[:, 0]
    message = _too_wide(design, counts) or _hidden_by_ridge(design, alpha) or near_constant(metric, counts)
    if message:
        warn(f"{message} Or use MetricClassifier, which tunes its ridge out of fold.")


def _too_wide(design: Design, counts: Array) -> str | None:
    """The warning for a model that separates its rows with more columns than the rarer class has rows."""
    tp, fp, fn, tn = counts
    columns = np.count_nonzero(np.isfinite(design.scale))
    rarer = min(max(rows.sum(), design.weight @ rows) for rows in (design.y, ~design.y))
    if columns <= rarer or min(tp / (tp + fn), tn / (tn + fp)) < SEPARATED:
        return None
    return (
        f"The model separates its training rows, which {columns} columns can do by chance when a class has "
        f"{rarer:.0f} rows. It may do far worse on new ones. Raise alpha (for text, with standardize=False)."
    )


def _hidden_by_ridge(design: Design, alpha: float) -> str | None:
    """The warning for informative columns whose scale is so small that the ridge suppresses them."""
    rows = slice(None, None, 1 + len(design.y) // SAMPLE_ROWS)
    Z, y = design.features.matrix[rows, :-1], design.y[rows]
    if sparse.issparse(Z):
        Z = Z[:, (Z != 0).mean(axis=0) >= MIN_DENSITY].toarray()
    deviations = Z - np.median(Z, axis=0)
    sides = np.sign(deviations)
    distances = np.sort(np.abs(deviations), axis=0)
    distinct = np.diff(distances, axis=0, prepend=0) > 0  # a value that many rows share counts once
    small = distinct & (distances < min(SMALL_DISTANCE, np.sqrt(alpha)))
    is_hidden = small.sum(axis=0) > distinct.sum(axis=0) / 2
    # A column's signal is the squared covariance of the label with the side of the median, if significant.
    signal = ((y - y.mean()) @ sides) ** 2
    signal *= signal > SIGNIFICANT**2 * len(y) * y.var() * sides.var(axis=0) + 1
    if signal @ is_hidden <= MAX_HIDDEN * signal.sum():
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
    misses, alarms = np.minimum(EXTRA_ERRORS, [EXTRA_FRACTION * tp, EXTRA_FRACTION * tn])
    slightly_worse = [tp - misses, fp + alarms, fn + misses, tn - alarms]
    flag_all, flag_none = [tp + fn, fp + tn, 0, 0], [0, 0, tp + fn, fp + tn]
    model, *constants = metric.sign * metric.of_counts(np.transpose([slightly_worse, flag_all, flag_none]))
    if not any(constant >= model for constant in constants):
        return None
    return (
        f"In {metric.name}, the model is no better than a constant prediction, or would not be after two "
        "more errors. Change alpha, or tune its threshold with PluginClassifier."
    )
