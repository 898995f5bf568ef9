"""Ridge logistic regression on the linear view, kept as plain arrays."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lfrac._arrays import Array, as_dense
from lfrac.schema.views import Encoded, View
from lfrac.tuning.batch import Batch
from lfrac.tuning.folds import Folds
from lfrac.tuning.refinement import logistic_path

VARIANCE = 0.1  # of a number or a common flag in the linear view
MOST_PASSES = 200
DECIMALS = 5  # the rest of a score is rounding, which follows the row's weight and so may rank the classes


@dataclass(eq=False)
class Linear:
    weights: Array  # of shape (K, features)
    intercepts: Array
    centre: Array  # the mean of each feature over the training rows

    def log_odds(self, table: Encoded) -> Array:
        return (table.linear.matrix @ self.weights.T + self.intercepts).T

    def terms(self, table: Encoded) -> tuple[list[View], Array]:
        """For each class or label, each column's part of the score; and the log-odds that those add to.

        A table's columns are measured from their means. In a sparse matrix, what is absent has no part.
        """
        X, sources = table.linear
        if sparse.issparse(table.table):
            return [View(sparse.csr_array(X * weights), sources) for weights in self.weights], self.intercepts
        parts = []
        for weights in self.weights:
            dense = as_dense(View(X * weights, sources).by_column(table.columns))
            parts.append(View(dense - np.bincount(sources, weights * self.centre), np.arange(table.columns)))
        return parts, self.intercepts + self.weights @ self.centre


def regress(table: Encoded, folds: Folds, n_jobs: int | None, errors: Array) -> tuple[list[Linear], Array]:
    """The mean of the folds' fits, at the ridge of least out-of-fold loss; and the out-of-fold log-odds."""
    batch = Batch(table.linear.matrix, folds, False, n_jobs)
    del table.linear  # the batch has its own copy, and the other members need the memory
    logistic = logistic_path(batch, MOST_PASSES, VARIANCE)
    theta = batch.final(logistic.model)
    scores = logistic.scores.astype(float).round(DECIMALS)
    return [Linear(theta[:, :-1], theta[:, -1], batch.design.mean)], scores
