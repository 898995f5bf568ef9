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
RIDGES = np.geomspace(1e4, 0.2, 8)  # against the sum of the log losses; a guide of unit spread has ridge 1
TEMPERATURE = 2  # held-out log losses are noisy, so the ridges within a few nats of the best all count
HOPELESS = 10  # nats behind the best ridge, where weaker ones are not worth trying
WORST_LOSS = 7  # nats: one outlying row must not choose the ridge
CUTS = 64  # thresholds tried
FURTHEST_CUT = 8  # in log odds
CUT_SMOOTHING = 0.3  # in log odds; on a few hundred rows the metric's exact peak is mostly noise


class CleanFit(NamedTuple):
    theta: Array
    held_out: Array  # each clean row's score by the folds' models; a guide may have seen the row


def logistic_fit(design: Design, alpha: float) -> Array:
    """Logistic regression, with every row counting the same."""
    profile = SurrogateProfile.on(design, LOSSES["logistic"], alpha)
    return weighted_fit(profile, profile.masses, tol=1e-4).point.theta


def fit_clean_rows(clean: Oracle, guides: Sequence[Array] = (), cuts: int = 0) -> CleanFit:
    """Logistic regression with each guide's score as one more feature, which the ridge all but spares.

    The fit is so shrunk towards the best mixture of the guides, and not towards zero. The ridges are averaged
    by their held-out likelihood. With ``cuts``, that many calls of the metric then set the threshold.
    """
    Z, y = clean.features.matrix[:, :-1], clean.y
    directions = np.reshape([guide[:-1] for guide in guides], (len(guides), Z.shape[1]))
    spreads = (Z @ directions.T).std(axis=0)
    directions = directions[spreads > 0] / spreads[spreads > 0, None]
    folds = StratifiedKFold(min(FOLDS, np.bincount(y).min()), shuffle=True, random_state=0)
    pairs = list(folds.split(Z, y))
    fits, losses = [], []
    for ridge in RIDGES:
        fits.append(_cross_fit(Z, y, np.sqrt(ridge) * directions, ridge, pairs))
        margins = np.where(y, 1, -1) * fits[-1].held_out
        losses.append(np.minimum(np.logaddexp(0, -margins), WORST_LOSS).sum())
        if losses[-1] > min(losses) + HOPELESS:
            break
    weights = softmax(-np.array(losses) / TEMPERATURE)
    theta = weights @ np.array([fit.theta for fit in fits])
    held_out = weights @ np.array([fit.held_out for fit in fits])
    if clean.features.offset is not None:  # Z is sparse, and was left uncentred
        theta[-1] += theta @ clean.features.offset
    cut = _smoothed_cut(clean, held_out, cuts) if cuts > 1 and clean.metric.response == "labels" else 0.0
    theta[-1] -= cut
    return CleanFit(theta, held_out - cut)


def _cross_fit(
    Z: Matrix, y: Array, directions: Array, ridge: float, pairs: list[tuple[Array, Array]]
) -> CleanFit:
    parts = [Z, Z @ directions.T]
    wider = sparse.hstack([*map(sparse.csr_array, parts)], "csr") if sparse.issparse(Z) else np.hstack(parts)

    def fit(rows: Array) -> Array:
        theta = logistic_fit(Design(wider[rows], y[rows]), ridge / (LN2 * len(rows)))
        own, borrowed, intercept = np.split(theta, [Z.shape[1], -1])
        return np.append(own + borrowed @ directions, intercept)

    held_out = np.empty(len(y))
    for train, test in pairs:
        theta = fit(train)
        held_out[test] = Z[test] @ theta[:-1] + theta[-1]
    return CleanFit(fit(np.arange(len(y))), held_out)


def _smoothed_cut(clean: Oracle, scores: Array, count: int) -> float:
    """The threshold at which the metric is best, once it is averaged over the thresholds nearby."""
    ends = np.clip([scores.min() - CUT_SMOOTHING, scores.max() + CUT_SMOOTHING], -FURTHEST_CUT, FURTHEST_CUT)
    cuts = np.linspace(ends[0], ends[1], count)
    values = clean.where_defined(scores - cuts[:, None])
    cuts, values = cuts[np.isfinite(values)], values[np.isfinite(values)]
    if not len(cuts):
        return 0.0
    width = CUT_SMOOTHING * min(scores.std(), 1) + 1e-12
    kernel = softmax(-(((cuts - cuts[:, None]) / width) ** 2) / 2, axis=1)
    return float(np.median(cuts[best_cuts(-kernel @ values)]))
