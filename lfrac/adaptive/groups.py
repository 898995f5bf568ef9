"""Surrogate groups that nobody named: regions in which the training labels deserve more or less trust."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from lfrac._arrays import Array, Matrix

MOST_GROUPS = 3  # enough for two bad regions; each group adds two weights for the clean rows to decide
SMALLEST_SHARE = 0.1  # of the rows


def find_groups(
    X: Matrix, y: Array, weight: Array | None, p: Array, columns: Sequence[str]
) -> tuple[Array, Array]:
    """The rule of each group, and each row's group: the leaves of a small tree for the rows' disagreement.

    p is each row's chance of being positive, by a model of the clean rows. The disagreement (p - y)(p - p̄)
    has mean zero where the labels follow p, and is positive where they follow it less, or oppose it.
    """
    disagreement = (p - y) * (p - np.average(p, weights=weight))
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
    return np.array([rules[node] for node in nodes]), group
