"""From ridge logistic regression to weights that are trained for the metric."""

from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from lfrac._arrays import Array
from lfrac.decisions.sample import Sample
from lfrac.metrics.ranking import Quotas
from lfrac.tuning.batch import Batch, Block, Fitted, Objective, Penalty
from lfrac.tuning.fitting import log_odds
from lfrac.tuning.quotas import AtQuotas
from lfrac.tuning.smoothing import Smoothed, by_score, soft_flags

LEAST_LIKELIHOOD = 1e-4  # no held-out row counts as less likely, so that an outlier cannot set the ridge
WELL_PAST = 1.02  # a log loss this far above the least ends the path at once
LARGE_SAMPLE = 20_000  # from here on the ridge hardly matters, and the path takes longer steps
FAINT = 0.1  # the path leaves out the ridges that would suit log-odds of less variance than this
SHARPNESS = 2.0  # a row counts as flagged by σ(2f)
PATH_TOL = 1e-4  # of a logistic fit, times the rarer class's prior
LOOSEST = 10  # times that, for more classes
LEAST_GAIN = 1.4e-4  # in the out-of-fold loss, times the same, for the path to go on
STEEP = 0.85  # while each fit takes the loss below this fraction of the last, the path takes longer steps
REFINE_TOL = 1e-5
REFINE_PASSES = 30  # a refinement is stopped here: later passes fit noise, and gain nothing on new rows


class Refinement(NamedTuple):
    """½(θ - θ₀)ᵀ(hessian·H + ridge·I)(θ - θ₀), with θ₀ the logistic model if ``anchored``, else zero."""

    hessian: float
    ridge: float
    anchored: bool
    passes: int = REFINE_PASSES


# "gentle" moves little, and only where the data agree. "anchored" may go far in the directions that the
# likelihood leaves open. "free" can leave a poor logistic direction altogether.
REFINEMENTS = {
    "gentle": Refinement(0.03, 0.1, True),
    "anchored": Refinement(3e-3, 0, True),
    "free": Refinement(0, 3e-5, False),
}
# Most labels have a handful of positives, on which anything bolder only fits noise. So it does where the
# classes have many parameters for each row.
CAUTIOUS = {"gentle": Refinement(0.3, 0, True, passes=10)}


class Logistic(NamedTuple):
    model: Array
    scores: Array  # out of fold
    curvature: Array  # the mean of p(1 - p), for each fold and each class or label
    alpha: float
    converged: bool
    place: int  # on the path


@dataclass(eq=False)
class LogLoss:
    """The mean log loss in nats. ``importance`` reweighs the distinct rows.

    Each label of each fold is a problem of its own, so that none waits for the slowest.
    """

    batch: Batch
    importance: Array | None = None

    def fit(self, start: Array, curvature: Array, alpha: float, max_iter: int) -> Fitted:
        batch = self.batch
        ridge, guess = ridges(batch, alpha), curvature * batch.basis.variance
        tol = PATH_TOL * (rarity(batch).sum() if batch.exclusive else np.tile(rarity(batch), len(start)))
        if batch.exclusive:  # with many parameters for each row, the sample's own error dwarfs it
            tol *= np.clip(start[0].size / batch.sizes[-1], 1, LOOSEST)
        shape = start.shape if batch.exclusive else (-1, 1, start.shape[-1])
        penalty = Penalty(np.broadcast_to(ridge, start.shape).reshape(shape), anchored=False)
        ((model, converged),) = batch.minimise(
            self, start.reshape(shape), [penalty], guess.reshape(shape), tol, max_iter
        )
        return Fitted(model.reshape(start.shape), converged)

    def _weight(self, block: Block, fold: Array | slice) -> Array:
        weight = block.train[fold, None]
        return weight if self.importance is None else weight * self.importance[block.place]

    def __call__(self, theta: Array, problem: Array) -> tuple[Array, Array]:
        labels = 1 if self.batch.exclusive else self.batch.priors.shape[1]
        fold, label = np.divmod(problem, labels)

        def sums(block: Block) -> Array:
            weight, scores = self._weight(block, fold), block.scores(theta)
            truth = block.truth if labels == 1 else block.truth[label, None]
            losses, p = log_losses(scores, truth, self.batch.exclusive)
            p -= truth
            p *= weight
            gradient = block.adjoint(p).reshape(len(theta), -1)
            values[block.place.start] = np.vecdot(losses, weight).sum(axis=1, dtype=float)
            return gradient

        values: dict[int, Array] = {}
        gradient = self.batch.over_blocks(sums)
        return reduce(np.add, [values[start] for start in sorted(values)]), gradient.reshape(theta.shape)

    def curvature(self, model: Array) -> Array:
        def sums(block: Block) -> Array:
            weight = self._weight(block, slice(None))
            flags = (soft_flags(block.scores(theta), self.batch.exclusive) for theta in parts)
            return np.concatenate(
                [np.vecdot(p - p * p, w) for p, w in zip(flags, np.split(weight, len(parts)), strict=True)]
            )

        parts = np.split(model, len(model) if model.shape[1] > 1 else 1)
        return self.batch.over_blocks(sums)[..., None] + 1e-7


