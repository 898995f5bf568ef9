"""Each column's contribution to the blend's log-odds.

The blend is linear in its members' log-odds, and those of each default member are a sum over its features.
"""

import numpy as np

from lfrac._arrays import Array, Matrix, generator
from lfrac.decisions.sample import Sample
from lfrac.ensemble.members import Fit
from lfrac.schema.views import Encoded
from lfrac.tuning.stacking import Blend

SAMPLED_ROWS = 100  # on which the importances are measured; Shapley values are too expensive for all


def contributions(members: list[list[Fit]], blend: Blend, table: Encoded) -> tuple[list[Matrix], Array]:
    """For each class or label, a matrix of the table's shape; and the base that its rows add to."""
    totals, base = [0] * len(blend.intercepts), blend.intercepts.copy()
    for fits, weight in zip(members, blend.weights, strict=True):
        for fit in fits:
            views, means = fit.terms(table)
            base += weight / len(fits) * means
            for k, view in enumerate(views):
                totals[k] = totals[k] + weight / len(fits) * view.by_column(table.columns)
    return totals, base


def sampled_rows(sample: Sample, rows: Array, seed: int) -> tuple[Array, Array]:
    """Some of the rows, and the weight that each stands for. Rare classes are drawn more often."""
    rarity = (sample.priors**-0.5 @ sample.target.truth[:, rows]).clip(1)
    order = generator(seed).permutation(len(rows))
    running = np.cumsum((sample.normalised_weight[rows] * rarity)[order])
    steps = (np.arange(SAMPLED_ROWS) + 0.5) * running[-1] / SAMPLED_ROWS
    drawn, times = np.unique(order[np.searchsorted(running, steps)], return_counts=True)
    return rows[drawn], times / rarity[drawn]


def importances(members: list[list[Fit]], blend: Blend, table: Encoded, weight: Array) -> Array:
    """The mean size of each column's contributions, by the first fold's fits, scaled to sum to one."""
    matrices, _ = contributions([fits[:1] for fits in members], blend, table)
    sizes = np.sum([weight @ abs(matrix) for matrix in matrices], axis=0)
    return sizes / (sizes.sum() or 1.0)
