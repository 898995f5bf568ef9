"""Surrogate groups that nobody named: regions in which the training labels deserve more or less trust."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from lfrac._arrays import Array, Matrix

MOST_GROUPS = 3  # enough for two bad regions; each group adds two weights for the clean rows to decide
SMALLEST_SHARE = 0.1  # of the rows


class Groups(NamedTuple):
    rules: Array
    of_training: Array  # each row's group
    of_clean: Array


def find_groups(
    X: Matrix, y: Array, weight: Array | None, p: Array, X_clean: Matrix, columns: Sequence[str]
) -> Groups:
    """The leaves of a small tree for the rows' disagreement with p, their chance by a model of clean rows.

    Where the labels follow p, the residual p - y has mean zero, and so has its product with the standardised
    p. The first shows where there are too many or too few positives, and the second where they are misplaced.
    """
    deviation = p - np.average(p, weights=weight)
    standardised = deviation / (np.sqrt(np.average(deviation**2, weights=weight)) or 1)
    disagreement = np.column_stack([p - y, (p - y) * standardised])
    grower = DecisionTreeRegressor(
        max_leaf_nodes=MOST_GROUPS, min_weight_fraction_leaf=SMALLEST_SHARE, random_state=0
    )
    tree = grower.fit(X, disagreement, weight).tree_

    def leaves(node: int, conditions: list[str]) -> Iterator[tuple[int, str]]:
        if tree.children_left[node] < 0:
            yield node, " and ".join(conditions) or "all rows"
            return
        column, cut = columns[tree.feature[node]], tree.threshold[node]
        yield from leaves(tree.children_left[node], [*conditions, f"{column} <= {cut:.7g}"])
        yield from leaves(tree.children_right[node], [*conditions, f"{column} > {cut:.7g}"])

    rules = dict(leaves(0, []))
    nodes, group = np.unique(grower.apply(X), return_inverse=True)
    return Groups(np.array([rules[n] for n in nodes]), group, np.searchsorted(nodes, grower.apply(X_clean)))