def log_losses(scores: Array, truth: Array, exclusive: bool) -> tuple[Array, Array]:
    """Each row's loss, and its probabilities, which overwrite the scores."""
    if exclusive:
        scores -= scores.max(axis=-2, keepdims=True)
        losses = -np.einsum("...kn,kn->...n", scores, truth)[..., None, :]
        p = np.exp(np.maximum(scores, -60, out=scores), out=scores)
        total = p.sum(axis=-2, keepdims=True)
        p /= total
        return losses + np.log(total), p
    e = np.exp(scores.clip(-60, 60))
    total = 1 + e
    p = np.divide(e, total, out=e)
    losses = np.maximum(np.log(total, out=total), scores, out=total)  # log1p would take most of a pass
    scores *= truth
    losses -= scores
    return losses, p


def rarity(batch: Batch) -> Array:
    """Return the fraction of the rows on the rarer side, for each class or label."""
    return np.minimum(batch.held_out.sample.priors, 1 - batch.held_out.sample.priors)


def ridges(batch: Batch, alpha: float) -> Array:
    """The weights of the ridge. A label's go with the root of its prior, so that a rare one can learn."""
    ridge = np.float32(alpha) * batch.basis.ridge
    if batch.exclusive:
        return ridge
    return np.sqrt(rarity(batch) / rarity(batch).mean(), dtype=np.float32)[:, None] * ridge


def logistic_path(batch: Batch, max_iter: int, variance: float | None = None) -> Logistic:
    """Ridge logistic regression with ever less ridge, until the out-of-fold log loss stops falling.

    ``variance`` is that of the columns that matter, if it is known. Many rare flags would hide it.
    """
    loss, rarer = LogLoss(batch), rarity(batch)
    priors = (batch.priors * batch.sizes[:, None] + 1e-2) / (batch.sizes[:, None] + 2e-2)
    model = np.zeros((*priors.shape, len(batch.basis.ridge)), np.float32)
    model[..., -1] = log_odds(priors, batch.exclusive, least=0)
    curvature = (priors * (1 - priors))[..., None]

    # The path starts where the ridge outweighs a typical column's curvature, whatever the scale of X.
    variances = batch.column_variances if variance is None else [variance]
    strong = float(rarer.mean() * np.median(variances))
    weak = 1e-2 * float(rarer.mean() * min(np.quantile(variances, 0.01), 1))
    step = np.sqrt(10) if batch.sizes[-1] < LARGE_SAMPLE and len(rarer) == 1 else 10.0
    alpha, least = 2 * strong, np.inf
    parameters_a_row = model[0].size / batch.sizes[-1]
    while alpha / step > np.median(variances) * parameters_a_row / FAINT:  # many rows need little ridge
        alpha /= step
    for place in count(1):
        model, converged = loss.fit(model, curvature, alpha, max_iter)
        scores = batch.out_of_fold(model)
        reached = held_out_loss(batch.held_out.sample, scores)
        on_a_plateau = alpha >= weak  # under a strong ridge the loss may stand still and fall again
        if reached > (WELL_PAST * least if on_a_plateau else least - LEAST_GAIN * rarer.sum()):
            break
        curvature, steep = loss.curvature(model), place > 1 and reached < STEEP * least
        if reached < least:
            least, best = reached, Logistic(model, scores, curvature, alpha, converged, place)
        if (alpha := alpha / (10.0 if steep else step)) < 1e-5 * weak:
            break
    return best


