"""From ridge logistic regression to weights that are trained for a metric of the four counts.

Every model is an array with a θ for each fold and, last, one for all rows. No fold's θ starts from, or is
pulled towards, a model that saw its test rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lfrac._arrays import Array
from lfrac.linear.design import Design
from lfrac.linear.losses import LN2, LOSSES
from lfrac.metrics.constraints import Constraint, slack
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.thresholds import Sweep
from lfrac.tuning.batch import Basis, Batch, Folds


class Penalty(NamedTuple):
    """½(θ - θ₀)ᵀ(hessian·H + ridge·I)(θ - θ₀), with θ₀ the logistic model if ``anchored``, else zero."""

    hessian: float
    ridge: float
    anchored: bool


# "gentle" moves little, and only where the data agree. "anchored" may go far in the directions that the
# likelihood leaves open. "free" can leave a poor logistic direction altogether.
REFINEMENTS = {
    "gentle": Penalty(0, 0.3, True),
    "anchored": Penalty(3e-3, 0, True),
    "free": Penalty(0, 3e-5, False),
}


class CrossFit:
    """A design and its folds. ``y`` and ``weight`` are those of the pooled test rows."""

    def __init__(
        self, design: Design, pairs: list[tuple[Array, Array]], weight: Array | None, n_jobs: int | None
    ) -> None:
        def totals(rows: Array) -> Array:
            return np.bincount(design.inverse[rows], None if weight is None else weight[rows], len(design.y))

        self.share, self.rarer = design.share, min(design.prior, 1 - design.prior)
        self.n = design.weight.sum()
        train = np.array([*(totals(train) for train, _ in pairs), design.weight])
        self.folds = Folds(design.features, design.y, train, n_jobs)
        tests = [totals(test) for _, test in pairs]
        self.rows = [np.flatnonzero(test) for test in tests]
        self.y = design.y[np.concatenate(self.rows)]
        self.weight = np.concatenate(
            [test[rows] for test, rows in zip(tests, self.rows, strict=True)]
        ).astype(float)
        self.weight *= min(1, self.n / self.weight.sum())  # repeated folds do not add evidence

    def out_of_fold(self, models: Array) -> Array:
        """The pooled scores of one model, or of each of several."""
        scores = self.folds.Z.scores(models[..., :-1, :].reshape(-1, models.shape[-1]))
        scores = scores.reshape(*models.shape[:-2], len(self.rows), -1)
        return np.concatenate([scores[..., fold, rows] for fold, rows in enumerate(self.rows)], axis=-1)

    def basis(self, theta: Array) -> Basis:
        """The basis of the logistic Hessian at θ."""
        return Basis(
            self.folds.Z, LOSSES["logistic"].terms(self.folds.Z.scores(theta))[2] * self.share + 1e-20
        )


class Logistic(NamedTuple):
    model: Array
    scores: Array  # out of fold
    basis: Basis
    alpha: float
    converged: bool
    fits: int


def logistic_path(fit: CrossFit, max_iter: int) -> Logistic:
    """Ridge logistic regression with ever less ridge, until the out-of-fold log loss stops falling."""
    loss, (positive, negative) = LOSSES["logistic"], fit.folds.masses
    model = np.zeros((len(positive), fit.folds.Z.matrix.shape[1]), np.float32)
    model[:, -1] = np.log(positive / negative)
    basis, signs = fit.basis(model[-1]), np.where(fit.y, 1, -1).astype(np.float32)
    # The path starts where the ridge outweighs the data's curvature, whatever the scale of X.
    variance = max(float(basis.curvature[:-1].mean() / basis.curvature[-1]), 1e-12)
    weak, decades = 1e-2 * fit.rarer * min(variance, 1), 0.5 if fit.n < 20_000 else 1
    least, alphas = (
        np.inf,
        10 ** np.arange(np.log10(fit.rarer * variance) + 0.5, np.log10(weak) - 5, -decades),
    )
    for fits, alpha in enumerate(alphas, 1):
        batch = Batch(fit.folds, basis, loss, _total, basis.curvature, 2e-5 * fit.rarer, max_iter)
        (model,), (converged,) = batch.solve(model, np.float32(alpha) * basis.ridge[None], np.array([False]))
        scores = fit.out_of_fold(model)
        log_loss = float(np.average(loss.terms(signs * scores)[0], weights=fit.weight))
        if fits > 1 and log_loss > least - 2e-4 * fit.rarer * (alpha < weak):  # a strong ridge has plateaus
            break
        basis, least = fit.basis(model[-1]), log_loss
        best = Logistic(model, scores, basis, float(alpha), bool(converged), fits)
    return best


def _total(risks: Array, masses: Array) -> tuple[Array, Array]:
    return risks[0] + risks[1], np.ones_like(risks)


def _smoothed_threshold(fit: CrossFit, scores: Array, metric: CountMetric) -> float:
    """The best threshold when a row counts as flagged by σ((score - threshold)/width).

    The width falls as the rarer class grows. The scores are binned, so that all thresholds cost one
    convolution.
    """
    step, reach = max(fit.n * fit.rarer, 1) ** -0.3 / 4, 48
    bins = np.rint(np.clip(scores, -40, 40) / step).astype(int)
    low = bins.min()
    kernel = np.diff(expit((np.arange(-reach, reach + 2) - 0.5) / 4))
    blurred = [np.convolve(np.bincount(bins - low, fit.weight * side), kernel) for side in (fit.y, ~fit.y)]
    below = np.cumsum(blurred, axis=1)
    utility = metric.sign * metric.of_counts(np.concatenate([below[:, -1:] - below, below]))
    tied = np.flatnonzero(utility >= np.nanmax(utility) - 1e-12 * np.abs(np.nanmax(utility)))
    return float(step * (low - reach + 0.5 + tied[len(tied) // 2]))


def tuned_threshold(
    fit: CrossFit, scores: Array, metric: CountMetric, constraint: Constraint | None
) -> float:
    """The threshold for out-of-fold scores. A constraint has to be met by the crisp counts."""
    if constraint is None:
        return _smoothed_threshold(fit, scores, metric)
    sweep = Sweep(fit.y, scores, fit.weight)
    return float(sweep.threshold(sweep.best(metric, sweep.values(metric), constraint)))


def refine(
    fit: CrossFit,
    logistic: Logistic,
    threshold: float,
    metric: CountMetric,
    constraint: Constraint | None,
    max_iter: int,
) -> tuple[Array, Array]:
    """The logistic model at its threshold and then each of its refinements; and which of them converged.

    A refinement maximises the metric of the counts Σσ(2f), less its penalty. The metric is divided by its
    sensitivity to errors in the rarer class, about 1 for F1, so that the penalties suit any scale.
    """
    start = logistic.model.copy()
    start[:, -1] -= threshold
    basis = logistic.basis
    H = (basis.curvature + np.float32(logistic.alpha) * basis.ridge) * np.float32(LN2 / fit.rarer)

    def counts(risks: Array, masses: Array) -> Array:
        fn, fp = risks / 2  # the sigmoid loss is 2σ(-m)
        return np.maximum([masses[0] - fn, fp, fn, masses[1] - fp], 1e-6 * fit.rarer)

    risks = fit.folds.risks(LOSSES["sigmoid"], 2 * start[-1:], np.array([-1]))[0]
    by_count = metric.with_gradient(counts(risks, fit.folds.masses[:, -1:]))[1]
    unit = float(fit.rarer * np.abs(by_count[:2] - by_count[2:]).sum()) or 1.0

    def loss(*cells: Array) -> Array:
        value = -metric.sign / unit * metric.formula(*cells)
        if constraint is None:
            return value
        margin = slack(constraint, fit.n * np.reshape(cells, (4, -1))).reshape(value.shape)
        return value + 0.1 * np.logaddexp(0, -100 * margin)  # a soft wall of slope 10

    objective = CountMetric("objective", loss)

    def link(risks: Array, masses: Array) -> tuple[Array, Array]:
        value, by_count = objective.with_gradient(counts(risks, masses))
        return value, np.array([by_count[2] - by_count[0], by_count[1] - by_count[3]]) / 2

    # The batch works on 2θ, whence the quarters.
    penalties = np.array([p.hessian * H + p.ridge * basis.ridge for p in REFINEMENTS.values()]) / 4
    anchored = np.array([p.anchored for p in REFINEMENTS.values()])
    batch = Batch(fit.folds, basis, LOSSES["sigmoid"], link, H / 4, 1e-5, max_iter)
    models, converged = batch.solve(2 * start, penalties, anchored)
    return np.concatenate([start[None], models / 2]), np.append(logistic.converged, converged)
