"""Groups that nobody named: regions in which the training labels deserve more or less trust.

The labels y, and their probabilities p by a model of the clean rows, have the shape (K, n), for K classes or
labels.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from lfrac._arrays import Array, Matrix

MAX_GROUPS = 3  # enough for two bad regions; each group adds two weights for the clean rows to decide
MIN_FRACTION = 0.1  # of the rows
BEYOND_CHANCE = 3  # standard errors, by which labels must follow p better than shuffled ones would
MIN_CLASS_SIZE = 10  # with fewer, a group's labels are all but constant, and a shuffle would leave them so


class Groups(NamedTuple):
    rules: Array
    of_training: Array  # each row's group
    of_clean: Array


def sides(name: str, threshold: float) -> tuple[str, str]:
    return f"{name} <= {threshold:.7g}", f"{name} > {threshold:.7g}"


def find_groups(
    X: Matrix,
    y: Array,
    weight: Array | None,
    p: Array,
    X_clean: Matrix,
    in_words: Callable[[int, float], tuple[str, str]],
) -> Groups:
    """Return the leaves of a small tree that predicts the labels' disagreement with p.

    ``in_words(column, threshold)`` names the two sides of a split.

    Where the labels follow p, the residual p - y has mean zero, and so has its product with the standardised
    p. The first shows where there are too many or too few positives, and the second where they are misplaced.
    """
    deviation = p - np.average(p, axis=1, weights=weight, keepdims=True)
    variance = np.average((deviation**2).mean(axis=0), weights=weight)
    standardised = deviation / (np.sqrt(variance) or 1)
    residual = p - y
    disagreement = np.vstack([residual, residual * standardised]).T
    regressor = DecisionTreeRegressor(
        max_leaf_nodes=MAX_GROUPS, min_weight_fraction_leaf=MIN_FRACTION, random_state=0
    )
    tree = regressor.fit(X, disagreement, weight).tree_

    def leaves(node: int, conditions: list[str]) -> Iterator[tuple[int, str]]:
        if tree.children_left[node] < 0:
            yield node, " and ".join(conditions) or "all rows"
            return
        below, above = in_words(tree.feature[node], tree.threshold[node])
        yield from leaves(tree.children_left[node], [*conditions, below])
        yield from leaves(tree.children_right[node], [*conditions, above])

    nodes, rules = zip(*sorted(leaves(0, [])), strict=True)
    of_training = np.searchsorted(nodes, regressor.apply(X))
    of_clean = np.searchsorted(nodes, regressor.apply(X_clean))
    return Groups(np.array(rules), of_training, of_clean)


class Labels(NamedTuple):
    """Some rows' labels, and their probabilities by a model that has not seen them."""

    y: Array
    p: Array
    weight: Array  # about 1 for an observation

    def on(self, rows: Array) -> "Labels":
        return Labels(self.y[:, rows], self.p[:, rows], self.weight[rows])

    @property
    def rate(self) -> Array:
        return np.average(self.y, axis=1, weights=self.weight, keepdims=True)

    def slope(self, rate: Array) -> float:
        """Return the t at which t·p + (1 - t)·rate fits y best. It is 1 if the labels are drawn from p."""
        expected = self.p - rate
        size = (expected**2).sum(axis=0) @ self.weight
        return float((expected * (self.y - rate)).sum(axis=0) @ self.weight / size) if size else 1.0

    def evidence(self, rate: Array | None = None) -> float:
        """Return by how many standard errors y follows p better than shuffled labels would.

        With a ``rate``, the comparison is with labels that are drawn at that rate.
        """
        centre = rate
        if rate is None:
            if np.minimum(self.y @ self.weight, ~self.y @ self.weight).max() < MIN_CLASS_SIZE:
                return 0.0
            rate, centre = self.rate, np.average(self.p, axis=1, weights=self.weight, keepdims=True)
        deviation = self.p - centre
        by_chance = np.sqrt((deviation**2 * rate * (1 - rate)).sum(axis=0) @ self.weight)
        return float((deviation * (self.y - rate)).sum(axis=0) @ self.weight / (by_chance or np.inf))


def agreements(found: Groups, noisy: Labels, clean: Labels) -> Array:
    """Return how well each group's labels follow p.

    It is 0 if shuffled labels could do as well, 1 if they do as well as the group's clean labels, and below 0
    if they go against p. Where p cannot rank a group's rows, even the clean ones, it may still predict how
    the group differs from the others.
    """
    values = np.zeros(len(found.rules))
    for group in range(len(values)):
        noisy_rows = noisy.on(found.of_training == group)
        clean_rows = clean.on(found.of_clean == group)
        if abs(noisy_rows.evidence()) > BEYOND_CHANCE:
            rate = noisy_rows.rate
        elif clean_rows.evidence() < BEYOND_CHANCE < noisy_rows.evidence(noisy.rate):
            rate = noisy.rate
        else:
            continue
        slope = noisy_rows.slope(rate)
        values[group] = slope / max(min(clean_rows.slope(rate), 1), abs(slope))
    return values
