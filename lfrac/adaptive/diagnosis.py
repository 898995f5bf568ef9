"""Warnings that the validation rows are not what they should be, or that a simpler model does better."""

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.preprocessing import StandardScaler

from lfrac._arrays import Array, Matrix
from lfrac._checks import warn
from lfrac.adaptive.clean import FOLDS, N_THRESHOLDS, fit_clean_rows
from lfrac.adaptive.descent import Oracle
from lfrac.linear.design import Design
from lfrac.linear.diagnosis import near_constant
from lfrac.metrics.tables import Tables

SWAPS = 30  # random exchanges of two models' predictions, which give the noise of their difference
CLEARLY = 1.28  # standard errors: one-sided at 10%, and less in fact, as the model was chosen on these rows
COMPARISON_CALLS = N_THRESHOLDS + 2 + 2 * SWAPS
WIDER, NARROWER = 5, 30  # how much a column's spread must differ; few rows often miss a long tail
UNLIKE_FRACTION = 0.3  # of the columns
FAR_AWAY = 100  # standard deviations, at which one column is enough
ANOTHER_SCALE = (
    "X_val is on a very different scale from X. A Pipeline does not transform X_val unless told to: "
    "pass transform_input=['X_val'], with metadata routing enabled."
)
DOMINANT = 0.99  # one column's fraction of the squared size of a row


def warn_if_clean_rows_win(clean: Oracle, scores: Array) -> None:
    """Compare a model's scores on the clean rows with those of a cross-validated fit to these rows alone.

    The metric always sees all rows in their order, since a black box may hold other facts about them.
    """
    if np.bincount(clean.y).min() < FOLDS:
        return
    rival = fit_clean_rows(clean, n_thresholds=N_THRESHOLDS).held_out
    loss, rival_loss = clean.where_defined(np.array([scores, rival]))
    if not rival_loss < loss:
        return
    if clean.metric.ranks:  # Scores can be exchanged only on one scale, so the rival gets the model's.
        rival = np.sort(scores)[rankdata(rival, "min").astype(int) - 1]
    is_swapped = np.random.default_rng(0).random((SWAPS, len(scores))) < 0.5
    first = clean.where_defined(np.where(is_swapped, rival, scores))
    second = clean.where_defined(np.where(is_swapped, scores, rival))
    standard_error = np.sqrt(np.nansum((first - second) ** 2) / SWAPS)
    if loss - rival_loss > CLEARLY * standard_error:
        sign = -clean.metric.sign
        warn(
            f"The clean rows alone do clearly better: {clean.metric.name} is {sign * rival_loss:.3g} for a "
            f"model cross-validated on X_val, and {sign * loss:.3g} for this one. So try "
            "surrogate_groups='auto', or fit MetricClassifier to X_val and y_val."
        )


def warn_if_near_constant(clean: Oracle, scores: Array) -> None:
    """Warn even of a narrow win over a constant, as the clean rows are few and chose the model."""
    counts = Tables.of(clean.y[None]).counts(scores[None] > 0, None)[:, 0]
    if near_constant(clean.metric, counts):
        warn(
            f"In {clean.metric.name} on X_val, the model is no better than a constant prediction, or would "
            "not be after two more errors. Change alpha or surrogate_groups, or use MetricClassifier."
        )


def warn_if_constant_wins(oracle: Oracle, value: float) -> None:
    """Call a metric of labels twice, to see whether flagging every row, or none, is as good as ``value``."""
    constants = np.outer([1.0, -1.0], np.ones(oracle.features.matrix.shape[0]))
    if (oracle.where_defined(constants) <= value).any():
        warn(
            f"In {oracle.metric.name}, the model is no better than a constant prediction. Change alpha, or "
            "use MetricClassifier, which tunes its ridge out of fold."
        )


def warn_of_dominant_column(design: Design) -> None:
    """Warn if one column gets all the effect of Gaussian perturbations, which treat all weights alike."""
    sizes = design.features.gram_diagonal(design.share)
    if sizes[:-1].max() > DOMINANT * sizes.sum():
        warn("One column is so large that the perturbations explore no other. Set standardize=True.")


def is_on_another_scale(X: Matrix, X_val: Matrix, far: float = 1.0) -> bool:
    """Tell whether many columns of X_val lie ``far`` standard deviations off X's, or differ in spread."""
    n = X_val.shape[0]
    mean, spread = _moments(X)
    mean_val, spread_val = _moments(X_val)
    varies = (spread > 1e-6 * np.abs(mean)) & (spread_val > 1e-6 * np.abs(mean_val))
    if sparse.issparse(X_val):  # The moments of a column that is nearly empty are mostly noise.
        varies &= (sparse.csr_array(X_val) != 0).sum(axis=0) > min(5, n / 2)
    shift = np.abs(mean_val - mean)[varies] / spread[varies]
    ratio = spread_val[varies] / spread[varies]
    is_shifted = shift > far + 4 / np.sqrt(n)  # four standard errors of the mean allow for chance
    unlike = is_shifted | (ratio > WIDER) | (ratio < 1 / NARROWER)
    return bool(varies.any() and (unlike.mean() > UNLIKE_FRACTION or shift.max() > FAR_AWAY))


def _moments(X: Matrix) -> tuple[Array, Array]:
    scaler = StandardScaler(with_mean=False).fit(X)
    return scaler.mean_, np.sqrt(scaler.var_)
