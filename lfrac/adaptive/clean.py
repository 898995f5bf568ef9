"""A fit to the clean validation rows themselves, which may lean on models of the noisy rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.model_selection import StratifiedKFold

from lfrac._arrays import Array, Matrix
from lfrac.adaptive.descent import Oracle
from lfrac.decisions.sweep import best_cuts
from lfrac.linear.design import Design
from lfrac.linear.losses import LN2, LOSSES
from lfrac.linear.newton import weighted_fit
from lfrac.linear.profile import SurrogateProfile

FOLDS = 5
RIDGES = np.geomspace(1e4, 0.2, 8)  # these are weighed against the sum of the log losses
TEMPERATURE = 2  # held-out log losses are noisy, so the ridges within a few nats of the best all count
MAX_DEFICIT = 10  # once a ridge is this many nats behind the best, weaker ones are not worth trying
MAX_ROW_LOSS = 7  # in nats, so that one outlying row does not choose the ridge
N_THRESHOLDS = 64
MAX_THRESHOLD = 8  # in log-odds
BANDWIDTH = 0.3  # in log-odds; on a few hundred rows the metric's exact peak is mostly noise


class CleanFit(NamedTuple):
    theta: Array
    held_out: Array  # each clean row's cross-validated score; a guide may have seen the row


def logistic_fit(design: Design, alpha: float) -> Array:
    """Fit a logistic regression in which every row counts the same, and return its θ."""
    profile = SurrogateProfile.on(design, LOSSES["logistic"], alpha)
    return weighted_fit(profile, profile.masses, tol=1e-4).point.theta


def fit_clean_rows(clean: Oracle, guides: Sequence[Array] = (), n_thresholds: int = 0) -> CleanFit:
    """Fit a logistic regression that has the score of each guide, another linear model, as one more feature.

    The ridge hardly acts on those features, so the fit is shrunk towards the best mixture of the guides, and
    not towards zero. The fits at several ridges are averaged by their held-out likelihood. Then
    ``n_thresholds`` calls of the metric set the threshold.
    """
    Z, y = clean.features.matrix[:, :-1], clean.y
    directions = np.reshape(guides, (-1, Z.shape[1] + 1))[:, :-1]
    spreads = (Z @ directions.T).std(axis=0)
    directions = directions[spreads > 0] / spreads[spreads > 0, None]
    folds = StratifiedKFold(min(FOLDS, np.bincount(y).min()), shuffle=True, random_state=0)
    splits = list(folds.split(Z, y))

    def fit(features: Matrix, labels: Array, ridge: float) -> Array:
        return logistic_fit(Design(features, labels), ridge / (LN2 * len(labels)))

    thetas, scores, losses = [], [], []
    for ridge in RIDGES:
        # The features are the columns and the guides' scores. Scaled so, each guide has a ridge of 1.
        basis = sparse.vstack([sparse.eye_array(Z.shape[1]), np.sqrt(ridge) * directions], "csr")
        features = Z @ basis.T
        held_out = np.empty(len(y))
        for train, test in splits:
            theta = fit(features[train], y[train], ridge)
            held_out[test] = features[test] @ theta[:-1] + theta[-1]
        theta = fit(features, y, ridge)
        thetas.append(np.append(theta[:-1] @ basis, theta[-1]))
        scores.append(held_out)
        log_losses = np.logaddexp(0, np.where(y, -held_out, held_out))
        losses.append(np.minimum(log_losses, MAX_ROW_LOSS).sum())
        if losses[-1] > min(losses) + MAX_DEFICIT:
            break
    weights = softmax(-np.array(losses) / TEMPERATURE)
    theta, held_out = weights @ thetas, weights @ scores
    if clean.features.offset is not None:  # Z is sparse, and was left uncentred.
        theta[-1] += theta @ clean.features.offset
    if n_thresholds > 1 and not clean.metric.ranks:
        threshold = _smoothed_threshold(clean, held_out, n_thresholds)
        theta[-1] -= threshold
        held_out -= threshold
    return CleanFit(theta, held_out)


def _smoothed_threshold(clean: Oracle, scores: Array, count: int) -> float:
    """Return the threshold at which the metric is best, once it is averaged over the thresholds nearby."""
    low, high = np.clip([scores.min() - BANDWIDTH, scores.max() + BANDWIDTH], -MAX_THRESHOLD, MAX_THRESHOLD)
    thresholds = np.linspace(low, high, count)
    values = clean.where_defined(scores - thresholds[:, None])
    is_defined = np.isfinite(values)
    if not is_defined.any():
        return 0.0
    thresholds = thresholds[is_defined]
    bandwidth = BANDWIDTH * min(scores.std(), 1) + 1e-12
    distances = (thresholds - thresholds[:, None]) / bandwidth
    kernel = softmax(-(distances**2) / 2, axis=1)
    best = best_cuts(-kernel @ values[is_defined])
    return float(np.median(thresholds[best]))