def held_out_loss(sample: Sample, scores: Array) -> float:
    """Return the mean log loss of out-of-fold scores, in which no single row can count for too much."""
    losses, _ = log_losses(scores.copy(), sample.target.truth, sample.target.exclusive)
    capped = np.minimum(losses, -np.log(LEAST_LIKELIHOOD))
    return float(np.average(capped.sum(axis=0), weights=sample.normalised_weight))


def reweighted(batch: Batch, logistic: Logistic, importance: Array, max_iter: int) -> Logistic:
    """The same fit when each row counts by its ``importance``, whose mean is 1."""
    loss = LogLoss(batch, importance[batch.originals].astype(np.float32))
    model, converged = loss.fit(logistic.model, loss.curvature(logistic.model), logistic.alpha, max_iter)
    return logistic._replace(
        model=model, scores=batch.out_of_fold(model), curvature=loss.curvature(model), converged=converged
    )


def refine(
    batch: Batch,
    start: Array,
    hessian: Array,
    refinements: list[Refinement],
    max_iter: int,
    quotas: Quotas | None = None,
) -> list[Fitted]:
    """From ``start``, maximise the metric of the counts Σσ(2f), less each refinement's penalty.

    With ``quotas`` the counts are those at the thresholds that meet them, and not those at zero.
    """
    start = np.float32(SHARPNESS) * start  # the batch works on 2θ
    objective = _at_zero(batch, start) if quotas is None else AtQuotas(batch, quotas, start)
    scale = 1 / (SHARPNESS**2 * start.shape[1])  # each of K classes makes a Kth of the metric
    penalties = [
        Penalty(scale * (one.hessian * hessian + one.ridge * batch.basis.ridge), one.anchored)
        for one in refinements
    ]
    passes = max(one.passes for one in refinements)
    found = batch.minimise(objective, start, penalties, scale * hessian, REFINE_TOL, min(max_iter, passes))
    return [Fitted(model / np.float32(SHARPNESS), done or max_iter >= passes) for model, done in found]


def relative_hessian(batch: Batch, logistic: Logistic) -> Array:
    """The diagonal that stands in for the logistic Hessian, over the rarer side's prior."""
    diagonal = logistic.curvature * batch.basis.variance + ridges(batch, logistic.alpha)
    return diagonal / rarity(batch)[:, None].astype(np.float32)


def _at_zero(batch: Batch, start: Array) -> Objective:
    flagged = _smoothed_counts(batch, start[-1:], np.array([-1]), {})
    return partial(_smoothed_loss, batch, Smoothed(batch.held_out, flagged[:, 0], batch.totals[:, -1]))


def _smoothed_counts(batch: Batch, theta: Array, fold: Array, kept: dict[int, tuple[Array, Array]]) -> Array:
    """The first of two passes: TP and FP. Each block's flags and weights are ``kept`` for the second."""

    def sums(block: Block) -> Array:
        flags, weight = soft_flags(block.scores(theta), batch.exclusive), block.train[fold, None]
        kept[block.place.start] = flags, weight
        return block.tables.flagged(flags * weight).astype(float)

    return batch.over_blocks(sums)


def _smoothed_loss(batch: Batch, smoothed: Smoothed, theta: Array, fold: Array) -> tuple[Array, Array]:
    kept: dict[int, tuple[Array, Array]] = {}
    value, slopes = smoothed(_smoothed_counts(batch, theta, fold, kept), batch.totals[:, fold])
    slopes = slopes.astype(np.float32)

    def gradient(block: Block) -> Array:
        flags, weight = kept.pop(block.place.start)
        by_flag = block.tables.by_flag(slopes)
        by_flag *= weight
        return block.adjoint(by_score(flags, by_flag, batch.exclusive))

    return value, batch.over_blocks(gradient)
