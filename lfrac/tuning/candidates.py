"""How `MetricClassifier` weighs its candidates, from their out-of-fold scores."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from lfrac._arrays import Array
from lfrac.decisions import uncertainty
from lfrac.decisions.goals import Goal
from lfrac.tuning.folds import Folds

# What each candidate is granted before the evidence, in standard errors. The others get nothing.
# Nor does any in a ranking, where a head start gained nothing on new rows.
HEAD_STARTS = {"threshold": 1.0, "offsets": 1.0, "gentle": 0.5, "alone": 0.5}
DECISIVENESS = 2.0  # the higher, the nearer the blend comes to picking one candidate


def comparable(folds: Folds, scores: Array) -> Array:
    """For a ranking, each fold's rows take the first candidate's scores, in each candidate's own order.

    Training for a ranking leaves the level and the scale of the scores free. They drift from fold to fold,
    and scoring all folds together would hold that against a candidate.
    """
    if not folds.goal.metric.ranks:
        return scores

    def matched(fold: int, _: Array) -> Array:
        own = scores[:, 0, folds.fold == fold]
        return np.sort(own[0])[rankdata(own, "min", axis=1).astype(int) - 1]

    return folds.out_of_fold(matched)[:, None]


def weigh(names: list[str], folds: Folds, scores: Array, feasible: Array) -> list[dict[str, Any]]:
    """A record of each candidate. The first is the one that the others' gains are measured from."""
    goal = folds.held_out
    values = goal.of_scores(scores)
    if goal.metric.uses_counts:
        covariance = uncertainty.covariance(goal, goal.target.flags(scores))
    else:
        covariance = _jackknife(folds, scores)
    if not folds.tests_new_rows:
        values, covariance = values * np.nan, covariance * np.nan
    variances = np.diag(covariance)
    gain_errors = np.sqrt(np.maximum(variances + variances[0] - 2 * covariance[0], 0))
    gains = goal.metric.sign * (values - values[0])

    weights = blend_weights(goal, names, gains, gain_errors, feasible)
    return [
        {
            "name": name,
            "value": float(values[k]),
            "standard_error": float(np.sqrt(variances[k])),
            "gain": float(gains[k]),
            "gain_error": float(gain_errors[k]),
            "feasible": bool(feasible[k]),
            "weight": float(weights[k]),
            "chosen": bool(k == weights.argmax()),
        }
        for k, name in enumerate(names)
    ]


def blend_weights(goal: Goal, names: list[str], gains: Array, errors: Array, feasible: Array) -> Array:
    """A candidate's weight falls by a factor of e² for each standard error that it is behind."""
    unit = np.fmax.reduce(errors, initial=0) or np.inf
    head_starts = [0.0 if goal.metric.ranks else HEAD_STARTS.get(name, 0.0) for name in names]
    merits = DECISIVENESS * (np.nan_to_num(gains / unit) + head_starts)
    merits = np.where(feasible | (not feasible.any()), merits, -np.inf)
    weights = np.exp(merits - merits.max())
    return weights / weights.sum()


def _jackknife(folds: Folds, scores: Array) -> Array:
    """The covariance of a metric that is not of the counts, from leaving out each fold. NaN without two."""
    goal = folds.held_out
    parts = [np.flatnonzero(folds.fold != fold) for fold in range(len(folds.splits))]
    parts = [rows for rows in parts if len(rows) and np.ptp(goal.target.truth[:, rows] * 1, axis=1).any()]
    if len(parts) < 2:
        return np.full((len(scores), len(scores)), np.nan)
    values = np.array([goal.on(rows).of_scores(scores[..., rows]) for rows in parts])
    return np.atleast_2d(np.cov(values.T, ddof=0)) * (len(parts) - 1) * folds.repeats
