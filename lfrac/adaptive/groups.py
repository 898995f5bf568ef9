"""Groups that nobody named: regions in which the training labels deserve more or less trust.

The labels y, and their chances p by a model of the clean rows, have a row for each class or label: (K, n).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from lfrac._arrays import Array, Matrix

MOST_GROUPS = 3  # enough for two bad regions; each group adds two weights for the clean rows to decide
SMALLEST_SHARE = 0.1  # of the rows
BEYOND_CHANCE = 3  # standard errors, by which labels must follow p better than shuffled ones would
FEWEST_OF_A_CLASS = 10  # with fewer, a group's labels are all but constant, and a shuffle would leave them so


class Groups(NamedTuple):
    rules: Array
    of_training: Array  # each row's group
    of_clean: Array


def sides(name: str, cut: float) -> tuple[str, str]:
    return f"{name} <= {cut:.7g}", f"{name} > {cut:.7g}"


def find_groups(
    X: Matrix,
    y: Array,
    weight: Array | None,
    p: Array,
    X_clean: Matrix,
    in_words: Callable[[int, float], tuple[str, str]],
) -> Groups:
    """The leaves of a small tree for the labels' disagreement with p. ``in_words`` names a cut's two sides.

    Where the labels follow p, the residual p - y has mean zero, and so has its product with the standardised
    p. The first shows where there are too many or too few positives, and the second where they are misplaced.
    """
    deviation = p - np.average(p, axis=1, weights=weight, keepdims=True)
    standardised = deviation / (np.sqrt(np.average((deviation**2).mean(axis=0), weights=weight)) or 1)
    disagreement = np.vstack([p - y, (p - y) * standardised]).T
    grower = DecisionTreeRegressor(
        max_leaf_nodes=MOST_GROUPS, min_weight_fraction_leaf=SMALLEST_SHARE, random_state=0
    )
    tree = grower.fit(X, disagreement, weight).tree_

    def leaves(node: int, conditions: list[str]) -> Iterator[tuple[int, str]]:
        if tree.children_left[node] < 0:
            yield node, " and ".join(conditions) or "all rows"
            return
        below, above = in_words(tree.feature[node], tree.threshold[node])
        yield from leaves(tree.children_left[node], [*conditions, below])
        yield from leaves(tree.children_right[node], [*conditions, above])

    rules = dict(leaves(0, []))
    nodes, group = np.unique(grower.apply(X), return_inverse=True)
    return Groups(np.array([rules[n] for n in nodes]), group, np.searchsorted(nodes, grower.apply(X_clean)))


class Labels(NamedTuple):
    """Some rows' labels, and their chances by a model that has not seen them."""

    y: Array
    p: Array
    weight: Array  # about 1 for an observation

    def on(self, rows: Array) -> "Labels":
        return Labels(self.y[:, rows], self.p[:, rows], self.weight[rows])

    @property
    def rate(self) -> Array:
        return np.average(self.y, axis=1, weights=self.weight, keepdims=True)

    def slope(self, rate: Array) -> float:
        """The t at which t·p + (1 - t)·rate fits y best. It is 1 if the labels are drawn from p."""
        expected = self.p - rate
        size = (expected**2).sum(axis=0) @ self.weight
        return float((expected * (self.y - rate)).sum(axis=0) @ self.weight / size) if size else 1.0

    def evidence(self, rate: Array | None = None) -> float:
        """By how many standard errors y follows p better than labels drawn at a rate, or shuffled, would."""
        centre = rate
        if rate is None:
            if np.minimum(self.y @ self.weight, ~self.y @ self.weight).max() < FEWEST_OF_A_CLASS:
                return 0.0
            rate, centre = self.rate, np.average(self.p, axis=1, weights=self.weight, keepdims=True)
        deviation = self.p - centre
        by_chance = np.sqrt((deviation**2 * rate * (1 - rate)).sum(axis=0) @ self.weight)
        return float((deviation * (self.y - rate)).sum(axis=0) @ self.weight / (by_chance or np.inf))


def agreements(found: Groups, noisy: Labels, clean: Labels) -> Array:
    """How well each group's labels follow p: 0 as shuffled labels could, and 1 as the clean ones there do.

    It is below 0 for labels that go against p. Where p cannot rank a group's rows, even the clean ones, it
    may still foretell how the group differs from the others.
    """
    values = np.zeros(len(found.rules))
    for group in range(len(values)):
        own, checked = noisy.on(found.of_training == group), clean.on(found.of_clean == group)
        if abs(own.evidence()) > BEYOND_CHANCE:
            rate = own.rate
        elif checked.evidence() < BEYOND_CHANCE < own.evidence(noisy.rate):
            rate = noisy.rate
        else:
            continue
        slope = own.slope(rate)
        values[group] = slope / max(min(checked.slope(rate), 1), abs(slope))
    return values
