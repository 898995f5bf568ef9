"""Bins for boosting on weighted rows.

scikit-learn's boosting sorts a weighted column once for each of its cuts, which takes many times as long as
the trees do. A column that already has few values is spared that.
"""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.class_weight import compute_sample_weight

from lfrac._arrays import Array


class Bins(TransformerMixin, BaseEstimator):
    """Numbers each cell by its place among ``count`` bins of equal weight. Gaps stay gaps.

    A column of few values is left as it is, and so is every column if the rows have no weights.
    """

    def __init__(self, count: int, class_weight: str | None = None) -> None:
        self.count = count
        self.class_weight = class_weight

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self.cuts_: dict[int, Array] = {}
        if sample_weight is None and self.class_weight is None:
            return self
        weight = compute_sample_weight(self.class_weight, y) * (1 if sample_weight is None else sample_weight)
        levels = np.arange(1, self.count) / self.count
        for j, column in enumerate(X.T):
            known = ~np.isnan(column) & (weight > 0)
            values = np.unique(column[known])
            if len(values) > self.count:
                below = np.quantile(column[known], levels, weights=weight[known], method="inverted_cdf")
                places = np.unique(np.minimum(np.searchsorted(values, below), len(values) - 2))
                self.cuts_[j] = values[places] / 2 + values[places + 1] / 2
        return self

    def transform(self, X: Array) -> Array:
        binned = X.copy() if self.cuts_ else X
        for j, cuts in self.cuts_.items():
            binned[:, j] = np.where(np.isnan(X[:, j]), np.nan, np.searchsorted(cuts, X[:, j]))
        return binned
