"""Many linear models at once, each on its own fold, so that all of them share each pass over the data.

A *model* is an array of shape (folds + 1, K, d + 1): a θ for each class or label, for each fold and, last,
for all rows. Nothing that a fold's θ is fitted from, started from or scaled by depends on its test labels.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from joblib import Parallel, delayed
from scipy import linalg, sparse

from lfrac._arrays import Array, Matrix, blocks, on_rows
from lfrac.linear.design import Design
from lfrac.linear.features import Features
from lfrac.metrics.catalogue import F1
from lfrac.metrics.tables import Tables
from lfrac.tuning.fitting import take
from lfrac.tuning.folds import Folds
from lfrac.tuning.lbfgs import lbfgs

CACHED_CELLS = 2**19  # a block of rows and its scores stay in the processor's cache
BLOCKS_IN_A_JOB = 24  # fewer would not repay a thread
MOST_PARAMETERS = 2**22  # in one run of L-BFGS, which keeps a dozen copies of them
MOST_SCORES = 2**25  # in one run too
LIKE_RANGE = 5.0  # sparse columns whose ranges are within this factor of the median one share its unit

# From θ of shape (m, K, d + 1), and the fold of each, to m values and their gradients.
Objective: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


class Block(NamedTuple):
    """Some of the distinct rows, in single precision."""

    features: Features
    truth: Array  # (K, rows), as 0 and 1
    train: Array  # (folds + 1, rows); over all blocks, each fold's weights sum to one
    tables: Tables
    place: slice

    def scores(self, theta: Array) -> Array:
        return self.features.scores(theta.reshape(-1, theta.shape[-1])).reshape(*theta.shape[:-1], -1)

    def adjoint(self, slopes: Array) -> Array:
        return self.features.adjoint(slopes.reshape(-1, slopes.shape[-1])).reshape(*slopes.shape[:-1], -1)


class Basis:
    """Coordinates in which both the features' covariance and the ridge are diagonal. It uses no label.

    For a wide Z the axes stay as they are, and the diagonal stands in for the covariance.
    """

    def __init__(self, Z: Features, weight: Array, ridge: Array) -> None:
        self.axes = self.axes_T = self.inverse_T = None
        variance = np.ones(len(ridge) + 1)
        if Z.narrow:
            covariance = Z.gram(weight.astype(np.float32)).astype(float)[:-1, :-1]
            unit = 1 / np.sqrt(1 + ridge)
            if np.ptp(ridge):
                scaled = covariance * unit * unit[:, None]
                axes = unit[:, None] * linalg.eigh(scaled, scaled + np.diag(ridge * unit**2 + 1e-5))[1]
                inverse = np.linalg.inv(axes)
            else:
                axes = np.linalg.eigh(covariance)[1]
                inverse = axes.T
            variance[:-1] = np.maximum((axes * (covariance @ axes)).sum(axis=0), 0)
            ridge = ridge @ axes**2
            self.axes, whole_inverse = (np.eye(len(variance), dtype=np.float32) for _ in range(2))
            self.axes[:-1, :-1], whole_inverse[:-1, :-1] = axes, inverse
            self.axes_T, self.inverse_T = self.axes.T, whole_inverse.T
        self.variance = variance.astype(np.float32)
        self.ridge = np.append(ridge, 0).astype(np.float32)  # it spares the intercept

    def theta(self, u: Array) -> Array:
        return _times(u, self.axes_T)

    def coordinates(self, theta: Array) -> Array:
        return _times(theta, self.inverse_T)

    def gradient(self, by_theta: Array) -> Array:
        return _times(by_theta, self.axes)


def _times(stack: Array, matrix: Array | None) -> Array:
    """None stands for the identity."""
    return stack if matrix is None else (stack.reshape(-1, len(matrix)) @ matrix).reshape(stack.shape)


class Penalty(NamedTuple):
    """½ Σ weights·(u - anchor)², in the basis, with the fold's start as the anchor or else zero."""

    weights: Array  # broadcasts to a model's shape
    anchored: bool


class Fitted(NamedTuple):
    model: Array
    converged: bool  # on all rows


