"""An estimate of prices that are known only afterwards: what flagging a row will earn, given its class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lfrac._arrays import Array
from lfrac.ensemble.trees import Trees, regression_trees
from lfrac.schema.views import Encoded
from lfrac.tuning.folds import Folds

# Amounts are noisy and the rows of a rare class few, so the trees are small and their cuts are random.
SETTINGS: dict[str, Any] = {
    "objective": "regression",
    "num_iterations": 200,
    "learning_rate": 0.08,
    "num_leaves": 8,
    "min_data_in_leaf": 10,
    "extra_trees": True,
}


@dataclass(eq=False)
class Stakes:
    """A regression of the stakes on the rows of one class, which is shrunk towards their mean."""

    trees: Trees
    mean: float
    slope: float

    def __call__(self, table: Encoded) -> Array:
        return self.mean + self.slope * (self.trees.log_odds(table)[0] - self.mean)


def fit_stakes(table: Encoded, folds: Folds, seed: int) -> tuple[list[Stakes], Array]:
    """Return a model for the positive rows and one for the negative rows, and their out-of-fold estimates."""
    goal, tested = folds.goal, folds.tested
    stakes = goal.metric.stakes(goal.amounts)
    models, estimates = [], []
    for in_class in (goal.y, ~goal.y):
        weight = goal.sample.normalised_weight * in_class
        fits = [
            regression_trees(SETTINGS | {"seed": seed}, table, rows[in_class[rows]], stakes, weight)
            for rows in folds.training_rows
        ]
        mean = float(np.average(stakes[folds.rows], weights=weight[folds.rows]))
        deviations = np.concatenate(
            [fit.log_odds(table)[0, test] - mean for fit, (_, test) in zip(fits, folds.splits, strict=False)]
        )
        # The slope of the held-out stakes on their estimates says how much of those is more than noise.
        weighted = weight[tested] * deviations
        slope = np.clip(weighted @ (stakes[tested] - mean) / (weighted @ deviations or np.inf), 0, 1)
        models.append(Stakes(fits[-1], mean, float(slope)))
        estimates.append(mean + slope * deviations)
    return models, np.array(estimates)