class Batch:
    """The rows of X and their folds, ready for passes."""

    def __init__(self, X: Matrix, folds: Folds, standardize: bool, n_jobs: int | None) -> None:
        # A metric that is not of the counts cannot be smoothed, so F1 takes its place.
        self.folds = folds if folds.goal.metric.uses_counts else folds.having(replace(folds.goal, metric=F1))
        self.n_jobs = n_jobs
        goal, self.held_out = self.folds.goal, self.folds.held_out
        self.exclusive = goal.target.exclusive
        rows = folds.rows
        X = take(X, rows)
        # Only rows of one stratum are merged, and each query's rows must stand together.
        weight, strata, qid = goal.sample.normalised_weight, goal.strata(), goal.sample.qid
        strata = strata if qid is None else strata + (strata.max() + 1) * qid
        one_class = np.ones(len(rows), bool)  # The strata already tell the classes apart.
        self.design = Design(X, one_class, weight[rows], strata[rows], centre=True, scale=True, single=True)
        Z = self.design.features
        self.places = np.zeros(len(goal.y), np.intp)  # of each given row, among the distinct ones
        self.places[rows] = self.design.inverse
        # This holds a given row for each distinct one.
        self.originals = originals = np.empty(len(self.design.y), np.intp)
        originals[self.design.inverse] = rows

        # Unstandardised columns are scaled all the same, and the ridge makes up for it.
        scale = np.where(np.isfinite(self.design.scale), self.design.scale, 1.0).clip(1e-12, 1e12)
        self.column_variances = np.ones(len(scale)) if standardize else scale**2
        ridge = 1 / (_indicator_variances(self.design, scale) if standardize else self.column_variances)
        self.basis = Basis(Z, self.design.share, ridge)
        self.design.features = Z = Z.compressed()

        parts = folds.training_rows
        train = np.array([np.bincount(self.places[part], weight[part], len(originals)) for part in parts])
        self.sizes = train.sum(axis=1)
        self.train = train = (train / self.sizes[:, None]).astype(np.float32)
        truth = goal.target.truth[:, originals]
        amounts = on_rows(goal.amounts, originals)
        self.blocks = [
            Block(
                Z.rows(part),
                truth[:, part].astype(np.float32),
                train[:, part].copy(),
                Tables.of(truth[:, part], on_rows(amounts, part), np.float32),
                part,
            )
            for part in blocks(len(originals), _block_rows(Z.matrix, len(truth)))
        ]
        # For each fold: the fraction of its rows with each flag; the positives and negatives of each table.
        self.priors = self.over_blocks(lambda block: block.train.astype(float) @ block.truth.T)
        self.totals = self.over_blocks(lambda block: block.train.astype(float) @ block.tables.sides.mT)

    def scaled(self, theta: Array) -> Array:
        """`Design.scaled`, in single precision."""
        return self.design.scaled(theta).astype(np.float32)

    def final(self, model: Array) -> Array:
        """Return the θ to predict with, for unscaled X.

        The mean over the folds' fits is the steadiest. But if some rows train no fold, as the newest do not
        when the folds go forward, only the fit to all rows knows of them.
        """
        if not self.folds.train_on_every_row:
            return self.design.original(model[-1].astype(float))
        return self.design.original(np.average(model, axis=0, weights=self.sizes))

    def over_blocks(self, function: Callable[[Block], Any]) -> Any:
        """The sum over the blocks. The data alone decide the jobs, so ``n_jobs`` changes no number."""

        def job(part: slice) -> Any:
            first, *others = self.blocks[part]
            total = function(first)
            for block in others:
                total += function(block)
            return total

        if len(self.blocks) <= BLOCKS_IN_A_JOB:
            return job(slice(None))
        parts = blocks(len(self.blocks), BLOCKS_IN_A_JOB)
        return sum(Parallel(self.n_jobs, prefer="threads", require="sharedmem")(map(delayed(job), parts)))

    def out_of_fold(self, models: Array) -> Array:
        """Return the out-of-fold scores of one model or of several, in the shape (..., K, tested rows)."""

        def scores(fold: int, rows: Array) -> Array:
            theta = models[..., fold, :, :]
            found = self.design.features.scores(theta.reshape(-1, theta.shape[-1]))
            return found.take(self.places[rows], axis=1).reshape(*theta.shape[:-1], -1)

        return self.folds.out_of_fold(scores)

    def minimise(
        self,
        objective: Objective,
        start: Array,
        penalties: list[Penalty],
        curvature: Array,
        tol: float | Array,
        max_iter: int,
    ) -> list[Fitted]:
        """A model for each penalty, from the model ``start``.

        ``curvature`` is a guess at the objective's diagonal Hessian in the basis. Where the objective is a
        sum over labels, ``start`` may be of shape ((folds + 1)·K, 1, d + 1), with a ``tol`` for each problem.
        """
        start = self.basis.coordinates(start)
        # Each problem is one penalty on one fold.
        penalty, fold = np.divmod(np.arange(len(penalties) * len(start)), len(start))
        curvature = np.broadcast_to(curvature, start.shape)
        weights = [np.broadcast_to(one.weights, start.shape) for one in penalties]
        anchored = np.array([one.anchored for one in penalties])
        theta = np.empty((len(fold), *start.shape[1:]), np.float32)
        converged = np.empty(len(fold), bool)
        at_once = min(MOST_PARAMETERS // start[0].size, MOST_SCORES // (start.shape[1] * len(self.design.y)))
        for part in blocks(len(fold), at_once):
            pull = np.array(
                [weights[k][f] for k, f in zip(penalty[part], fold[part], strict=True)], np.float32
            )
            stride = 1 / np.sqrt(curvature[fold[part]].astype(np.float32) + pull + 1e-12)
            origin = start[fold[part]]
            anchor = origin * anchored[penalty[part], None, None]
            scaled = self._scaled(objective, fold[part], stride, pull, anchor)
            x = (origin / stride).reshape(len(origin), -1)
            x, converged[part] = lbfgs(scaled, x, np.broadcast_to(tol, len(start))[fold[part]], max_iter)
            theta[part] = self.basis.theta(x.reshape(origin.shape) * stride)
        on_all_rows = converged.reshape(len(penalties), len(self.sizes), -1)[:, -1]
        return [Fitted(theta[penalty == k], bool(done.all())) for k, done in enumerate(on_all_rows)]

    def _scaled(
        self, objective: Objective, fold: Array, stride: Array, weights: Array, anchor: Array
    ) -> Objective:
        """The penalised objective in flat coordinates x = u/stride, where its Hessian is near I."""

        def scaled(x: Array, which: Array) -> tuple[Array, Array]:
            going = slice(None) if len(which) == len(fold) else which  # a slice makes no copies
            steps = stride[going]
            u = x.reshape(steps.shape) * steps
            value, by_theta = objective(self.basis.theta(u), fold[going])
            u -= anchor[going]
            pull = weights[going] * u
            gradient = self.basis.gradient(by_theta) + pull
            gradient *= steps
            return value + np.vecdot(pull.reshape(x.shape), u.reshape(x.shape)) / 2, gradient.reshape(x.shape)

        return scaled


def _indicator_variances(design: Design, scale: Array) -> Array:
    """4p(1 - p) for a standardised column of two values, one of which has the frequency p; 1 for any other.

    Standardising would let a rare indicator move the score far more cheaply than a common one. With these
    variances, the ridge asks the same price of every indicator's jump.

    In a wide sparse matrix, as of text, every column that is mostly zeros is such an indicator. Those of
    like range are taken to share a unit, since TF-IDF has already weighed them against each other.
    """
    Z = design.features
    ends = [Z.matrix.min(axis=0), Z.matrix.max(axis=0)]
    low, high = ((end.toarray().ravel() - Z.offset if sparse.issparse(end) else end)[:-1] for end in ends)
    jumps = (high - low + 1e-10).astype(float)
    indicates = np.abs(low * high + 1) < 1e-3  # the case of equality in the Bhatia-Davis inequality
    if sparse.issparse(Z.matrix) and not Z.narrow:
        scarce = (design.share @ (Z.matrix != 0))[:-1] < 0.5
        if (scarce := scarce & (high > low)).any():
            own, unit = jumps[scarce], np.median((jumps * scale)[scarce])
            jumps[scarce] = np.clip(unit / scale[scarce], own / LIKE_RANGE, own * LIKE_RANGE)
            indicates |= scarce
    return np.where(indicates, 4 / jumps**2, 1.0)


def _block_rows(Z: Matrix, flags: int) -> int:
    """Few enough for the cache, unless θ would then outweigh the block."""
    n, d = Z.shape
    if sparse.issparse(Z):
        return max(2048, 16 * min(flags, 8) * n * d // Z.size)
    return max(512, CACHED_CELLS // (d + 50 * flags))
